#include "linear/newton.hpp"

#include <array>
#include <numeric>
#include <utility>

namespace hornbeam {
namespace {

constexpr double min_length = 1e-20;
constexpr double sharpening = 4;
constexpr double sufficient_decrease = 0.01;

// The weighted loss at scores + length * shifts. Also writes its derivatives there.
// A hinge's corner is rounded off over margins within `rounding` of 1.
double evaluate(MarginLoss loss, double rounding, std::span<const double> weights,
                const std::vector<double>& scores, double length, NewtonState& state) {
  const auto for_each_row = [&](auto derivatives) {
    double total = 0;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const double margin =
          std::copysign(1.0, weights[i]) * (scores[i] + (length * state.shifts[i]));
      const std::array<double, 3> terms = derivatives(margin);
      total += std::abs(weights[i]) * terms[0];
      state.gradients[i] = weights[i] * terms[1];
      state.curvatures[i] = std::abs(weights[i]) * terms[2];
    }
    return total;
  };
  if (loss == MarginLoss::hinge) {
    // The first scores, 0, lie on the rounded part's edge, and count as in it: a step without their
    // curvature would depend on the columns' units.
    return for_each_row([steepness = 1 / (2 * rounding), rounding](double margin) {
      const double reach = 1 + rounding - margin;
      const double pull = std::min(std::max(reach * steepness, 0.0), 1.0);
      return std::array{pull * (reach - (pull * rounding)), -pull,
                        steepness * static_cast<int>((reach > 0) & (reach <= 2 * rounding))};
    });
  }
  if (loss == MarginLoss::squared_hinge) {
    return for_each_row([](double margin) {
      const double is_short = static_cast<int>(margin < 1);
      const double shortfall = is_short * (1 - margin);
      return std::array{shortfall * shortfall, -2 * shortfall, 2 * is_short};
    });
  }
  return for_each_row([](double margin) {
    const double odds = std::exp(-std::abs(margin));
    const double likelier = 1 / (1 + odds);
    return std::array{std::max(-margin, 0.0) - std::log(likelier),
                      margin > 0 ? -odds * likelier : -likelier, odds * likelier * likelier};
  });
}

double penalty_at(const NewtonState& state, double length, const MarginSettings& settings) {
  double total = 0;
  for (std::size_t j = 0; j + (settings.penalises_constant ? 0 : 1) < state.move.size(); ++j) {
    const double value = state.coefficients[j] + (length * state.move[j]);
    total += settings.is_l1 ? std::abs(value) : value * value / 2;
  }
  return total;
}

}  // namespace

MarginFit run_newton(Job& job, NewtonModel& model, std::size_t columns,
                     std::span<const double> weights, const MarginSettings& settings) {
  std::vector<double> scores;
  NewtonState state;
  state.coefficients.resize(columns + 1);
  state.move.resize(columns + 1);
  for (auto* by_row : {&scores, &state.gradients, &state.curvatures, &state.shifts}) {
    job.checkpoint();  // touching fresh memory is slow
    by_row->resize(weights.size());
  }
  const double last_rounding = std::clamp(settings.tolerance, 1e-9, 1e-2);
  double rounding = settings.loss == MarginLoss::hinge ? 1 : 0;
  const auto objective_at = [&](double length) {
    job.checkpoint();
    return evaluate(settings.loss, rounding, weights, scores, length, state) +
           penalty_at(state, length, settings);
  };
  double objective = objective_at(0);
  MarginFit fit;
  while (!fit.converged && fit.steps < settings.max_steps) {
    ++fit.steps;
    job.checkpoint();
    model.propose(job, state);
    const double promised = penalty_at(state, 0, settings) - penalty_at(state, 1, settings) -
                            std::inner_product(state.gradients.begin(), state.gradients.end(),
                                               state.shifts.begin(), 0.0);
    require(std::isfinite(promised), "X has values too large for this model.");
    const double enough = std::max(
        {100 * settings.tolerance * settings.tolerance, 1e-14, 1e-3 * rounding * rounding});
    fit.converged = promised <= enough * objective;
    double length = promised > 0 ? 1 : 0;
    while (length > 0) {
      const double trial = objective_at(length);
      if (trial <= objective - (sufficient_decrease * length * promised)) {
        objective = trial;
        break;
      }
      // The minimum of the parabola through what is known, kept within bounds.
      const double fraction = promised * length / (2 * (trial - objective + (promised * length)));
      length = length < min_length ? 0 : length * (fraction > 0.1 ? std::min(fraction, 0.5) : 0.1);
    }
    for (std::size_t i = 0; i < scores.size(); ++i) scores[i] += length * state.shifts[i];
    for (std::size_t j = 0; j <= columns; ++j) state.coefficients[j] += length * state.move[j];
    if (rounding > last_rounding && (fit.converged || length == 0)) {
      rounding = std::max(rounding / sharpening, last_rounding);
      objective = objective_at(0);
      fit.converged = false;
    } else if (length == 0) {
      break;
    }
  }
  fit.coefficients = std::move(state.coefficients);
  return fit;
}

}  // namespace hornbeam
