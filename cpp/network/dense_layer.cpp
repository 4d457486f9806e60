#include "network/dense_layer.hpp"

#include <algorithm>
#include <type_traits>

#include "kernels/padded.hpp"
#include "simd/cpu.hpp"

namespace hornbeam {
namespace {

// A block's rows divide into whole register tiles and whole cache lines.
constexpr std::int32_t block_row_unit = 48;

// A product that is narrower or shallower than this does not repay packing its factors. Its rows
// must not count, because they depend on the number of threads.
constexpr std::int32_t min_bfloat16_size = 32;

template <class Real>
std::ptrdiff_t whole_lines(std::ptrdiff_t size) {
  return round_up(size, line_size<Real>);
}

}  // namespace

bool has_bfloat16() {
  static const bool is_supported = cpu_runs("avx512_bf16");
  return is_supported && kernels().bfloat16.multiply != nullptr;
}

template <class Real>
DenseLayer<Real>::DenseLayer(std::int32_t inputs, std::int32_t outputs, std::ptrdiff_t offset,
                             bool is_vector)
    : inputs_(inputs), outputs_(outputs), offset_(offset), is_vector_(is_vector) {}

template <class Real>
std::int32_t DenseLayer<Real>::panel_width(std::int32_t first_output) const {
  return std::min(panel_size<Real>, outputs_ - first_output);
}

template <class Real>
std::ptrdiff_t DenseLayer<Real>::panel_stride(std::int32_t first_output) const {
  return is_vector_ ? 1 : whole_lines<Real>(panel_width(first_output));
}

template <class Real>
std::ptrdiff_t DenseLayer<Real>::panel_offset(std::int32_t first_output) const {
  return offset_ + (first_output * whole_lines<Real>(inputs_));
}

template <class Real>
std::ptrdiff_t DenseLayer<Real>::bias_offset() const {
  return panel_offset(is_vector_ ? 1 : static_cast<std::int32_t>(whole_lines<Real>(outputs_)));
}

template <class Real>
std::ptrdiff_t DenseLayer<Real>::end() const {
  return bias_offset() + whole_lines<Real>(outputs_);
}

template <class Real>
std::vector<ParameterBlock> DenseLayer<Real>::blocks(std::ptrdiff_t max_size) const {
  std::vector<ParameterBlock> found;
  for (std::int32_t output = 0; output < outputs_; output += panel_size<Real>) {
    const std::ptrdiff_t stride = panel_stride(output);
    const std::ptrdiff_t step =
        round_up(std::max<std::ptrdiff_t>(max_size / stride, 1), block_row_unit);
    for (std::ptrdiff_t input = 0; input < inputs_; input += step) {
      const std::ptrdiff_t count = std::min(step, inputs_ - input);
      found.push_back({panel_offset(output) + (input * stride), whole_lines<Real>(count * stride),
                       static_cast<std::int32_t>(input), static_cast<std::int32_t>(count), output});
    }
  }
  found.push_back({bias_offset(), whole_lines<Real>(outputs_), 0, 0, 0});
  return found;
}

template <class Real>
bool DenseLayer<Real>::wants_pairs() const {
  return std::is_same_v<Real, float> && in_bfloat16_ && inputs_ >= min_bfloat16_size &&
         outputs_ > panel_size<Real>;
}

template <class Real>
void DenseLayer<Real>::multiply(const Product<Real>& product,
                                [[maybe_unused]] Paired paired) const {
  if constexpr (std::is_same_v<Real, float>) {
    const bool is_large = std::min(product.right.rows, product.out.columns) >= min_bfloat16_size;
    if (paired != Paired::neither || (in_bfloat16_ && is_large))
      return kernels().bfloat16.multiply(product, paired);
  }
  kernels().dense<Real>().multiply(product);
}

template <class Real>
void DenseLayer<Real>::forward(const Real* parameters, const LayerInput<Real>& in,
                               const Matrix<Real>& out) const {
  const DenseKernels<Real>& dense = kernels().dense<Real>();
  for (std::int32_t first = 0; first < outputs_; first += panel_size<Real>) {
    const Matrix<const Real> weights = panel(parameters, first);
    const Real* bias = parameters + bias_offset() + first;
    const Matrix<Real> part = some_columns(out, first, panel_size<Real>);
    if (in.is_sparse()) {
      dense.multiply_sparse(in.sparse, weights, bias, part);
    } else if (is_vector_) {
      dense.dot_rows(in.dense, weights.data, *bias, out.data, out.stride);
    } else if (in.paired.data != nullptr) {
      multiply({as_factor(in.paired), weights, bias, 0, part}, Paired::left);
    } else {
      const bool is_first = in.first_input == 0;
      multiply({as_factor(in.dense), some_rows(weights, in.first_input, in.dense.columns),
                is_first ? bias : part.data, is_first ? 0 : part.stride, part});
    }
  }
}

template <class Real>
void DenseLayer<Real>::gradient(const ParameterBlock& block, const LayerInput<Real>& in,
                                const Matrix<const Real>& deltas, bool add, Real* out,
                                const Matrix<const Real>& paired_deltas) const {
  const DenseKernels<Real>& dense = kernels().dense<Real>();
  // Products leave the padding past their last vector alone, and the update reads it.
  if (!add) std::fill_n(out, block.size, Real{0});
  if (block.inputs == 0) {
    constexpr Real one = 1;
    if (!is_vector_) return dense.multiply({{&one, 0, 0}, deltas, out, 0, {out, 0, 1, outputs_}});
    for (std::ptrdiff_t row = 0; row < deltas.rows; ++row) *out += deltas.data[row * deltas.stride];
    return;
  }
  const Matrix<const Real> panel_deltas =
      some_columns(deltas, block.first_output, panel_size<Real>);
  const Matrix<Real> weights{out, panel_stride(block.first_output), block.inputs,
                             panel_deltas.columns};
  if (in.is_sparse())
    return dense.scatter_sparse(in.sparse, block.first_input, panel_deltas, weights);
  const Matrix<const Real> values = some_columns(in.dense, block.first_input, block.inputs);
  if (is_vector_) {
    dense.multiply({transposed(panel_deltas), values, out, 0, {out, 0, 1, block.inputs}});
  } else if (in.paired.data != nullptr) {
    multiply({transposed(some_columns(in.paired, block.first_input, block.inputs)),
              some_columns(paired_deltas, block.first_output, panel_size<Real>), out,
              weights.stride, weights},
             Paired::both);
  } else {
    multiply({transposed(values), panel_deltas, out, weights.stride, weights});
  }
}

template <class Real>
std::ptrdiff_t DenseLayer<Real>::transposed_size() const {
  return is_vector_ ? 0 : round_up(inputs_, panel_size<Real>) * whole_lines<Real>(outputs_);
}

template <class Real>
void DenseLayer<Real>::transpose(const ParameterBlock& block, const Real* parameters,
                                 Real* transposed_weights) const {
  if (is_vector_) return;
  constexpr std::int32_t width = panel_size<Real>;
  const std::ptrdiff_t stride = panel_stride(block.first_output);
  for (std::int32_t done = 0; done < block.inputs;) {
    const std::int32_t input = block.first_input + done;
    const std::int32_t count = std::min(block.inputs - done, width - (input % width));
    Real* to = transposed_weights + (input / width * width * whole_lines<Real>(outputs_)) +
               (std::ptrdiff_t{block.first_output} * width) + (input % width);
    kernels().dense<Real>().transpose({parameters + block.offset + (done * stride), stride, count,
                                       panel_width(block.first_output)},
                                      to, width);
    done += count;
  }
}

template <class Real>
void DenseLayer<Real>::backward(const Real* parameters, const Real* transposed_weights,
                                const Matrix<const Real>& deltas, const Matrix<Real>& input_deltas,
                                const Matrix<const Real>& paired_deltas) const {
  const bool is_paired = paired_deltas.data != nullptr;
  constexpr std::int32_t width = panel_size<Real>;
  for (std::int32_t first = 0; first < input_deltas.columns; first += width) {
    const Matrix<Real> part = some_columns(input_deltas, first, width);
    const Real* weights = is_vector_ ? parameters + offset_ + first
                                     : transposed_weights + (first * whole_lines<Real>(outputs_));
    multiply({as_factor(is_paired ? paired_deltas : deltas),
              {weights, width, outputs_, part.columns},
              nullptr,
              0,
              part},
             is_paired ? Paired::left : Paired::neither);
  }
}

template class DenseLayer<float>;
template class DenseLayer<double>;

}  // namespace hornbeam
