// The leaves of an isolation tree (Liu, Ting and Zhou 2008).
#pragma once

#include <cstdint>
#include <numbers>
#include <utility>

#include "tree/linked_tree.hpp"
#include "tree/logarithm.hpp"

namespace hornbeam {

// The splits that it takes, on average, to isolate one of this many rows.
inline double expected_path_length(std::int64_t rows) {
  if (rows <= 2) return rows == 2 ? 1 : 0;
  const auto others = static_cast<double>(rows - 1);
  return 2 * (natural_logarithm(others) + std::numbers::egamma - (others / (others + 1)));
}

// Makes each leaf predict its depth, plus the splits that its rows would still need.
inline Tree with_path_lengths(Tree tree, const Task& task) {
  LinkedTree linked(std::move(tree), task);
  for (const LinkedTree::Node& node : linked.nodes) {
    if (!node.is_leaf()) continue;
    linked.tree.leaves.means[node.index] = node.depth + expected_path_length(node.rows);
    linked.tree.leaves.deviations[node.index] = 0;
  }
  return std::move(linked.tree);
}

}  // namespace hornbeam
