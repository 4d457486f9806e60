#include "network/contrastive_divergence.hpp"

#include <algorithm>
#include <cmath>

#include "core/require.hpp"

namespace hornbeam {
namespace {

// Rows between two checks for Ctrl-C.
constexpr std::ptrdiff_t chunk_rows = 96;

}  // namespace

template <class Real>
ContrastiveDivergence<Real>::ContrastiveDivergence(const Network<Real>& network,
                                                   const Features& features,
                                                   std::span<double> particles)
    : network_(network),
      features_(features),
      particles_(particles),
      count_(static_cast<std::int32_t>(particles.size() / network.architecture().sizes[1])),
      visible_(2 * count_, features.columns()),
      hidden_(2 * count_, network.architecture().sizes[1]),
      signs_(2 * count_, 1, 1) {
  require(
      count_ > 0 && !features.is_sparse() && features.columns() == network.architecture().sizes[0],
      "A Boltzmann machine needs particles, and dense rows of its own size.");
}

template <class Real>
void ContrastiveDivergence<Real>::run(Job& job, RowList rows,
                                      const TransposedWeights<Real>& transposes, Random random) {
  const DenseKernels<Real>& dense = kernels().dense<Real>();
  const Real* parameters = network_.data(Slot::values);
  const DenseLayer<Real>& layer = network_.layers()[1];
  const std::ptrdiff_t units = layer.outputs();
  // A comparison would become a branch, which cannot be predicted.
  const auto draw = [&](Real chance) {
    return static_cast<Real>(static_cast<int>(std::signbit(random.unit() - chance)));
  };
  const auto by_chunks = [&](std::ptrdiff_t count, const auto& visit) {
    for (std::ptrdiff_t first = 0; first < count; first += chunk_rows) {
      visit(first, std::min(chunk_rows, count - first));
      job.checkpoint();
    }
  };
  rows_ = count_ + static_cast<std::int32_t>(rows.size());

  by_chunks(count_, [&](std::ptrdiff_t first, std::ptrdiff_t size) {
    for (std::ptrdiff_t i = first; i < first + size; ++i)
      std::copy_n(&particles_[i * units], units, hidden_.row(i));
    const Matrix<Real> sampled = some_rows(visible_.view(), first, size);
    layer.backward(parameters, transposes.of(1), constant(some_rows(hidden_.view(), first, size)),
                   sampled);
    for (std::ptrdiff_t i = first; i < first + size; ++i)
      dense.add_scaled(visible_.row(i), parameters + network_.layers()[0].bias_offset(), 1,
                       sampled.columns);
    dense.activate(Activation::logistic, {}, sampled);
    for (std::ptrdiff_t i = first; i < first + size; ++i)
      std::transform(visible_.row(i), visible_.row(i) + sampled.columns, visible_.row(i), draw);
  });

  by_chunks(std::ssize(rows), [&](std::ptrdiff_t first, std::ptrdiff_t size) {
    features_.read(rows.subspan(first, size), visible_.row(count_ + first), visible_.view().stride);
  });
  by_chunks(rows_, [&](std::ptrdiff_t first, std::ptrdiff_t size) {
    const Matrix<Real> hidden = some_rows(hidden_.view(), first, size);
    layer.forward(parameters, {constant(some_rows(visible_.view(), first, size)), {}}, hidden);
    dense.activate(Activation::logistic, {}, hidden);
    for (std::ptrdiff_t i = first; i < first + size; ++i) {
      Real* row = hidden_.row(i);
      if (i < count_) std::transform(row, row + units, &particles_[i * units], draw);
      const Real sign = *signs_.row(i) =
          static_cast<Real>(i < count_ ? 1.0 / count_ : -1.0 / (rows_ - count_));
      std::transform(row, row + units, row, [sign](Real value) { return value * sign; });
    }
  });
}

template <class Real>
void ContrastiveDivergence<Real>::gradient(std::size_t layer, const ParameterBlock& block,
                                           Real* out) const {
  const Matrix<const Real> visible = constant(some_rows(visible_.view(), 0, rows_));
  if (layer == 1)
    return network_.layers()[1].gradient(block, {visible, {}},
                                         constant(some_rows(hidden_.view(), 0, rows_)), false, out);
  std::fill_n(out, block.size, Real{0});
  kernels().dense<Real>().multiply(
      {{signs_.row(0), 0, 1}, visible, nullptr, 0, {out, 0, 1, visible.columns}});
}

template class ContrastiveDivergence<float>;
template class ContrastiveDivergence<double>;

}  // namespace hornbeam
