#include "boosting/split.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "boosting/histogram.hpp"
#include "kernels/kernels.hpp"
#include "kernels/padded.hpp"

namespace hornbeam::boosting {
namespace {

constexpr std::int32_t max_size = max_value_bins + 1;

// A category with less than this many mean rows' hessian stays with the rest. As much is added to
// the others' when they are ordered.
constexpr double min_category_support = 10;

// Rounding gives a row a variance of up to 1/4, and the best of many splits some 30 times that.
constexpr double rounding_gain = 8;

// Finite, and small enough for products to stay so.
float in_units(double value, int exponent) {
  constexpr double limit = 1e18;
  return static_cast<float>(std::clamp(std::ldexp(value, exponent), -limit, limit));
}

}  // namespace

double newton_step(GradientPair sums, const Settings& settings, ValueBounds bounds) {
  const double l1 = settings.l1_regularization;
  const double gradient = sums.gradient - std::clamp(sums.gradient, -l1, l1);
  const double hessian = sums.hessian + settings.l2_regularization;
  return std::clamp(hessian > 0 ? -gradient / hessian : 0, bounds.low, bounds.high);
}

// A feature's bins in the order that splits may divide them, and the *rest*. Categories are put in
// order of their mean gradient, where one threshold is the best split (Fisher 1958). The rest are
// missing values, which may join either side, or rare categories. Those would fit noise if they
// could choose, so they join the side that has more categories.
class SplitFinder::Ordering {
 public:
  Ordering(const SplitFinder& finder, const Feature& feature, const std::int32_t* part)
      : scoring_(finder.scoring_), cumulative_(part), size_(feature.size), bins_(feature.bins) {
    rest = scoring_.total - up_to(bins_ - 1);
    if (feature.is_unordered) sort_categories();
    if (!finder.settings_.monotonic_cst.empty())
      direction_ = finder.settings_.monotonic_cst[feature.column];
  }

  float score(bool is_rest_left) {
    return kernels().boosting.score_splits(
        cumulative_, size_, scoring_, is_rest_left ? rest : BinSums{}, direction_, scores.data());
  }

  [[nodiscard]] BinSums up_to(std::int32_t place) const {
    return sums_up_to(cumulative_, size_, place);
  }
  [[nodiscard]] std::int32_t bins() const { return bins_; }
  [[nodiscard]] std::int32_t category_at(std::int32_t place) const {
    return static_cast<std::int32_t>(keys_[place] & 0xFF);
  }

  BinSums rest{};
  alignas(64) std::array<float, max_size> scores;

 private:
  void sort_categories() {
    const auto support =
        static_cast<float>(min_category_support * scoring_.total.hessian / scoring_.total.count);
    std::array<BinSums, max_size> sums;
    std::array<std::int32_t, max_size> keys{};
    std::int32_t count = 0;
    for (std::int32_t bin = 0; bin <= bins_; ++bin) {
      sums[bin] = up_to(bin) - up_to(bin - 1);
      const auto hessian = static_cast<float>(sums[bin].hessian);
      const auto bits =
          std::bit_cast<std::int32_t>(static_cast<float>(sums[bin].gradient) / (hessian + support));
      // Orders as the mean does, to 15 bits, and then as the bin.
      keys[count] = ((bits < 0 ? bits ^ 0x7FFFFFFF : bits) & ~0xFF) | bin;
      count += hessian >= support && sums[bin].count > 0 ? 1 : 0;
    }
    std::array<std::int32_t, max_size> places;
    kernels().rows.count_places(keys.data(), count, places.data());
    for (std::int32_t i = 0; i < count; ++i) keys_[places[i]] = keys[i];
    bins_ = count;
    size_ = static_cast<std::int32_t>(round_up(std::max(count, 1), histogram_step));
    rest = scoring_.total;
    for (std::int32_t place = 0; place < count; ++place) rest = rest - sums[category_at(place)];
    BinSums left{};
    for (std::int32_t place = 0; place < size_; ++place) {
      if (place < count) left = left + sums[category_at(place)];
      if (place == count / 2) left = left + rest;
      sorted_[place] = left.gradient;
      sorted_[size_ + place] = left.hessian;
      sorted_[(2 * size_) + place] = left.count;
    }
    cumulative_ = sorted_.data();
  }

  const SplitScoring& scoring_;
  const std::int32_t* cumulative_;
  std::int32_t size_;
  std::int32_t bins_;
  float direction_ = 0;
  std::array<std::int32_t, max_size> keys_;
  alignas(64) std::array<std::int32_t, 3 * max_size> sorted_;
};

SplitFinder::SplitFinder(const Settings& settings, BinSums total, Scale scale, ValueBounds bounds)
    : settings_(settings) {
  const double min_hessian = std::ceil(std::ldexp(settings.min_hessian, scale.hessian));
  scoring_ = {
      .total = total,
      .min_count = settings.min_samples_leaf,
      .min_hessian =
          static_cast<std::int32_t>(std::clamp<double>(min_hessian, 1, Settings::unlimited)),
      .l2 = in_units(settings.l2_regularization, scale.hessian),
      .is_constrained = settings.l1_regularization > 0 || std::isfinite(settings.max_delta_step) ||
                        !settings.monotonic_cst.empty(),
      .l1 = in_units(settings.l1_regularization, scale.gradient),
      .lowest_value = in_units(bounds.low, scale.gradient - scale.hessian),
      .highest_value = in_units(bounds.high, scale.gradient - scale.hessian),
  };
}

Candidate SplitFinder::search(const Feature& feature, std::int32_t index,
                              const std::int32_t* part) const {
  Ordering ordering(*this, feature, part);
  Candidate best{ordering.score(false), index, false};
  if (ordering.rest.count > 0 && !feature.is_unordered)
    best.offer({ordering.score(true), index, true});
  // Another order might suit a descendant.
  if (feature.is_unordered) best.score = std::max(best.score, 0.0F);
  return best;
}

Split SplitFinder::resolve(const Feature& feature, const Candidate& candidate,
                           const std::int32_t* part) const {
  Ordering ordering(*this, feature, part);
  const float score = ordering.score(candidate.is_rest_left);
  const auto last = static_cast<std::int32_t>(std::ranges::find(ordering.scores, score) -
                                              ordering.scores.begin());
  Split split;
  split.feature = candidate.feature;
  split.last_left_bin = last;
  split.left = ordering.up_to(last) + (candidate.is_rest_left ? ordering.rest : BinSums{});
  // Where there was no rest, it goes with the most rows.
  bool is_rest_left = feature.is_unordered ? last >= ordering.bins() / 2 : candidate.is_rest_left;
  if (ordering.rest.count == 0)
    is_rest_left = split.left.count > scoring_.total.count - split.left.count;
  std::fill_n(split.goes_left.begin(), feature.bins + 1, is_rest_left ? 1 : 0);
  if (feature.is_unordered) {
    for (std::int32_t place = 0; place < ordering.bins(); ++place)
      split.goes_left[ordering.category_at(place)] = place <= last ? 1 : 0;
  } else {
    for (std::int32_t bin = 0; bin < feature.bins; ++bin)
      split.goes_left[bin] = bin <= last ? 1 : 0;
  }
  return split;
}

double SplitFinder::gain_of(float score) const {
  const double gradient = scoring_.total.gradient;
  const double l1 = scoring_.l1;
  const double hessian = static_cast<double>(scoring_.total.hessian) + scoring_.l2;
  if (score <= 0 || hessian <= 0) return 0;
  double value = -gradient / hessian;
  double gain = 0;
  double noise = 0;
  if (scoring_.is_constrained) {
    value = std::clamp<double>((std::clamp(gradient, -l1, l1) - gradient) / hessian,
                               scoring_.lowest_value, scoring_.highest_value);
    gain = score + (2 * ((gradient * value) + (l1 * std::abs(value)))) + (hessian * value * value);
    noise = score * 0x1p-21;
  } else {
    gain = (score + (gradient * value * scoring_.l2)) / (hessian + scoring_.l2);
  }
  noise += rounding_gain * scoring_.total.count / hessian * (1 + (value * value));
  return gain > noise ? gain : 0;
}

}  // namespace hornbeam::boosting
