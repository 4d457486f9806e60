#include "network/embedding.hpp"

#include <algorithm>
#include <functional>

namespace hornbeam {

template <class Real>
EmbeddingPass<Real>::EmbeddingPass(const Network<Real>& network, const Features& features,
                                   std::int32_t capacity)
    : network_(network),
      features_(features),
      columns_(capacity, features.columns()),
      unscaled_(capacity, network.architecture().sizes.front()) {
  for (std::int32_t column = 0; column < features.columns(); ++column)
    sources_.insert(sources_.end(), network.architecture().backbone_shape[column], column);
}

template <class Real>
void EmbeddingPass<Real>::forward(std::int32_t first, RowList rows, const Matrix<Real>& out) {
  const DenseLayer<Real>& layer = network_.layers().front();
  const Real* parameters = network_.data(Slot::values);
  features_.read(rows, columns_.row(first), columns_.view().stride);
  for (std::int32_t unit = 0; unit < layer.outputs(); unit += panel_size<Real>) {
    const auto [lows, stride, fields, count] = layer.panel(parameters, unit);
    const Real* highs = lows + stride;
    const Real* centres = highs + stride;
    const Real* factors = centres + stride;
    const Real* scales = parameters + layer.bias_offset() + unit;
    const std::int32_t* sources = sources_.data() + unit;
    for (std::ptrdiff_t i = 0; i < out.rows; ++i) {
      const Real* __restrict columns = columns_.row(first + i);
      Real* __restrict unscaled = unscaled_.row(first + i) + unit;
      for (std::int32_t j = 0; j < count; ++j) unscaled[j] = columns[sources[j]];
      for (std::int32_t j = 0; j < count; ++j)
        unscaled[j] =
            (std::min(std::max(unscaled[j], lows[j]), highs[j]) - centres[j]) * factors[j];
      std::transform(unscaled, unscaled + count, scales, out.data + (i * out.stride) + unit,
                     std::multiplies{});
    }
  }
}

template <class Real>
void EmbeddingPass<Real>::backward(std::int32_t first, const Matrix<Real>& deltas) const {
  std::transform(deltas.data, deltas.data + (deltas.rows * deltas.stride), unscaled_.row(first),
                 deltas.data, std::multiplies{});
}

template class EmbeddingPass<float>;
template class EmbeddingPass<double>;

}  // namespace hornbeam
