// The outer loop of Newton's method for margin losses: a quadratic model of the loss, with the
// penalty, proposes a move, and a line search takes as much of it as helps.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "core/require.hpp"
#include "linear/margins.hpp"

namespace hornbeam {

// With no row on a hinge's rounded part, the step along a huge column would have no bound. The
// column is then given about this fraction of the curvature that all rows together would give it.
inline constexpr double hinge_damping = 1e-6;

struct NewtonState {
  std::vector<double> coefficients;
  std::vector<double> move;
  // By row: the derivatives of its weighted loss by its score, and what the move adds to that.
  std::vector<double> gradients;
  std::vector<double> curvatures;
  std::vector<double> shifts;
};

// The minimum over x of gradient (x - from) + curvature (x - from)^2 / 2 + penalty |x|.
inline double soft_threshold(double from, double gradient, double curvature, double penalty) {
  const double pull = (from * curvature) - gradient;
  return (pull - std::clamp(pull, -penalty, penalty)) / curvature;
}

// Fills the state's move and shifts, from its other parts.
class NewtonModel {
 public:
  virtual ~NewtonModel() = default;
  virtual void propose(Job& job, NewtonState& state) = 0;
};

MarginFit run_newton(Job& job, NewtonModel& model, std::size_t columns,
                     std::span<const double> weights, const MarginSettings& settings);

}  // namespace hornbeam
