// Q-learning's loss. A network has an output for each action, and a row has a target only for the
// action that was taken. The loss is Huber's: quadratic up to an error of 1, and then linear.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "dense/features.hpp"

namespace hornbeam {

// As DenseKernels::differentiate. Actions and targets go by row of the features.
template <class Real>
void differentiate_actions(const Matrix<Real>& scores, RowList rows,
                           std::span<const std::int32_t> actions, std::span<const double> targets,
                           double weight, Real* losses) {
  for (std::ptrdiff_t i = 0; i < scores.rows; ++i) {
    Real* values = scores.data + (i * scores.stride);
    const std::int32_t action = actions[rows[i]];
    const double error = values[action] - targets[rows[i]];
    const double derivative = std::clamp(error, -1.0, 1.0);
    std::fill_n(values, scores.stride, Real{0});
    values[action] = static_cast<Real>(weight * derivative);
    losses[i] = static_cast<Real>(weight * derivative * (error - (derivative / 2)));
  }
}

}  // namespace hornbeam
