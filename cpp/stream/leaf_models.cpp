#include "stream/leaf_models.hpp"

#include <algorithm>
#include <limits>

namespace hornbeam {
namespace {

constexpr double linear_rate = 0.05;

}  // namespace

void BayesModel::widen(std::size_t columns, std::size_t classes) {
  RangeGroup empty{};
  std::ranges::fill(empty.lows, std::numeric_limits<double>::infinity());
  std::ranges::fill(empty.highs, -std::numeric_limits<double>::infinity());
  ranges_.resize(groups_of(columns), empty);
  moments_.reserve(classes * ranges_.size());
  moments_.resize(classes * ranges_.size());
}

void LinearModel::start(std::size_t columns, double intercept) {
  if (!groups_.empty()) return;
  intercept_ = intercept;
  groups_.resize(groups_of(columns));
}

double LinearModel::predict(const Context& context, const double* values) const {
  const WatchedRow row = context.whole_row(values);
  return intercept_ + context.kernels.sum_linear(row, groups_.data()).product;
}

double LinearModel::learn(const Context& context, const Example& example, double usual_weight) {
  const WatchedRow row = context.whole_row(example.values);
  const LinearSums sums = context.kernels.sum_linear(row, groups_.data());
  const double predicted = intercept_ + sums.product;
  // The step is scaled by the usual squared length of a row, or by this one's if that is more.
  const double length = 1 + std::max(sums.squares, static_cast<double>(row.size));
  const double step = std::min(1.0, linear_rate * example.weight / usual_weight) *
                      (example.target - predicted) / length;
  intercept_ += step;
  context.kernels.step_linear(row, example.weight, step, groups_.data());
  return predicted;
}

}  // namespace hornbeam
