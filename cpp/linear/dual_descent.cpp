#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/require.hpp"
#include "kernels/padded.hpp"
#include "linear/margins.hpp"
#include "linear/rows.hpp"

namespace hornbeam {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// Stepping past each minimum saves a third of the passes or more, unless few are needed anyway.
constexpr double overshoot_growth = 0.03;
constexpr double max_overshoot = 1.65;

// The processor learns the branches of so few rows if their order is kept for some passes.
constexpr std::size_t max_learned_rows = 1000;
constexpr std::int32_t shuffle_period = 4;

// All that a visit reads, in one place, as visits come in random order.
struct RowState {
  double multiplier;
  double weight;             // times the row's sign
  double ridge;              // what a squared hinge adds to the curvature
  double inverse_curvature;  // negative until the row has been read
};

class DualDescent {
 public:
  DualDescent(const Features& features, std::span<const double> weights,
              const MarginSettings& settings)
      : features_(features),
        settings_(settings),
        coefficients_(1, features.columns()),
        reader_(features) {
    states_.reserve(weights.size());
    for (std::int32_t row = 0; row < features.rows(); ++row) {
      const bool is_squared = settings.loss == MarginLoss::squared_hinge && weights[row] != 0;
      states_.push_back({0, weights[row], is_squared ? 0.5 / std::abs(weights[row]) : 0, -1});
      if (weights[row] != 0) order_.push_back(row);
    }
  }

  MarginFit run(Job& job, Random random) {
    MarginFit fit;
    std::size_t active = order_.size();
    while (!fit.converged && fit.steps < settings_.max_steps) {
      if (active > max_learned_rows || fit.steps < 2 * shuffle_period ||
          fit.steps % shuffle_period == 0)
        shuffle({order_.data(), active}, random.branch(fit.steps));
      overshoot_ = std::min(1 + (overshoot_growth * fit.steps++), max_overshoot);
      const bool was_whole = active == order_.size();
      seen_ = {infinity, -infinity};
      active = pass(job, active);
      if (seen_.high - seen_.low > settings_.tolerance) {
        last_ = {seen_.low < 0 ? seen_.low : -infinity, seen_.high > 0 ? seen_.high : infinity};
        continue;
      }
      // The rows that were set aside get another look.
      fit.converged = was_whole && active == order_.size();
      active = order_.size();
      last_ = {-infinity, infinity};
    }
    fit.coefficients.assign(coefficients_.row(0), coefficients_.row(0) + features_.columns());
    fit.coefficients.push_back(intercept_);
    return fit;
  }

 private:
  struct GradientRange {
    double low;
    double high;
  };

  // Returns how many rows stay active, which it moves to the front.
  std::size_t pass(Job& job, std::size_t active) {
    std::size_t kept = 0;
    reader_.for_each_chunk(job, {order_.data(), active}, [&](RowList chunk, const auto& row_at) {
      for (const std::int32_t row : chunk) __builtin_prefetch(&states_[row]);
      const std::size_t first = chunk.data() - order_.data();
      for (std::size_t i = 0; i < chunk.size(); ++i) {
        if (visit(states_[chunk[i]], row_at(i))) std::swap(order_[kept++], order_[first + i]);
      }
    });
    return kept;
  }

  // Returns false if the row is at a bound, and pressed against it harder than any other was in
  // the last pass.
  template <class Row>
  bool visit(RowState& state, const Row& row) {
    const double product = row.dot(coefficients_.row(0));
    const bool is_squared = settings_.loss == MarginLoss::squared_hinge;
    const double sign = std::copysign(1.0, state.weight);
    const double bound = is_squared ? infinity : std::abs(state.weight);
    const double ridge = state.ridge;
    const double gradient =
        (sign * (product + (intercept_ * settings_.constant))) - 1 + (ridge * state.multiplier);
    const bool is_stuck = gradient > 0 ? state.multiplier == 0 : state.multiplier == bound;
    if (is_stuck && (gradient > last_.high || gradient < last_.low)) return false;
    seen_ = {std::min(seen_.low, is_stuck ? 0 : gradient),
             std::max(seen_.high, is_stuck ? 0 : gradient)};
    if (is_stuck) return true;
    if (state.inverse_curvature < 0) {
      const double curvature =
          row.squared_norm() + (settings_.constant * settings_.constant) + ridge;
      require(curvature < infinity, "X has values too large for a linear SVM.");
      state.inverse_curvature = 1 / std::max(curvature, 1e-300);
    }
    const double next = std::clamp(
        state.multiplier - (overshoot_ * gradient * state.inverse_curvature), 0.0, bound);
    const double factor = sign * (next - std::exchange(state.multiplier, next));
    row.add_to(coefficients_.row(0), factor);
    intercept_ += factor * settings_.constant;
    return true;
  }

  const Features& features_;
  MarginSettings settings_;
  Padded<double> coefficients_;
  double intercept_ = 0;
  double overshoot_ = 1;
  RowReader reader_;
  std::vector<RowState> states_;
  std::vector<std::int32_t> order_;
  GradientRange seen_{};
  GradientRange last_{-infinity, infinity};
};

}  // namespace

MarginFit descend_dual(Job& job, const Features& features, std::span<const double> weights,
                       const MarginSettings& settings, Random random) {
  require(std::ssize(weights) == features.rows(), "X and the weights differ in length.");
  return DualDescent(features, weights, settings).run(job, random);
}

}  // namespace hornbeam
