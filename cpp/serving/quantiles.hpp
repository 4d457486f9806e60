// Weighted quantiles, for the ensembles that predict them. The q-quantile is the least value that,
// with those under it, has at least q of the weight.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"

namespace hornbeam {

// Of each row of `values`, whose columns have the `weights`.
void weighted_medians(Job& job, std::span<const double> values, std::span<const double> weights,
                      double* medians);

// Meinshausen's quantile regression forest (2006): each tree shares one unit of weight among the
// training rows in a query's leaf.
class LeafTargets {
 public:
  // `leaves` is rows by trees, and `weights` is empty or by row.
  LeafTargets(Job& job, std::span<const std::int32_t> leaves, std::span<const double> targets,
              std::span<const double> weights);

  [[nodiscard]] std::size_t trees() const { return trees_.size(); }

  // `leaves` is queries by trees. Fills `quantiles`, queries by levels.
  void predict(Job& job, std::span<const std::int64_t> leaves, std::span<const double> levels,
               double* quantiles) const;

 private:
  struct Member {
    std::int32_t rank;  // of its target
    double share;       // of its leaf's weight, together with the members before it
  };

  struct Members {
    std::vector<std::int32_t> starts;  // by node
    std::vector<Member> rows;          // by rising target within each
  };

  std::vector<Members> trees_;
  std::vector<double> targets_;  // by rank
};

}  // namespace hornbeam
