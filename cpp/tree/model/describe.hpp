// Rebuilds, from the leaves, the statistics of every node.
#pragma once

#include <cstdint>
#include <vector>

#include "core/job.hpp"
#include "tree/model/linked_tree.hpp"

namespace hornbeam {

struct Description {
  std::vector<double> impurities;   // by node
  std::vector<double> importances;  // by column; they add up to 1, or are all 0
};

// `values`, unless null, receives each node's class fractions or means.
Description describe(Job& job, const LinkedTree& tree, double* values);

// The same tree, but with a leaf in place of each node that is marked in `is_pruned`.
Tree with_leaves_at(Job& job, const LinkedTree& tree, const std::vector<bool>& is_pruned);

}  // namespace hornbeam
