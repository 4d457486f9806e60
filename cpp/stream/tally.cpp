#include "stream/tally.hpp"

#include <functional>
#include <limits>
#include <numbers>
#include <numeric>
#include <utility>

#include "data/training_set.hpp"
#include "kernels/logarithm.hpp"
#include "stream/archive.hpp"
#include "tree/model/impurity.hpp"

namespace hornbeam {
namespace {

constexpr double min_branch_share = 0.01;
constexpr double rounding_share = 1e-9;

// As in batch trees, each category past these is charged what it would gain by chance.
constexpr std::size_t free_categories = 4;

// The impurity times the weight.
double cost_of(const StreamSettings& settings, std::span<const double> sums, double weight) {
  if (!settings.classifies())
    return sums[target_squares] - (sums[target_sum] * (sums[target_sum] / weight));
  if (settings.criterion != Criterion::entropy)
    return weight * class_impurity(settings.criterion, sums, weight);
  double nats = times_logarithm(weight);  // which has a table for counts
  for (const double own : sums) nats -= times_logarithm(own);
  return nats / std::numbers::ln2;
}

// Scores the cuts of a leaf's rows into a left side and the rest.
class CutScorer {
 public:
  CutScorer(const StreamSettings& settings, std::span<const double> totals,
            std::span<double> scratch)
      : settings_(settings),
        totals_(totals),
        right_(scratch),
        weight_(weight_of(settings, totals)),
        cost_(cost_of(settings, totals, weight_)) {}

  [[nodiscard]] double weight() const { return weight_; }
  [[nodiscard]] double impurity() const { return cost_ / weight_; }

  [[nodiscard]] double gain(std::span<const double> left) const {
    const double own = weight_of(settings_, left);
    if (!(std::min(own, weight_ - own) > min_branch_share * weight_)) return 0;
    for (std::size_t k = 0; k < left.size(); ++k) right_[k] = totals_[k] - left[k];
    if (settings_.classifies()) {
      for (double& rest : right_) rest = std::max(rest, 0.0);
    }
    return (cost_ - cost_of(settings_, left, own) - cost_of(settings_, right_, weight_ - own)) /
           weight_;
  }

 private:
  const StreamSettings& settings_;
  std::span<const double> totals_;
  std::span<double> right_;
  double weight_;
  double cost_;
};

void add_to(std::span<double> sums, const double* more) {
  for (std::size_t k = 0; k < sums.size(); ++k) sums[k] += more[k];
}

// By their mean target, or by their share of the heaviest class.
std::vector<std::size_t> order_categories(const StreamSettings& settings,
                                          std::span<const double> totals, const double* sums,
                                          std::size_t bins) {
  const std::size_t channel = settings.classifies()
                                  ? std::ranges::max_element(totals) - totals.begin()
                                  : std::ptrdiff_t{target_sum};
  std::vector<double> means(bins);
  for (std::size_t bin = 0; bin < bins; ++bin, sums += totals.size()) {
    const double mean = sums[channel] / weight_of(settings, {sums, totals.size()});
    means[bin] = std::isnan(mean) ? 0 : mean;
  }
  std::vector<std::size_t> order(bins);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t bin) { return means[bin]; });
  return order;
}

}  // namespace

double weight_of(const StreamSettings& settings, std::span<const double> sums) {
  return settings.classifies() ? std::accumulate(sums.begin(), sums.end(), 0.0)
                               : sums[target_weight];
}

void Tally::widen(std::size_t old_channels, std::size_t channels) {
  std::vector<double> wider;
  wider.reserve((std::max(bins(), max_intervals) + 2) * channels);
  wider.resize((bins() + 1) * channels);
  for (std::size_t i = 0; i < sums_.size(); ++i)
    wider[(i / old_channels * channels) + (i % old_channels)] = sums_[i];
  sums_ = std::move(wider);
  lows_.reserve(max_intervals + 1);
  highs_.reserve(max_intervals + 1);
}

double* Tally::open(const StreamSettings& settings, std::size_t bin, double value,
                    bool is_categorical, std::size_t channels) {
  if (is_categorical && bins() >= max_categories) return sums_.data();
  const auto sums_at = [&](std::size_t own) { return sums_.begin() + ((own + 1) * channels); };
  lows_.insert(lows_.begin() + bin, value);
  highs_.insert(highs_.begin() + bin, value);
  sums_.insert(sums_at(bin), channels, 0);
  if (is_categorical || bins() <= max_intervals) return &*sums_at(bin);

  std::size_t lightest = 0;
  double least_weight = std::numeric_limits<double>::infinity();
  double before = weight_of(settings, {sums_at(0), channels});
  for (std::size_t own = 1; own < bins(); ++own) {
    const double weight = weight_of(settings, {sums_at(own), channels});
    lightest = before + weight < least_weight ? own - 1 : lightest;
    least_weight = std::min(least_weight, std::exchange(before, weight) + weight);
  }
  add_to({sums_at(lightest), channels}, &*sums_at(lightest + 1));
  sums_.erase(sums_at(lightest + 1), sums_at(lightest + 2));
  lows_.erase(lows_.begin() + lightest + 1);
  highs_.erase(highs_.begin() + lightest);
  return &*sums_at(bin > lightest ? bin - 1 : bin);
}

void Tally::add_zeros(const StreamSettings& settings, std::span<const double> totals,
                      std::span<double> scratch) {
  const std::size_t channels = totals.size();
  for (std::size_t k = 0; k < channels; ++k) {
    double tallied = 0;
    for (std::size_t i = k; i < sums_.size(); i += channels) tallied += sums_[i];
    scratch[k] = settings.classifies() ? std::max(totals[k] - tallied, 0.0) : totals[k] - tallied;
  }
  if (weight_of(settings, scratch.first(channels)) > rounding_share * weight_of(settings, totals))
    add_to({sums_for(settings, 0, false, channels), channels}, scratch.data());
}

double Tally::propose(const StreamSettings& settings, std::int32_t column, bool is_categorical,
                      std::span<const double> totals, std::int64_t rows, std::span<double> scratch,
                      Proposal& best) const {
  const std::size_t channels = totals.size();
  const bool has_gaps = weight_of(settings, {sums_.data(), channels}) > 0;
  if (bins() + (has_gaps ? 1 : 0) < 2) return 0;
  std::ranges::fill(scratch, 0);
  const std::span left(scratch.data(), channels);
  const std::span with_gaps(scratch.data() + channels, channels);
  const CutScorer scorer(settings, totals, scratch.last(channels));
  add_to(with_gaps, sums_.data());

  std::vector<std::size_t> order;
  double penalty = 0;
  if (is_categorical) {
    order = order_categories(settings, totals, &sums_[channels], bins());
    const double chance =
        std::max(scorer.impurity(), settings.criterion == Criterion::entropy ? 0.72 : 0);
    penalty = static_cast<double>(bins() - std::min(bins(), free_categories)) * chance /
              static_cast<double>(rows);
  }
  double own_best = 0;
  const auto offer = [&](std::span<const double> sums, std::size_t last, bool missing_left) {
    const double gain = scorer.gain(sums) - penalty;
    own_best = std::max(own_best, gain);
    if (!(gain > best.gain)) return;
    best.gain = gain;
    best.left.assign(sums.begin(), sums.end());
    best.test = {column, static_cast<double>(last), missing_left, {}};
  };
  for (std::size_t place = 0; place + (has_gaps ? 0 : 1) < bins(); ++place) {
    const double* own = &sums_[((is_categorical ? order[place] : place) + 1) * channels];
    add_to(left, own);
    offer(left, place, !has_gaps && 2 * weight_of(settings, left) > scorer.weight());
    if (!has_gaps || place + 1 == bins()) continue;
    add_to(with_gaps, own);
    offer(with_gaps, place, true);
  }
  if (best.test.column != column) return own_best;

  // Until here, the threshold has been the place of the last bin on the left.
  StreamTest& test = best.test;
  const auto last = static_cast<std::size_t>(std::exchange(test.threshold, 0));
  if (is_categorical) {
    for (std::size_t place = 0; place < bins(); ++place) {
      const double category =
          std::clamp<double>(highs_[order[place]], 0, TrainingSet::max_categories);
      if ((place <= last) != test.missing_left)
        test.categories.push_back(static_cast<std::int32_t>(category));
    }
    std::ranges::sort(test.categories);
  } else if (last + 1 == bins()) {
    test.threshold = std::numeric_limits<double>::infinity();
  } else {
    const double middle = std::midpoint(highs_[last], lows_[last + 1]);
    test.threshold = middle < lows_[last + 1] ? middle : highs_[last];
  }
  return own_best;
}

void Tally::check(std::size_t channels) const {
  require_intact(lows_.size() == bins() && sums_.size() == (bins() + 1) * channels);
}

}  // namespace hornbeam
