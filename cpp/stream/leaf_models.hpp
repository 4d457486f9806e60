// What an active Hoeffding leaf can predict by, besides its constant. Both read only numbers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/kernels.hpp"
#include "stream/example.hpp"

namespace hornbeam {

inline std::size_t groups_of(std::size_t columns) {
  return (columns + group_columns - 1) / group_columns;
}

// Naive Bayes on the columns that the leaf watches.
class BayesModel {
 public:
  [[nodiscard]] bool is_used() const { return !ranges_.empty(); }

  // `room` is for classes that may come.
  void widen(std::size_t columns, std::size_t classes, std::size_t room);
  void scale_weights(double factor);

  void learn(const Context& context, const WatchedRow& row, const Example& example) {
    context.kernels.add_moments(row, example.weight, &moments_[example.label() * ranges_.size()],
                                ranges_.data());
  }

  // Gives logarithms, less a constant.
  void predict(const Context& context, const WatchedRow& row, std::span<const double> weights,
               double* out) const {
    const auto classes = static_cast<std::int32_t>(weights.size());
    context.kernels.log_posteriors(
        row,
        {ranges_.data(), moments_.data(), weights.data(), classes, context.settings.extrapolates},
        out);
  }

  [[nodiscard]] std::size_t bytes() const {
    return (ranges_.size() * sizeof(RangeGroup)) + (moments_.size() * sizeof(MomentGroup));
  }
  [[nodiscard]] bool has_shape(std::size_t columns, std::size_t classes) const {
    return ranges_.size() == groups_of(columns) && moments_.size() == ranges_.size() * classes;
  }

  template <class Archive>
  void store(Archive& archive) {
    archive(ranges_, moments_);
  }

 private:
  std::vector<RangeGroup> ranges_;
  std::vector<MomentGroup> moments_;  // by class and group
};

// What a linear model is told of its leaf's rows so far.
struct LeafSummary {
  double usual_weight;
  double rows;  // of the usual weight, that the model's means are worth
  double mean_target;
  std::span<const std::int32_t> incomplete;  // the columns that are often missing
};

// Normalised least mean squares on columns that are standardised as they come. Children inherit it.
//
// The intercept and the columns' means are running means over the same rows, those of the leaf. A
// column that keeps rising has much the same standard score in every row, so its coefficient would
// otherwise take over part of the intercept, and spoil the prediction for any other time.
//
// A column that is often missing keeps the mean of its ancestors' rows too. That mean stands in for
// a missing value, which unlike the others did not have to pass the splits above the leaf.
class LinearModel {
 public:
  // Does nothing to one that has started.
  void start(std::size_t columns, double intercept);
  void set_intercept(double intercept) { intercept_ = intercept; }
  void widen(std::size_t columns) {
    if (!groups_.empty()) groups_.resize(groups_of(columns));
  }
  void scale_weights(double factor);

  [[nodiscard]] double predict(const Context& context, const double* values) const;
  // Returns what it predicted beforehand.
  double learn(const Context& context, const Example& example, const LeafSummary& leaf);

  [[nodiscard]] std::size_t bytes() const { return groups_.size() * sizeof(LinearGroup); }
  [[nodiscard]] bool has_shape(std::size_t columns) const {
    return groups_.size() == groups_of(columns);
  }

  template <class Archive>
  void store(Archive& archive) {
    archive(groups_, intercept_);
  }

 private:
  std::vector<LinearGroup> groups_;
  double intercept_ = 0;
};

}  // namespace hornbeam
