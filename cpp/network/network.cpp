#include "network/network.hpp"

#include <algorithm>
#include <utility>

#include "core/finite.hpp"
#include "core/require.hpp"
#include "core/steps.hpp"

namespace hornbeam {
namespace {

// Few, because runs that are neighbours in a panel lie far apart in the plain order.
constexpr std::ptrdiff_t cells_per_checkpoint = 1 << 15;

}  // namespace

template <class Real>
Network<Real>::Network(Architecture architecture) : architecture_(std::move(architecture)) {
  const auto shapes = architecture_.layer_shapes();
  for (const auto& [inputs, outputs] : shapes) {
    const bool is_dense = layers_.size() + architecture_.sizes.size() > shapes.size() &&
                          architecture_.backbone != Backbone::boltzmann;
    layers_.emplace_back(inputs, outputs, layers_.empty() ? 0 : layers_.back().end(),
                         is_dense && outputs == 1);
    require(padded_size() < std::ptrdiff_t{1} << 32, "A network takes under 2^32 parameters.");
  }
  slots_[static_cast<int>(Slot::values)] = Padded<Real>(1, 0, padded_size());
}

template <class Real>
Network<Real>::Network(Job& job, const Network& other)
    : steps(other.steps), architecture_(other.architecture_), layers_(other.layers_) {
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    const Real* from = other.slots_[slot].view().data;
    if (from == nullptr) continue;
    slots_[slot] = Padded<Real>(1, 0, padded_size());
    in_steps(job, padded_size(), [&](std::ptrdiff_t first, std::ptrdiff_t count) {
      std::copy_n(from + first, count, slots_[slot].row(0) + first);
    });
  }
}

template <class Real>
Real* Network<Real>::ensure(Job& job, Slot slot) {
  if (data(slot) == nullptr) {
    Padded<Real>& zeros = slots_[static_cast<int>(slot)] = Padded<Real>(1, 0, padded_size());
    zeros.touch(job);
  }
  return data(slot);
}

template <class Real>
bool Network<Real>::is_finite() const {
  return all_finite<Real>(data(Slot::values), padded_size());
}

template <class Real>
std::ptrdiff_t Network<Real>::size() const {
  std::ptrdiff_t total = 0;
  for (const auto& layer : layers_) total += (layer.inputs() + std::ptrdiff_t{1}) * layer.outputs();
  return total;
}

template <class Real>
template <class Copy>
void Network<Real>::for_each_run(Job& job, const Copy& copy) const {
  std::ptrdiff_t start = 0;
  std::ptrdiff_t since_checkpoint = 0;
  for (const auto& layer : layers_) {
    layer.for_each_run([&](std::ptrdiff_t padded, std::ptrdiff_t plain, std::ptrdiff_t length) {
      copy(padded, start + plain, length);
      since_checkpoint += length;
      if (since_checkpoint < cells_per_checkpoint) return;
      since_checkpoint = 0;
      job.checkpoint();
    });
    start += (layer.inputs() + std::ptrdiff_t{1}) * layer.outputs();
  }
}

template <class Real>
void Network<Real>::set(Job& job, Slot slot, std::span<const double> plain) {
  require(std::ssize(plain) == size(), "The parameters do not match the network's layers.");
  Real* padded = ensure(job, slot);
  for_each_run(job, [&](std::ptrdiff_t to, std::ptrdiff_t from, std::ptrdiff_t length) {
    for (std::ptrdiff_t i = 0; i < length; ++i) padded[to + i] = static_cast<Real>(plain[from + i]);
  });
}

template <class Real>
void Network<Real>::add_plain(Job& job, const Real* padded, double* plain) const {
  for_each_run(job, [&](std::ptrdiff_t from, std::ptrdiff_t to, std::ptrdiff_t length) {
    for (std::ptrdiff_t i = 0; i < length; ++i) plain[to + i] += padded[from + i];
  });
}

template <class Real>
TransposedWeights<Real>::TransposedWeights(const Network<Real>& network)
    : network_(network), copies_(network.layers().size()) {
  for (std::size_t index = network.architecture().is_recurrent() ? 0 : 1; index < copies_.size();
       ++index) {
    copies_[index] = Padded<Real>(1, 0, network.layers()[index].transposed_size());
  }
}

template <class Real>
void TransposedWeights<Real>::refresh(std::size_t layer, const ParameterBlock& block) {
  if (Real* copy = copies_[layer].view().data)
    network_.layers()[layer].transpose(block, network_.data(Slot::values), copy);
}

template class TransposedWeights<float>;
template class TransposedWeights<double>;
template class Network<float>;
template class Network<double>;

}  // namespace hornbeam
