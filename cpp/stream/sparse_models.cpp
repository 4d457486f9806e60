#include "stream/sparse_models.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/rounding.hpp"

namespace hornbeam {
namespace {

// A class's mean and variance in a column start from those of all classes, worth this many rows.
constexpr double common_prior_rows = 10;
constexpr double rare_prior_rows = 100;
// In a column that is mostly 0, the classes share one variance. A class with more counts also has
// more varied ones, so its own variance would make the usual count of 1 speak against it.
constexpr double rare_fraction = 0.5;
constexpr double degrees_of_freedom = 7;
constexpr double max_square = 1e20;  // of a standard score, so that its powers are finite

constexpr double max_score = 5;
// A standard score counts half once a rare column has had this many values.
constexpr double half_score_rows = 100;
// A step removes all of a row's error if its columns' gains add up to far more than this.
constexpr double damping = 8;
// A gain starts at 1. After about this many values it falls as one over their square root.
constexpr double full_gain_rows = 50;
// The sizes in a column without zeros repeat the intercept, and a counter would take over part of
// that. So their gain falls to 0 once a column is absent from under this fraction of the rows.
constexpr double full_gain_absence = 0.25;
// The standard scores of such a column, which learn from every row, keep this much of their gain.
constexpr double min_standard_gain = 0.25;

// A column that has had one value keeps it while the others differ only by rounding.
double without_noise(double value, const Moments& moments) {
  const bool is_noise = moments.squares == 0 && value != moments.mean && moments.weight > 0 &&
                        equal_but_for_rounding(value, moments.mean);
  return is_noise ? moments.mean : value;
}

void scale(Moments& moments, double factor) {
  moments.weight *= factor;
  moments.squares *= factor;
}

// 0 if the values have not varied.
double variance_of(const Moments& moments) {
  const double variance = moments.squares > 0 ? moments.squares / moments.weight : 0;
  return std::isnormal(variance) ? variance : 0;
}

// What a value gives the linear model.
struct Scores {
  double size = 0;      // in units of the root mean square
  double standard = 0;  // in standard deviations from the mean
  double spread = 0;    // the standard deviation, in units of the root mean square
  double size_gain = 1;

  [[nodiscard]] double size_step() const { return size_gain * size; }
  [[nodiscard]] double standard_step() const {
    return (min_standard_gain + ((1 - min_standard_gain) * size_gain)) * standard;
  }
  [[nodiscard]] double squares() const {
    return (size_step() * size) + (standard_step() * standard);
  }
};

// `total` is the weight of all rows, with a value in the column or without.
Scores scores_of(double value, const Moments& moments, double total) {
  if (std::isnan(value)) return {};
  const auto clip = [](double score) { return std::clamp(score, -max_score, max_score); };
  const double variance = variance_of(moments);
  if (variance == 0)
    return {moments.mean == 0 ? std::copysign(1.0, value) : clip(value / std::abs(moments.mean))};
  const double absence = total > moments.weight ? 1 - (moments.weight / total) : 0;
  const double trust = moments.weight / (moments.weight + (absence * half_score_rows));
  const double root_mean_square = std::sqrt((moments.mean * moments.mean) + variance);
  const double deviation = std::sqrt(variance);
  return {clip(value / root_mean_square), clip((value - moments.mean) / deviation) * trust,
          deviation / root_mean_square, std::min(absence / full_gain_absence, 1.0)};
}

// The density of a value in a class, up to a factor that all classes share. The deviation is from
// `mean`, which like `precision` is that of all classes.
double density(double deviation, const Moments& in_class, double mean, double precision,
               bool is_rare) {
  const double prior_rows = is_rare ? rare_prior_rows : common_prior_rows;
  const double weight = in_class.weight + prior_rows;
  const double relative_precision =
      is_rare ? 1 : weight / ((in_class.squares * precision) + prior_rows);
  deviation -= (in_class.mean - mean) * (in_class.weight / weight);
  const double square = deviation * deviation * precision * relative_precision;
  const double base = 1 + ((square < max_square ? square : max_square) * (1 / degrees_of_freedom));
  static_assert((degrees_of_freedom + 1) / 2 == 4);
  return std::sqrt(relative_precision) / ((base * base) * (base * base));
}

double gain_after(double weight) { return std::sqrt(full_gain_rows / (full_gain_rows + weight)); }

}  // namespace

void SparseBayes::add_column() {
  pooled_.emplace_back();
  by_class_.resize(by_class_.size() + occurrences_.size());
}

void SparseBayes::widen(std::size_t classes) {
  const std::size_t before = occurrences_.size();
  std::vector<Moments> wider(pooled_.size() * classes);
  for (std::size_t slot = 0; slot < pooled_.size(); ++slot)
    std::copy_n(by_class_.data() + (slot * before), before, &wider[slot * classes]);
  by_class_ = std::move(wider);
  occurrences_.resize(classes);
}

void SparseBayes::scale_weights(double factor) {
  for (Moments& moments : pooled_) scale(moments, factor);
  for (Moments& moments : by_class_) scale(moments, factor);
  for (double& weight : occurrences_) weight *= factor;
}

std::vector<std::size_t> SparseBayes::inherit(const SparseBayes& parent,
                                              std::span<const double> before,
                                              std::span<const double> after) {
  const std::size_t classes = parent.occurrences_.size();
  std::vector<double> factors(classes);
  for (std::size_t k = 0; k < before.size(); ++k)
    factors[k] = before[k] > 0 ? after[k] / before[k] : 0;
  occurrences_ = parent.occurrences_;
  for (std::size_t k = 0; k < classes; ++k) occurrences_[k] *= factors[k];

  std::vector<std::size_t> kept;
  std::vector<Moments> column(classes);
  for (std::size_t slot = 0; slot < parent.pooled_.size(); ++slot) {
    Moments pooled;
    for (std::size_t k = 0; k < classes; ++k) {
      Moments& in_class = column[k] = parent.by_class_[(slot * classes) + k];
      scale(in_class, factors[k]);
      if (in_class.weight > 0) pooled.add(in_class.mean, in_class.weight);
      pooled.squares += in_class.squares;
    }
    if (pooled.weight < 1) continue;
    kept.push_back(slot);
    pooled_.push_back(pooled);
    by_class_.insert(by_class_.end(), column.begin(), column.end());
  }
  return kept;
}

void SparseBayes::learn(std::span<const SlotValue> values, const Target& target) {
  for (const auto [slot, given] : values) {
    if (std::isnan(given)) continue;
    const double value = without_noise(given, pooled_[slot]);
    pooled_[slot].add(value, target.weight);
    by_class_[(slot * occurrences_.size()) + target.label()].add(value, target.weight);
    occurrences_[target.label()] += target.weight;
  }
}

void SparseBayes::predict(std::span<const SlotValue> values, std::span<const double> weights,
                          double* out) const {
  // Every rate is raised by the same amount: one row of a class, if the classes are equally large.
  const auto classes = std::ranges::count_if(weights, [](double weight) { return weight > 0; });
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  const double floor = static_cast<double>(classes) / total;
  // Factors gather in products, which saves most of the logarithms.
  thread_local std::vector<double> room;
  const std::size_t size = weights.size();
  room.resize(2 * size);
  double* __restrict const products = room.data();
  double* __restrict const inverses = products + size;
  for (std::size_t k = 0; k < size; ++k) {
    products[k] = weights[k] > 0 ? weights[k] : 1;
    inverses[k] = 1 / products[k];
    out[k] = -occurrences_[k] * inverses[k];
  }
  for (const auto [slot, value] : values) {
    if (std::isnan(value)) continue;
    const Moments* const by_class = &by_class_[slot * occurrences_.size()];
    if (const double variance = variance_of(pooled_[slot]); variance > 0) {
      const double mean = pooled_[slot].mean;
      const bool is_rare = pooled_[slot].weight < rare_fraction * total;
      for (std::size_t k = 0; k < size; ++k)
        products[k] *= density(value - mean, by_class[k], mean, 1 / variance, is_rare);
    }
    for (std::size_t k = 0; k < size; ++k) {
      products[k] *= (by_class[k].weight * inverses[k]) + floor;
      if (products[k] < 1e-100 || products[k] > 1e100)
        out[k] += std::log(std::exchange(products[k], 1));
    }
  }
  for (std::size_t k = 0; k < size; ++k) {
    out[k] = weights[k] > 0 ? std::fmax(out[k] + std::log(products[k]), -1e300)
                            : -std::numeric_limits<double>::infinity();
  }
}

void SparseLinear::scale_weights(double factor) {
  for (Term& term : terms_) scale(term.moments, factor);
  weight_ *= factor;
}

double SparseLinear::predict(std::span<const SlotValue> values) const {
  double total = intercept_;
  for (const auto [slot, value] : values) {
    const Term& term = terms_[slot];
    const Scores scores = scores_of(value, term.moments, weight_);
    total += (term.by_size * scores.size) + (term.by_standard_score * scores.standard);
  }
  return total;
}

void SparseLinear::learn(std::span<const SlotValue> values, const Target& target) {
  double length = gain_after(weight_);
  for (const auto [slot, value] : values) {
    const Moments& moments = terms_[slot].moments;
    length += gain_after(moments.weight) * scores_of(value, moments, weight_).squares();
  }
  const double step = (target.target - predict(values)) / (length + (damping / target.weight));
  intercept_ += step * gain_after(weight_);
  const double total = weight_ + target.weight;
  for (const auto [slot, value] : values) {
    if (std::isnan(value)) continue;
    Term& term = terms_[slot];
    const Scores scores = scores_of(value, term.moments, weight_);
    const double move = step * gain_after(term.moments.weight);
    term.by_size += move * scores.size_step();
    term.by_standard_score += move * scores.standard_step();
    // Makes up for the move of the column's mean. Otherwise a column that keeps rising has much the
    // same scores in every row, and nothing tells their coefficients from the intercept.
    intercept_ += (term.by_standard_score + (term.by_size * scores.spread)) * scores.standard *
                  target.weight / total;
    term.moments.add(without_noise(value, term.moments), target.weight);
  }
  weight_ = total;
}

}  // namespace hornbeam
