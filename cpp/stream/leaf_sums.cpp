#include "stream/leaf_sums.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "kernels/logarithm.hpp"
#include "stream/archive.hpp"
#include "stream/weight_unit.hpp"

namespace hornbeam {
namespace {

constexpr double error_memory = 0.98;  // of the lead, in regression

std::size_t highest(const double* values, std::size_t size) {
  std::size_t best = 0;
  for (std::size_t k = 1; k < size; ++k) best = values[k] > values[best] ? k : best;
  return best;
}

void normalise(double* values, std::size_t size) {
  const double total = std::accumulate(values, values + size, 0.0);
  const double factor = total > 0 ? 1 / total : 0;
  for (std::size_t k = 0; k < size; ++k) values[k] *= factor;
}

}  // namespace

void LeafSums::exponentiate(double* out, std::size_t classes) {
  // With the best out of the way, which saves its exponential without a branch.
  const std::size_t place = highest(out, classes);
  const double best = std::exchange(out[place], out[0]);
  for (std::size_t k = 1; k < classes; ++k) out[k] = std::exp(out[k] - best);
  out[0] = out[place];
  out[place] = 1;
  normalise(out, classes);
}

void LeafSums::predict_constant(const Context& context, double* out) const {
  if (context.settings.classifies()) {
    for (std::size_t k = 0; k < totals_.size(); ++k) out[k] = totals_[k];
    return normalise(out, totals_.size());
  }
  const bool has_rows = !totals_.empty() && totals_[target_weight] > 0;
  out[0] = centre_ + (has_rows ? totals_[target_sum] / totals_[target_weight] : 0);
}

void LeafSums::judge_model(const Context& context, const Target& target, double* out) {
  const StreamSettings& settings = context.settings;
  const bool prefers = prefers_model(settings);
  if (has_model(settings) && settings.classifies()) {
    const auto is_right = [&](const double* scores) {
      return highest(scores, totals_.size()) == target.label() ? 1 : 0;
    };
    lead_ += target.weight * (is_right(out) - is_right(totals_.data()));
  } else if (has_model(settings)) {
    const double error = target.target - out[0];
    const double mean_error =
        target.target - centre_ - (totals_[target_sum] / totals_[target_weight]);
    lead_ = (error_memory * lead_) + (mean_error * mean_error) - (error * error);
  }
  if (!prefers) predict_constant(context, out);
}

StreamSplit LeafSums::best_split(const Context& context, std::span<const std::size_t> slots,
                                 bool needs_gain) {
  const StreamSettings& settings = context.settings;
  waited_ = 0;
  const double weight = weight_of(settings, sums_);
  const auto classes = std::ranges::count_if(sums_, [](double sum) { return sum > 0; });
  if (columns_.empty() || depth_ >= settings.max_depth || (settings.classifies() && classes < 2))
    return {};
  StreamSplit best;
  double runner_up = 0;
  std::vector<double> scratch(3 * sums_.size());
  for (const std::size_t i : slots) {
    const double before = best.gain;
    const bool is_categorical = context.is_categorical[columns_[i]] != 0;
    if (!is_categorical) histograms_[i].add_zeros(settings, sums_, scratch);
    const double gain =
        histograms_[i].propose(settings, columns_[i], is_categorical, sums_, rows_, scratch, best);
    runner_up = std::max(runner_up, std::min(gain, before));
  }
  // Regression compares the gains' ratio, whose range is 1 whatever the target's unit.
  const double range = settings.criterion == Criterion::entropy
                           ? natural_logarithm(static_cast<double>(classes)) / natural_logarithm(2)
                           : 1;
  const double bound = range * std::sqrt(-natural_logarithm(settings.delta) / (2 * weight));
  const double unit = settings.classifies() ? 1 : best.gain;
  const double rounding = 1e-10 * (settings.classifies() ? 1 : sums_[target_squares] / weight);
  // By rows, since a forest's Poisson weights make chance gains no smaller.
  if (needs_gain && best.gain <= bound * unit * std::sqrt(weight / static_cast<double>(rows_)))
    return {};
  const bool is_settled = best.gain - runner_up > bound * unit || bound < settings.tau;
  return best.gain > rounding && is_settled ? best : StreamSplit{};
}

LeafSums LeafSums::side_of(const StreamSettings& settings, const StreamSplit& split,
                           bool is_left) const {
  LeafSums leaf;
  leaf.depth_ = depth_ + 1;
  std::vector<double>& sums = leaf.totals_;
  sums.assign(split.left.begin(), split.left.begin() + std::ssize(totals_));
  for (std::size_t k = 0; !is_left && k < sums.size(); ++k) {
    sums[k] = sums_[k] - sums[k];
    if (settings.classifies()) sums[k] = std::max(sums[k], 0.0);
  }
  if (!settings.classifies()) {
    const double mean = sums[target_sum] / sums[target_weight];
    leaf.centre_ = centre_ + mean;
    sums[target_squares] = std::max(sums[target_squares] - (mean * sums[target_sum]), 0.0);
    sums[target_sum] = 0;
  }
  return leaf;
}

LeafSums LeafSums::at_rest() const {
  LeafSums leaf;
  leaf.depth_ = depth_;
  leaf.centre_ = centre_;
  leaf.totals_ = totals_;
  return leaf;
}

double LeafSums::scale_sums(const StreamSettings& settings, double factor) {
  if (totals_.empty()) return 1;
  // A leaf that has had rows keeps some weight to divide by.
  factor = std::max(factor, std::min(WeightUnit::min_weight / weight_of(settings, totals_), 1.0));
  for (double& sum : totals_) sum *= factor;
  for (double& sum : sums_) sum *= factor;
  for (ColumnHistogram& histogram : histograms_) histogram.scale_weights(factor);
  waited_ *= factor;
  if (settings.classifies()) lead_ *= factor;
  return factor;
}

double LeafSums::promise(const StreamSettings& settings) const {
  if (totals_.empty()) return 0;
  const double loss = settings.classifies()
                          ? weight_of(settings, totals_) - std::ranges::max(totals_)
                          : totals_[target_squares];
  return loss > 0 ? loss : 0;
}

void LeafSums::check_sums(const StreamSettings& settings, std::size_t classes,
                          bool is_active) const {
  require_intact(depth_ >= 0 && depth_ <= settings.max_depth && (is_active || rows_ == 0));
  require_intact(settings.classifies() ? totals_.size() <= classes
                                       : totals_.size() == target_statistics);
  require_intact(is_active
                     ? sums_.size() >= totals_.size() && sums_.size() <= room_for(totals_.size())
                     : sums_.empty());
  require_intact(rows_ == 0 || !sums_.empty());
  require_intact(histograms_.size() == columns_.size() && std::ssize(columns_) <= settings.columns);
  for (const std::int32_t column : columns_)
    require_intact(column >= 0 && column < settings.columns);
}

}  // namespace hornbeam
