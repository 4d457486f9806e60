#include "linear/newton.hpp"

#include <array>
#include <functional>
#include <numeric>
#include <utility>

namespace hornbeam {
namespace {

constexpr double min_length = 1e-20;

// Rescaling goes this many times as far as Newton's method would, if that is at least so far.
constexpr double stretch = 1.5;
constexpr double min_rescaling = 0.02;

constexpr double sharpening = 4;
constexpr double sufficient_decrease = 0.01;

// A row whose score is minus its margin has class 0 for the kernel, which keeps a small error
// exact.
double evaluate_logistic(std::span<const double> weights, const std::vector<double>& scores,
                         double length, NewtonState& state) {
  constexpr std::size_t chunk = 256;
  alignas(64) std::array<double, chunk> zeros{};
  alignas(64) std::array<double, chunk> ones;
  alignas(64) std::array<double, chunk> errors{};
  alignas(64) std::array<double, chunk> losses;
  ones.fill(1);
  double total = 0;
  for (std::size_t first = 0; first < weights.size(); first += chunk) {
    const std::size_t count = std::min(chunk, weights.size() - first);
    for (std::size_t i = first; i < first + count; ++i)
      errors[i - first] =
          std::copysign(1.0, -weights[i]) * (scores[i] + (length * state.shifts[i]));
    kernels().doubles.differentiate(Output::logistic,
                                    {errors.data(), 1, static_cast<std::int32_t>(count), 1},
                                    zeros.data(), ones.data(), losses.data());
    for (std::size_t i = first; i < first + count; ++i) {
      const double error = errors[i - first];
      total += std::abs(weights[i]) * losses[i - first];
      state.gradients[i] = -weights[i] * error;
      state.curvatures[i] = std::abs(weights[i]) * error * std::max(1 - error, 1e-16);
    }
  }
  return total;
}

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
  return evaluate_logistic(weights, scores, length, state);
}

double penalty_at(const NewtonState& state, double length, const MarginSettings& settings) {
  const auto sum_of = [&](auto term) {
    return std::transform_reduce(
        state.coefficients.begin(),
        state.coefficients.end() - (settings.penalises_constant ? 0 : 1), state.move.begin(), 0.0,
        std::plus{}, [&](double from, double move) { return term(from + (length * move)); });
  };
  return settings.is_l1 ? sum_of([](double value) { return std::abs(value); })
                        : sum_of([](double value) { return value * value / 2; });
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
  const auto advance = [&](double length) {
    for (std::size_t i = 0; i < scores.size(); ++i) scores[i] += length * state.shifts[i];
    for (std::size_t j = 0; j <= columns; ++j) state.coefficients[j] += length * state.move[j];
  };
  // The log loss flattens ahead of each step, which therefore falls short. Scaling up the whole
  // model makes up for much of that, and reads no row.
  const auto rescale = [&] {
    state.move = state.coefficients;
    state.shifts = scores;
    const double penalty = penalty_at(state, 0, settings);
    double gradient = settings.is_l1 ? penalty : 2 * penalty;
    double curvature = settings.is_l1 ? 0 : 2 * penalty;
    for (std::size_t i = 0; i < scores.size(); ++i) {
      gradient += state.gradients[i] * scores[i];
      curvature += state.curvatures[i] * scores[i] * scores[i];
    }
    const bool is_worth_it = curvature > 0 && -gradient > min_rescaling * curvature;
    if (!is_worth_it) return;
    const double length = std::min(-stretch * gradient / curvature, 2.0);
    const double trial = objective_at(length);
    if (trial < objective) advance(length);
    objective = trial < objective ? trial : objective_at(0);
  };
  MarginFit fit;
  while (!fit.converged && fit.steps < settings.max_steps) {
    ++fit.steps;
    job.checkpoint();
    model.propose(job, state);
    const double promised = penalty_at(state, 0, settings) - penalty_at(state, 1, settings) -
                            std::transform_reduce(state.gradients.begin(), state.gradients.end(),
                                                  state.shifts.begin(), 0.0);
    require(std::isfinite(promised), "X has values too large for this model.");
    const double enough = std::max(
        {100 * settings.tolerance * settings.tolerance, 1e-14, 1e-3 * rounding * rounding});
    fit.converged = promised <= enough * objective;
    double length = promised > 0 ? 1 : 0;
    while (length > 0) {
      const double trial = objective_at(length);
      // The last step may gain less than the objective's rounding, and still adds digits.
      const double needed =
          fit.converged ? -1e-14 * objective : sufficient_decrease * length * promised;
      if (trial <= objective - needed) {
        objective = trial;
        break;
      }
      // The minimum of the parabola through what is known, kept within bounds.
      const double fraction = promised * length / (2 * (trial - objective + (promised * length)));
      length = length < min_length ? 0 : length * (fraction > 0.1 ? std::min(fraction, 0.5) : 0.1);
    }
    advance(length);
    if (settings.loss == MarginLoss::logistic && !fit.converged) rescale();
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
