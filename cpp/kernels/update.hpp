// The optimisers' steps, with scikit-learn's formulas. See DenseKernels in dense_types.hpp.
#pragma once

#include "kernels/dense_types.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

template <class Real>
[[gnu::flatten]] double update(const Update& rule, const Real* gradient,
                               const Parameters<Real>& parameters) {
  using V = Vector<Real>;
  const Parameters<Real> state = parameters;
  const auto constant = [](double value) { return broadcast(static_cast<Real>(value)); };
  const V rate = constant(rule.rate);
  const V decay = constant(rule.decay);
  const V l2 = constant(rule.l2);
  const V l1 = constant(rule.l1);
  const V kept = constant(1 - rule.shrinkage);

  // The state was last used a whole step ago, and perhaps by another core.
  constexpr std::ptrdiff_t prefetched = 16 * line_size<Real>;
  V squares{};
  V sizes{};
  const auto pass = [&](auto step_for) {
    for (std::ptrdiff_t i = 0; i < state.size; i += lanes<Real>) {
      __builtin_prefetch(state.values + i + prefetched, 1);
      if (state.squares != nullptr) {
        __builtin_prefetch(state.means + i + prefetched, 1);
        __builtin_prefetch(state.squares + i + prefetched, 1);
      }
      const V value = load(state.values + i);
      squares = multiply_add(value, value, squares);
      sizes += max(value, -value);
      const V pull = (value > 0 ? l1 : V{}) - (value < 0 ? l1 : V{});
      const V step = step_for(multiply_add(l2, value, load(gradient + i) + pull), i);
      store(state.values + i, multiply_add(kept, value, step));
    }
  };
  if (rule.optimiser == Optimiser::adam) {
    pass([&, fresh = constant(1 - rule.decay), square_decay = constant(rule.square_decay),
          square_fresh = constant(1 - rule.square_decay),
          epsilon = constant(rule.epsilon)](V penalised, std::ptrdiff_t i) {
      const V mean = multiply_add(decay, load(state.means + i), fresh * penalised);
      const V square =
          multiply_add(square_decay, load(state.squares + i), square_fresh * penalised * penalised);
      store(state.means + i, mean);
      store(state.squares + i, square);
      return -rate * mean / (square_root(square) + epsilon);
    });
  } else if (rule.optimiser == Optimiser::plain) {
    pass([&](V penalised, std::ptrdiff_t /*i*/) { return -rate * penalised; });
  } else {
    pass([&, ahead = rule.optimiser == Optimiser::nesterov](V penalised, std::ptrdiff_t i) {
      const V velocity = (decay * load(state.means + i)) - (rate * penalised);
      store(state.means + i, velocity);
      return ahead ? (decay * velocity) - (rate * penalised) : velocity;
    });
  }
  return (rule.l2 / 2 * sum(squares)) + (rule.l1 * sum(sizes));
}

}  // namespace
}  // namespace hornbeam
