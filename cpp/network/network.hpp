// A network's shape and learned state. With no hidden layer it is a linear model.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "kernels/padded.hpp"
#include "network/architecture.hpp"
#include "network/dense_layer.hpp"

namespace hornbeam {

// The parameters, and the optimiser's two moments for each.
enum class Slot : std::uint8_t { values, means, squares };

template <class Real>
class Network {
 public:
  // All parameters are 0.
  explicit Network(Architecture architecture);
  Network(Job& job, const Network& other);  // a copy

  [[nodiscard]] const Architecture& architecture() const { return architecture_; }
  [[nodiscard]] const std::vector<DenseLayer<Real>>& layers() const { return layers_; }
  [[nodiscard]] std::size_t backbone_layers() const {
    return layers_.size() + 1 - architecture_.sizes.size();
  }

  // In the layers' padded layout. Null for an optimiser's slot that has never been needed.
  [[nodiscard]] Real* data(Slot slot) const { return slots_[static_cast<int>(slot)].view().data; }
  [[nodiscard]] std::ptrdiff_t padded_size() const { return layers_.back().end(); }
  Real* ensure(Job& job, Slot slot);
  [[nodiscard]] bool is_finite() const;

  // In the plain order: for each layer its weights, inputs by outputs, and then its biases.
  [[nodiscard]] std::ptrdiff_t size() const;
  void set(Job& job, Slot slot, std::span<const double> plain);
  void add_plain(Job& job, const Real* padded, double* plain) const;

  void use_bfloat16(bool is_used) {
    for (DenseLayer<Real>& layer : layers_) layer.use_bfloat16(is_used);
  }

  std::uint64_t steps = 0;  // taken by the optimiser

 private:
  template <class Copy>
  void for_each_run(Job& job, const Copy& copy) const;

  Architecture architecture_;
  std::vector<DenseLayer<Real>> layers_;
  std::array<Padded<Real>, 3> slots_;
};

// Transposed copies of the weights, for the backward pass. The first layer needs none, unless it is
// a cell. They are 0 until they are refreshed.
template <class Real>
class TransposedWeights {
 public:
  explicit TransposedWeights(const Network<Real>& network);

  [[nodiscard]] const Real* of(std::size_t layer) const { return copies_[layer].view().data; }
  void refresh(std::size_t layer, const ParameterBlock& block);

 private:
  const Network<Real>& network_;
  std::vector<Padded<Real>> copies_;
};

}  // namespace hornbeam
