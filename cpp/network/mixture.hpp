// The loss of a mixture density network (Bishop 1994): minus the log likelihood of the targets.
//
// A row's scores are the components' log weights, then their means, and then the logarithms of
// their deviations less a floor; the last two go by component and target.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

#include "kernels/dense_types.hpp"

namespace hornbeam {

// Without one, a component could shrink onto a single row for an unbounded likelihood.
constexpr double min_mixture_deviation = 1e-3;

// As DenseKernels::differentiate. `targets` has the scores' stride.
template <class Real>
void differentiate_mixture(std::int32_t components, const Matrix<Real>& scores, const Real* targets,
                           const Real* weights, Real* losses) {
  const std::int32_t size = ((scores.columns / components) - 1) / 2;
  const auto to_probabilities = [](std::vector<double>& logarithms) {
    const double top = std::ranges::max(logarithms);
    double total = 0;
    for (double& value : logarithms) total += value = std::exp(value - top);
    for (double& value : logarithms) value /= total;
    return top + std::log(total);
  };
  std::vector<double> priors(components);
  std::vector<double> posteriors(components);
  for (std::ptrdiff_t i = 0; i < scores.rows; ++i, targets += scores.stride) {
    Real* row = scores.data + (i * scores.stride);
    Real* means = row + components;
    Real* spreads = means + (components * size);
    for (std::int32_t k = 0; k < components; ++k) {
      posteriors[k] = priors[k] = row[k];
      for (std::int32_t j = k * size; j < (k + 1) * size; ++j) {
        const double free = std::exp(std::min<double>(spreads[j], 50));
        const double deviation = min_mixture_deviation + free;
        const double residual = (means[j] - targets[j % size]) / deviation;
        posteriors[k] -= (residual * residual / 2) + std::log(deviation);
        means[j] = static_cast<Real>(residual / deviation);
        spreads[j] = static_cast<Real>((1 - (residual * residual)) * free / deviation);
      }
    }
    const double loss = to_probabilities(priors) - to_probabilities(posteriors) +
                        (size * std::log(2 * std::numbers::pi) / 2);
    losses[i] = static_cast<Real>(weights[i] * loss);
    for (std::int32_t k = 0; k < components; ++k) {
      row[k] = static_cast<Real>(weights[i] * (priors[k] - posteriors[k]));
      for (std::int32_t j = k * size; j < (k + 1) * size; ++j) {
        means[j] *= static_cast<Real>(weights[i] * posteriors[k]);
        spreads[j] *= static_cast<Real>(weights[i] * posteriors[k]);
      }
    }
  }
}

}  // namespace hornbeam
