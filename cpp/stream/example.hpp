// What every streaming tree is given.
//
// Classes and categories are numbered as they first appear, so a tree can grow its tables row by
// row and never depends on how the stream was cut into batches.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/kernels.hpp"

namespace hornbeam {

enum class LeafRule : std::uint8_t { constant, model, adaptive };

struct StreamSettings {
  std::int32_t columns = 0;
  Criterion criterion = Criterion::entropy;  // squared_error for regression
  std::int32_t trees = 1;
  std::uint64_t seed = 0;

  // Hoeffding trees.
  double grace_period = 200;
  double delta = 1e-7;
  double tau = 0.05;
  std::int32_t max_depth = 0;
  std::int32_t max_features = 0;
  LeafRule leaf_rule = LeafRule::adaptive;
  double max_bytes = 0;  // of each tree

  // The adaptive forest.
  double poisson_mean = 6;
  double warning_delta = 0;
  double drift_delta = 0;

  // Mondrian trees.
  std::int32_t min_samples_split = 2;

  // Whether naive Bayes and Mondrian trees follow a rising column beyond the values that they have
  // seen, as those of format 2 do. StreamModel stores it, last.
  bool extrapolates = false;

  [[nodiscard]] bool classifies() const { return criterion != Criterion::squared_error; }

  template <class Archive>
  void store(Archive& archive) {
    archive(columns, criterion, trees, seed, grace_period, delta, tau, max_depth, max_features,
            leaf_rule, max_bytes, poisson_mean, warning_delta, drift_delta, min_samples_split);
  }
};

// All that a Mondrian forest has seen.
struct History {
  std::vector<double> values;  // by row and column
  std::vector<double> targets;
};

struct Context {
  const StreamSettings& settings;
  const History& history;
  std::size_t width;  // of a prediction: the classes, or a mean and a variance
  const std::uint8_t* is_categorical = nullptr;  // by column
  const double* blanks = nullptr;                // NaN for those, and 0 for the others
  bool has_categories = false;
  const StreamKernels& kernels = hornbeam::kernels().streams;

  [[nodiscard]] WatchedRow whole_row(const double* values) const {
    return {values, blanks, nullptr, settings.columns};
  }
};

struct Target {
  double target;
  double weight;

  [[nodiscard]] std::size_t label() const { return static_cast<std::size_t>(target); }
};

// The columns are in rising order. Those that are not listed are numeric, and 0.
struct SparseRow {
  std::span<const std::int32_t> columns;
  const double* values;

  double operator[](std::int32_t column) const {
    const auto found = std::ranges::lower_bound(columns, column);
    return found != columns.end() && *found == column ? values[found - columns.begin()] : 0;
  }
};

template <class Row>
struct ExampleOf : Target {
  Row values;  // NaN where missing. A category is its number
};

using Example = ExampleOf<const double*>;

// A weighted mean and sum of squared deviations, by Welford's method.
struct Moments {
  double weight = 0;
  double mean = 0;
  double squares = 0;

  void add(double value, double amount) {
    const double deviation = value - mean;
    weight += amount;
    mean += deviation * (amount / weight);
    squares += amount * deviation * (value - mean);
  }

  template <class Archive>
  void store(Archive& archive) {
    archive(weight, mean, squares);
  }
};

}  // namespace hornbeam
