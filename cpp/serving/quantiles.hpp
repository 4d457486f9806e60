// WeightedValue quantiles, for the ensembles that predict them. The q-quantile is the least value
// that, with those under it, has at least q of the weight.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "data/weighted_quantile.hpp"

namespace hornbeam {

// Of each row of `values`, whose columns have the `weights`.
void weighted_medians(Job& job, std::span<const double> values, std::span<const double> weights,
                      double* medians);

// The same medians while the columns arrive one by one, each in time logarithmic in their number.
class RunningMedians {
 public:
  explicit RunningMedians(std::size_t rows) : rows_(rows) {}

  // Takes in a value for each row, and writes each row's median so far.
  void add(Job& job, std::span<const double> values, double weight, double* medians);

 private:
  // Two heaps that meet at the median, which is the top of the lower one.
  struct Row {
    std::vector<WeightedValue> lower;
    std::vector<WeightedValue> upper;  // with the values negated
    double lower_weight = 0;
  };

  std::vector<Row> rows_;
  double total_weight_ = 0;
};

// Meinshausen's quantile regression forest (2006): each tree divides one unit of weight among the
// training rows in a query's leaf.
class LeafTargets {
 public:
  // `leaves` is rows by trees, and `weights` is empty or by row.
  LeafTargets(Job& job, std::span<const std::int32_t> leaves, std::span<const double> targets,
              std::span<const double> weights);

  [[nodiscard]] std::size_t trees() const { return trees_.size(); }

  // `leaves` is queries by trees. Fills `quantiles`, queries by fractions.
  void predict(Job& job, std::span<const std::int64_t> leaves, std::span<const double> fractions,
               double* quantiles) const;

 private:
  struct Member {
    std::int32_t rank;  // of its target
    double fraction;    // of its leaf's weight, together with the members before it
  };

  struct Members {
    std::vector<std::int32_t> starts;  // by node
    std::vector<Member> rows;          // by rising target within each
  };

  std::vector<Members> trees_;
  std::vector<double> targets_;  // by rank
};

}  // namespace hornbeam
