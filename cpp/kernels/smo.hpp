// Sequential minimal optimisation, with the second-order choice of pairs of Fan, Chen and Lin
// (2005). Each step raises one coefficient and lowers another by as much.
#pragma once

#include "kernels/pair_types.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

// The highest value that it is shown, and the first place that has it.
template <class Real>
struct Highest {
  Vector<Real> values = broadcast<Real>(-__builtin_inff());
  Vector<Real> firsts{};

  void show(Vector<Real> next, std::int32_t first) {
    firsts = next > values ? broadcast(static_cast<Real>(first)) : firsts;
    values = max(next, values);
  }

  [[nodiscard]] std::int32_t place() const {
    const auto places = firsts + lane_numbers<Real>();
    return static_cast<std::int32_t>(
        lowest(values == highest(values) ? places : broadcast(Real{1 << 30})));
  }
};

template <class Real>
std::int64_t optimise_pairs(const Subproblem<Real>& given) {
  using V = Vector<Real>;
  const Subproblem<Real> problem = given;
  const std::int32_t size = problem.kernel.rows;
  const auto row_of = [&](std::ptrdiff_t i) {
    return problem.kernel.data + (i * problem.kernel.stride);
  };
  // Stands for the curvature of a pair that has none, as under a kernel that is not positive.
  Real least_curvature = 0;
  for (std::int32_t k = 0; k < size; ++k)
    least_curvature = max(least_curvature, problem.diagonal[k] * Real(1e-15));
  if (least_curvature == 0) least_curvature = Real(1e-15);
  const Real* risen = row_of(0);
  const Real* fallen = risen;
  Real moved = 0;
  for (std::int64_t steps = 0;; ++steps) {
    Highest<Real> descent;
    V steepest = descent.values;
    for (std::int32_t k = 0; k < size; k += lanes<Real>) {
      const V gradient = multiply_add(load(risen + k) - load(fallen + k), broadcast(moved),
                                      load(problem.gradients + k));
      store(problem.gradients + k, gradient);
      descent.show(-(gradient + load(problem.rise_barriers + k)), k);
      steepest = max(gradient - load(problem.fall_barriers + k), steepest);
    }
    const Real gap = highest(steepest) + highest(descent.values);
    if (!(gap > problem.tolerance) || steps == problem.max_steps) return steps;

    const std::int32_t i = descent.place();
    risen = row_of(i);
    const Real rising = problem.gradients[i] + problem.rise_barriers[i];
    Highest<Real> gain;
    for (std::int32_t k = 0; k < size; k += lanes<Real>) {
      const V excess = load(problem.gradients + k) - load(problem.fall_barriers + k) - rising;
      const V curvature = multiply_add(load(risen + k), broadcast(Real{-2}),
                                       load(problem.diagonal + k) + problem.diagonal[i]);
      gain.show(excess > 0 ? excess * excess / max(curvature, broadcast(least_curvature))
                           : broadcast(Real{-1}),
                k);
    }
    const std::int32_t j = gain.place();
    if (j >= size) return steps;  // only if a kernel value is not finite
    fallen = row_of(j);

    double* coefficients = problem.coefficients;
    const Real curvature =
        max(problem.diagonal[i] + problem.diagonal[j] - (2 * risen[j]), least_curvature);
    // A step ends at 0, where the cost of moving on changes.
    const double ceiling = coefficients[i] < 0 ? 0 : problem.highest[i];
    const double floor = coefficients[j] > 0 ? 0 : problem.lowest[j];
    const double above = ceiling - coefficients[i];
    const double below = coefficients[j] - floor;
    const Real falling = problem.gradients[j] - problem.fall_barriers[j];
    const double move = min(min(above, below), double{falling - rising} / curvature);
    coefficients[i] = move == above ? ceiling : coefficients[i] + move;
    coefficients[j] = move == below ? floor : coefficients[j] - move;
    for (const std::int32_t pair[] = {i, j}; const std::int32_t k : pair) {
      const Real up = coefficients[k] < 0 ? -problem.epsilon : problem.epsilon;
      const Real down = coefficients[k] > 0 ? -problem.epsilon : problem.epsilon;
      problem.rise_barriers[k] = coefficients[k] < problem.highest[k] ? up : __builtin_inff();
      problem.fall_barriers[k] = coefficients[k] > problem.lowest[k] ? down : __builtin_inff();
    }
    moved = static_cast<Real>(move);
  }
}

}  // namespace
}  // namespace hornbeam
