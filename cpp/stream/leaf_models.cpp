#include "stream/leaf_models.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace hornbeam {
namespace {

constexpr double linear_rate = 0.05;
// Centred columns cannot follow a drift of the target's level, so the intercept takes longer steps.
// It returns to the leaf's mean within about so many rows, which leaves a lasting trend to a column
// that shows it. Neither applies if some columns are not centred.
constexpr double level_gain = 3;
constexpr double level_rows = 500;

void scale(MomentGroup& moments, double factor) {
  for (double& weight : moments.weights) weight *= factor;
  for (double& sum : moments.squares) sum *= factor;
}

}  // namespace

void BayesModel::widen(std::size_t columns, std::size_t classes, std::size_t room) {
  RangeGroup empty{};
  std::ranges::fill(empty.lows, std::numeric_limits<double>::infinity());
  std::ranges::fill(empty.highs, -std::numeric_limits<double>::infinity());
  const std::size_t groups = ranges_.size();
  ranges_.resize(groups_of(columns), empty);
  if (groups > 0 && groups < ranges_.size()) {
    std::vector<MomentGroup> wider(classes * ranges_.size());
    for (std::size_t i = 0; i < moments_.size(); ++i)
      wider[(i / groups * ranges_.size()) + (i % groups)] = moments_[i];
    moments_ = std::move(wider);
  }
  moments_.reserve(room * ranges_.size());
  moments_.resize(classes * ranges_.size());
}

void BayesModel::scale_weights(double factor) {
  for (MomentGroup& moments : moments_) scale(moments, factor);
}

void LinearModel::scale_weights(double factor) {
  for (LinearGroup& group : groups_) scale(group.moments, factor);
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

double LinearModel::learn(const Context& context, const Example& example, const LeafSummary& leaf) {
  const auto& [usual_weight, rows, mean_target, incomplete] = leaf;
  const double intercept_gain = incomplete.empty() ? level_gain : 1;
  const WatchedRow row = context.whole_row(example.values);
  const LinearSums sums = context.kernels.sum_linear(row, groups_.data());
  const double predicted = intercept_ + sums.product;
  // The step is scaled by the usual squared length of a row, or by this one's if that is more.
  // However heavy the row, the step removes no more than its error.
  const double length = std::max(sums.squares, static_cast<double>(row.size));
  const double step = (example.target - predicted) *
                      std::min(linear_rate * example.weight / (usual_weight * (1 + length)),
                               1 / (intercept_gain + length));
  const double mean_rate = example.weight / ((rows * usual_weight) + example.weight);
  WatchedRow centred = row;
  double target = example.target;
  if (!incomplete.empty()) {
    // Blanks divide the row in two.
    thread_local std::vector<double> room;
    const std::size_t size = groups_.size() * group_columns;
    room.assign(row.blanks, row.blanks + size);
    room.resize(2 * size, std::numeric_limits<double>::quiet_NaN());
    for (const std::int32_t j : incomplete) std::swap(room[j], room[size + j]);
    centred.blanks = room.data();
    const WatchedRow rest{row.values, &room[size], nullptr, row.size};
    target -= context.kernels.sum_linear(rest, groups_.data()).product;
    context.kernels.step_linear(rest, example.weight, step, 0, groups_.data());
  }
  intercept_ += (intercept_gain * step) + (mean_rate * (target - intercept_));
  if (incomplete.empty()) {
    const double pull = (mean_target - intercept_) *
                        (example.weight / (example.weight + (level_rows * usual_weight)));
    // The steps must prevail over a mean that an outlier has spoiled.
    const double limit = std::abs(intercept_gain * step) / 2;
    intercept_ += std::max(std::min(pull, limit), -limit);
  }
  context.kernels.step_linear(centred, example.weight, step, mean_rate, groups_.data());
  return predicted;
}

}  // namespace hornbeam
