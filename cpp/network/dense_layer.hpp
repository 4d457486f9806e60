// A fully connected layer: where its parameters lie in the network's array, and its three passes.
//
// Weights are stored in *panels*, each the columns that one register tile covers, so that the
// matrix kernel reads them in order. A layer with one output would leave most lanes idle that way,
// so outside a backbone its weights are a plain vector and its lanes run over the inputs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/kernels.hpp"

namespace hornbeam {

// Whether the kernels in use can multiply in bfloat16 on this processor.
bool has_bfloat16();

// A layer's input for some rows: dense, or for the first layer perhaps sparse.
template <class Real>
struct LayerInput {
  Matrix<const Real> dense;
  SparseRows sparse;
  Matrix<const Real> paired{};   // if there is one, `dense` in bfloat16: see paired_matrix.hpp
  std::int32_t first_input = 0;  // a forward pass may take the inputs a slice at a time, in order

  [[nodiscard]] bool is_sparse() const { return sparse.picked != nullptr; }
};

// Adjacent parameters whose gradient is computed together, and applied while it is still in cache.
struct ParameterBlock {
  std::ptrdiff_t offset;  // in the network's array
  std::ptrdiff_t size;
  std::int32_t first_input;
  std::int32_t inputs;  // 0 for the biases
  std::int32_t first_output;
};

template <class Real>
class DenseLayer {
 public:
  DenseLayer(std::int32_t inputs, std::int32_t outputs, std::ptrdiff_t offset, bool is_vector);

  [[nodiscard]] std::int32_t inputs() const { return inputs_; }
  [[nodiscard]] std::int32_t outputs() const { return outputs_; }
  [[nodiscard]] std::ptrdiff_t end() const;
  [[nodiscard]] std::ptrdiff_t bias_offset() const;

  // The weights of the outputs from `first` on, in an array with the network's layout.
  template <class T>
  [[nodiscard]] Matrix<T> panel(T* parameters, std::int32_t first) const {
    return {parameters + panel_offset(first), panel_stride(first), inputs_, panel_width(first)};
  }

  // Calls copy(place in the network's array, place in the plain order, length) for each run. The
  // plain order is the weights, inputs by outputs, and then the biases.
  template <class Copy>
  void for_each_run(const Copy& copy) const {
    if (is_vector_) copy(offset_, 0, inputs_);
    for (std::int32_t first = 0; !is_vector_ && first < outputs_; first += panel_size<Real>) {
      for (std::ptrdiff_t input = 0; input < inputs_; ++input) {
        copy(panel_offset(first) + (input * panel_stride(first)), (input * outputs_) + first,
             panel_width(first));
      }
    }
    copy(bias_offset(), std::ptrdiff_t{inputs_} * outputs_, outputs_);
  }

  // Blocks of at most `max_size` parameters, or a few rows if that is more.
  [[nodiscard]] std::vector<ParameterBlock> blocks(std::ptrdiff_t max_size) const;

  // A product of at most a panel's width, in the layer's present precision.
  void multiply(const Product<Real>& product, Paired paired = Paired::neither) const;
  void use_bfloat16(bool is_used) { in_bfloat16_ = is_used && has_bfloat16(); }

  // Whether it is in bfloat16, and has so many panels that its factors are best paired beforehand.
  [[nodiscard]] bool wants_pairs() const;

  void forward(const Real* parameters, const LayerInput<Real>& in, const Matrix<Real>& out) const;

  // Writes the block's gradient to `out`, or adds it to what is there.
  void gradient(const ParameterBlock& block, const LayerInput<Real>& in,
                const Matrix<const Real>& deltas, bool add, Real* out,
                const Matrix<const Real>& paired_deltas = {}) const;

  // The backward pass reads the weights transposed, from a copy that `transpose` keeps up to date.
  // It gives deltas to as many of the first inputs as `input_deltas` has columns.
  [[nodiscard]] std::ptrdiff_t transposed_size() const;
  void transpose(const ParameterBlock& block, const Real* parameters,
                 Real* transposed_weights) const;
  void backward(const Real* parameters, const Real* transposed_weights,
                const Matrix<const Real>& deltas, const Matrix<Real>& input_deltas,
                const Matrix<const Real>& paired_deltas = {}) const;

 private:
  [[nodiscard]] std::int32_t panel_width(std::int32_t first_output) const;
  [[nodiscard]] std::ptrdiff_t panel_stride(std::int32_t first_output) const;
  [[nodiscard]] std::ptrdiff_t panel_offset(std::int32_t first_output) const;

  std::int32_t inputs_;
  std::int32_t outputs_;
  std::ptrdiff_t offset_;
  bool is_vector_;
  bool in_bfloat16_ = false;
};

}  // namespace hornbeam
