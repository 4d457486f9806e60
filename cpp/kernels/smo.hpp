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
      const V slope = multiply_add(load(risen + k) - load(fallen + k), broadcast(moved),
                                   load(problem.slopes + k));
      store(problem.slopes + k, slope);
      descent.show(-(slope + load(problem.rise_barriers + k)), k);
      steepest = max(slope - load(problem.fall_barriers + k), steepest);
    }
    const Real gap = highest(steepest) + highest(descent.values);
    if (!(gap > problem.tolerance) || steps == problem.max_steps) return steps;

    const std::int32_t i = descent.place();
    risen = row_of(i);
    Highest<Real> gain;
    for (std::int32_t k = 0; k < size; k += lanes<Real>) {
      const V excess =
          load(problem.slopes + k) - load(problem.fall_barriers + k) - problem.slopes[i];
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
    const double above = problem.highest[i] - coefficients[i];
    const double below = coefficients[j] - problem.lowest[j];
    const double move =
        min(min(above, below), double{problem.slopes[j] - problem.slopes[i]} / curvature);
    coefficients[i] = move == above ? problem.highest[i] : coefficients[i] + move;
    coefficients[j] = move == below ? problem.lowest[j] : coefficients[j] - move;
    for (const std::int32_t pair[] = {i, j}; const std::int32_t k : pair) {
      problem.rise_barriers[k] = coefficients[k] < problem.highest[k] ? 0 : __builtin_inff();
      problem.fall_barriers[k] = coefficients[k] > problem.lowest[k] ? 0 : __builtin_inff();
    }
    moved = static_cast<Real>(move);
  }
}

}  // namespace
}  // namespace hornbeam
