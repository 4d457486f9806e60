// The leaves of a grown tree: their values, and the scores of their rows.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "boosting/node_search.hpp"

namespace hornbeam::boosting {

class LeafRows {
 public:
  LeafRows(std::span<Node> nodes, const RowPartition& partition, const NodeSearch& search);

  void set_values(Job& job, const Settings& settings, const Objective& objective,
                  const Gradients& gradients, int threads) const;

  void add_to_scores(Job& job, double* scores) const;

 private:
  template <class Body>
  void visit(Job& job, bool with_others, const Body& body) const;

  [[nodiscard]] std::vector<double> newton_steps(Job& job, const Settings& settings,
                                                 const Gradients& gradients) const;
  [[nodiscard]] std::vector<double> line_searches(Job& job, const Objective& objective,
                                                  int threads) const;

  void hold_to_bounds(std::vector<double>& steps) const;

  std::span<Node> nodes_;
  const RowPartition& partition_;
  const NodeSearch& search_;
  std::vector<std::int32_t> leaves_;
};

}  // namespace hornbeam::boosting
