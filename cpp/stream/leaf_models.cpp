#include "stream/leaf_models.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace hornbeam {
namespace {

constexpr double linear_rate = 0.05;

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

double LinearModel::learn(const Context& context, const Example& example, double usual_weight,
                          double rows) {
  const WatchedRow row = context.whole_row(example.values);
  const LinearSums sums = context.kernels.sum_linear(row, groups_.data());
  const double predicted = intercept_ + sums.product;
  // The step is scaled by the usual squared length of a row, or by this one's if that is more.
  const double length = 1 + std::max(sums.squares, static_cast<double>(row.size));
  const double step = std::min(1.0, linear_rate * example.weight / usual_weight) *
                      (example.target - predicted) / length;
  const double mean_rate = example.weight / ((rows * usual_weight) + example.weight);
  intercept_ += step + (mean_rate * (example.target - intercept_));
  context.kernels.step_linear(row, example.weight, step, mean_rate, groups_.data());
  return predicted;
}

}  // namespace hornbeam
