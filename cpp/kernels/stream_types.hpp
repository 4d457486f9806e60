// What a streaming tree hands to its kernels. Plain aggregates: see target.cpp.
//
// Columns lie in groups of the same size on every instruction set, and no operation is fused, so
// the results have the same bits everywhere.
#pragma once

#include <cstdint>

namespace hornbeam {

constexpr std::int32_t group_columns = 8;

// Weighted means and sums of squared deviations.
struct alignas(64) MomentGroup {
  double weights[group_columns]{};
  double means[group_columns]{};
  double squares[group_columns]{};

  template <class Archive>
  void store(Archive& archive) {
    archive(weights, means, squares);
  }
};

struct alignas(64) RangeGroup {
  double lows[group_columns];
  double highs[group_columns];
  double strays[group_columns];  // above 0 once a column has had three different values

  template <class Archive>
  void store(Archive& archive) {
    archive(lows, highs, strays);
  }
};

struct LinearGroup {
  MomentGroup moments;
  double coefficients[group_columns]{};

  template <class Archive>
  void store(Archive& archive) {
    archive(moments, coefficients);
  }
};

// Some columns of a row. Each is read as its value plus its blank, and left out if that is NaN.
// Both arrays go on to the end of the last group, where the blanks are NaN.
struct WatchedRow {
  const double* values;
  const double* blanks;
  const std::int32_t* columns;  // null for all, in order
  std::int32_t size;
};

struct BayesTables {
  const RangeGroup* ranges;
  const MomentGroup* moments;  // by class and group
  const double* weights;       // by class
  std::int32_t classes;
  bool extrapolates;  // or else a value beyond a Gaussian column's range counts as its end
};

struct LinearSums {
  double product;
  double squares;
};

struct StreamKernels {
  void (*add_moments)(const WatchedRow& row, double weight, MomentGroup* moments,
                      RangeGroup* ranges);

  // Naive Bayes: the logarithm of each class's fraction times its likelihood, less a constant.
  void (*log_posteriors)(const WatchedRow& row, const BayesTables& model, double* out);

  // Adds `step` times the row's standard scores to the coefficients, and then the row to the
  // moments. Each mean moves at least `mean_rate` of the way to its value.
  void (*step_linear)(const WatchedRow& row, double weight, double step, double mean_rate,
                      LinearGroup* groups);
  // The standard scores' products with the coefficients, and with themselves.
  LinearSums (*sum_linear)(const WatchedRow& row, const LinearGroup* groups);

  // The sum, over the first `groups` of columns, of each one's factor times its value's distance
  // from its interval.
  double (*sum_excess)(const double* values, const double* lows, const double* highs,
                       const double* factors, std::int32_t groups);
};

}  // namespace hornbeam
