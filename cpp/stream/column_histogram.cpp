#include "stream/column_histogram.hpp"

#include <cstring>
#include <functional>
#include <limits>
#include <numbers>
#include <numeric>
#include <utility>

#include "data/training_set.hpp"
#include "stream/archive.hpp"
#include "tree/model/impurity.hpp"

namespace hornbeam {
namespace {

constexpr double rounding_fraction = 1e-9;

// The impurity times the weight.
double cost_of(const StreamSettings& settings, std::span<const double> sums, double weight) {
  if (!settings.classifies())
    return sums[target_squares] - (sums[target_sum] * (sums[target_sum] / weight));
  if (settings.criterion != Criterion::entropy)
    return weight * class_impurity(settings.criterion, sums, weight);
  return weighted_entropy(sums, weight) / std::numbers::ln2;
}

// Scores the splits of a leaf's rows into a left side and the rest.
class SplitScorer {
 public:
  SplitScorer(const StreamSettings& settings, std::span<const double> totals,
              std::span<double> scratch)
      : settings_(settings),
        totals_(totals),
        right_(scratch),
        weight_(weight_of(settings, totals)),
        cost_(cost_of(settings, totals, weight_)) {}

  [[nodiscard]] double weight() const { return weight_; }
  [[nodiscard]] double impurity() const { return cost_ / weight_; }

  [[nodiscard]] double gain(std::span<const double> left) const {
    const double left_weight = weight_of(settings_, left);
    if (!(std::min(left_weight, weight_ - left_weight) > min_branch_fraction * weight_)) return 0;
    for (std::size_t k = 0; k < left.size(); ++k) right_[k] = totals_[k] - left[k];
    if (settings_.classifies()) {
      for (double& rest : right_) rest = std::max(rest, 0.0);
    }
    return (cost_ - cost_of(settings_, left, left_weight) -
            cost_of(settings_, right_, weight_ - left_weight)) /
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

// By their mean target, or by their fraction of the heaviest class.
std::vector<std::size_t> order_categories(const StreamSettings& settings,
                                          std::span<const double> totals, const double* sums,
                                          std::size_t bins) {
  const std::size_t statistic = settings.classifies()
                                    ? std::ranges::max_element(totals) - totals.begin()
                                    : std::ptrdiff_t{target_sum};
  std::vector<double> means(bins);
  for (std::size_t bin = 0; bin < bins; ++bin, sums += totals.size()) {
    const double mean = sums[statistic] / weight_of(settings, {sums, totals.size()});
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

void ColumnHistogram::reserve(std::size_t statistics) {
  sums_.reserve((std::max(bins(), max_intervals) + 2) * statistics);
  lows_.reserve(max_intervals + 1);
  highs_.reserve(max_intervals + 1);
}

// In place, from the last bin to the first.
void ColumnHistogram::widen(std::size_t old_statistics, std::size_t statistics) {
  sums_.resize((bins() + 1) * statistics);
  for (std::size_t bin = bins() + 1; bin-- > 0;) {
    double* const to = &sums_[bin * statistics];
    std::memmove(to, &sums_[bin * old_statistics], old_statistics * sizeof(double));
    std::fill(to + old_statistics, to + statistics, 0);
  }
}

double* ColumnHistogram::open(const StreamSettings& settings, std::size_t bin, double value,
                              bool is_categorical, std::size_t statistics) {
  if (is_categorical && bins() >= max_categories) return sums_.data();
  const auto sums_at = [&](std::size_t index) {
    return sums_.begin() + ((index + 1) * statistics);
  };
  lows_.insert(lows_.begin() + bin, value);
  highs_.insert(highs_.begin() + bin, value);
  sums_.insert(sums_at(bin), statistics, 0);
  if (is_categorical || bins() <= max_intervals) return &*sums_at(bin);

  std::size_t lightest = 0;
  double least_weight = std::numeric_limits<double>::infinity();
  double before = weight_of(settings, {sums_at(0), statistics});
  for (std::size_t index = 1; index < bins(); ++index) {
    const double weight = weight_of(settings, {sums_at(index), statistics});
    lightest = before + weight < least_weight ? index - 1 : lightest;
    least_weight = std::min(least_weight, std::exchange(before, weight) + weight);
  }
  add_to({sums_at(lightest), statistics}, &*sums_at(lightest + 1));
  sums_.erase(sums_at(lightest + 1), sums_at(lightest + 2));
  lows_.erase(lows_.begin() + lightest + 1);
  highs_.erase(highs_.begin() + lightest);
  return &*sums_at(bin > lightest ? bin - 1 : bin);
}

void ColumnHistogram::add_zeros(const StreamSettings& settings, std::span<const double> totals,
                                std::span<double> scratch) {
  const std::size_t statistics = totals.size();
  for (std::size_t k = 0; k < statistics; ++k) {
    double counted = 0;
    for (std::size_t i = k; i < sums_.size(); i += statistics) counted += sums_[i];
    scratch[k] = settings.classifies() ? std::max(totals[k] - counted, 0.0) : totals[k] - counted;
  }
  if (weight_of(settings, scratch.first(statistics)) >
      rounding_fraction * weight_of(settings, totals))
    add_to({sums_for(settings, 0, false, statistics), statistics}, scratch.data());
}

double ColumnHistogram::propose(const StreamSettings& settings, std::int32_t column,
                                bool is_categorical, std::span<const double> totals,
                                std::int64_t rows, std::span<double> scratch,
                                StreamSplit& best) const {
  const std::size_t statistics = totals.size();
  const bool has_missing = weight_of(settings, {sums_.data(), statistics}) > 0;
  if (bins() + (has_missing ? 1 : 0) < 2) return 0;
  std::ranges::fill(scratch, 0);
  const std::span left(scratch.data(), statistics);
  const std::span with_missing(scratch.data() + statistics, statistics);
  const SplitScorer scorer(settings, totals, scratch.last(statistics));
  add_to(with_missing, sums_.data());

  std::vector<std::size_t> order;
  double penalty = 0;
  if (is_categorical) {
    order = order_categories(settings, totals, &sums_[statistics], bins());
    const double least = settings.criterion == Criterion::entropy ? 0.72 : 0;
    penalty = category_penalty(bins(), scorer.impurity(), least, static_cast<double>(rows));
  }
  double column_best = 0;
  const auto offer = [&](std::span<const double> sums, std::size_t last, bool missing_left) {
    const double gain = scorer.gain(sums) - penalty;
    column_best = std::max(column_best, gain);
    if (!(gain > best.gain)) return;
    best.gain = gain;
    best.left.assign(sums.begin(), sums.end());
    best.test = {column, static_cast<double>(last), missing_left, {}};
  };
  for (std::size_t place = 0; place + (has_missing ? 0 : 1) < bins(); ++place) {
    const double* bin_sums = &sums_[((is_categorical ? order[place] : place) + 1) * statistics];
    add_to(left, bin_sums);
    offer(left, place, !has_missing && 2 * weight_of(settings, left) > scorer.weight());
    if (!has_missing || place + 1 == bins()) continue;
    add_to(with_missing, bin_sums);
    offer(with_missing, place, true);
  }
  if (best.test.column != column) return column_best;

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
  return column_best;
}

void ColumnHistogram::check(std::size_t statistics) const {
  require_intact(lows_.size() == bins() && sums_.size() == (bins() + 1) * statistics);
}

}  // namespace hornbeam
