// Pruning a finished tree, which needs none of its training rows.
#pragma once

#include <span>
#include <vector>

#include "core/job.hpp"
#include "tree/model/linked_tree.hpp"

namespace hornbeam {

// The smallest of the subtrees whose leaves cost the least. `costs` has each node's as a leaf.
Tree prune_by_costs(Job& job, const LinkedTree& tree, std::span<const double> costs);

// Cost-complexity pruning: a leaf costs `alpha` plus its impurity times its fraction of the weight.
Tree prune_by_complexity(Job& job, const LinkedTree& tree, double alpha);

// By node: the least alpha at which it is a leaf or gone, and 0 for a leaf.
std::vector<double> pruning_alphas(Job& job, const LinkedTree& tree);

}  // namespace hornbeam
