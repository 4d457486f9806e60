// One epoch of the perceptron rule, for any number of one-against-the-rest problems at once.
#pragma once

#include <cstdint>
#include <span>

#include "core/job.hpp"
#include "dense/features.hpp"

namespace hornbeam {

struct PerceptronRule {
  double rate;
  double l2;  // the penalty is l2 / 2 * w^2 + l1 * |w|
  double l1;
  bool fit_intercept;
  bool shuffle;
  std::uint64_t seed;
};

// One problem. The spans are changed in place, and each has a number for every column.
struct PerceptronUnit {
  std::int32_t positive_label;
  double positive_weight;
  double negative_weight;
  std::span<double> weights;
  // The L1 penalty is cumulative (Tsuruoka, Tsujii and Ananiadou, 2009): each weight is pulled by
  // what it could have received so far, `owed`, less what it has, `paid`.
  std::span<double> paid;
  double owed;
  double intercept;
  double loss = 0;  // summed over the epoch, each row's before it is learned
};

// `labels` and `weights` (empty if all are 1) go by row of the features.
void run_perceptrons(Job& job, const Features& features, RowList rows,
                     std::span<const std::int32_t> labels, std::span<const double> weights,
                     const PerceptronRule& rule, std::span<PerceptronUnit> units);

}  // namespace hornbeam
