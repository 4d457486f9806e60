// A fitted tree as plain arrays: what the builder returns, and what is saved.
//
// Nodes are listed in preorder (a split, its left subtree, its right subtree), so there are no
// child indices to go wrong. Only leaves carry statistics; those of splits follow from them.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/split_types.hpp"

namespace hornbeam {

// What a tree was fitted to.
struct Task {
  std::int32_t columns = 0;
  std::int32_t classes = 0;  // 0 for regression
  Criterion criterion = Criterion::gini;

  bool operator==(const Task&) const = default;
};

struct Leaves {
  std::vector<std::int32_t> rows;
  std::vector<double> weights;

  // Classification. A pure leaf's label is its class. A mixed leaf's is minus its number of
  // classes, and it has that many entries in the next two arrays, in order of class.
  std::vector<std::int32_t> labels;
  std::vector<std::int32_t> mixed_classes;
  std::vector<double> mixed_shares;

  // Regression.
  std::vector<double> means;
  std::vector<double> deviations;
};

struct Tree {
  static constexpr std::int32_t leaf = -1;

  std::vector<std::int32_t> columns;       // by node, or `leaf`
  std::vector<double> thresholds;          // by split: a value at or under it goes left
  std::vector<std::uint8_t> missing_left;  // by split
  Leaves leaves;
};

// Calls visit(name, array_of) for each of a tree's arrays, where array_of(tree) gives the array.
template <class Visit>
void for_each_array(const Visit& visit) {
  visit("columns", [](auto& tree) -> auto& { return tree.columns; });
  visit("thresholds", [](auto& tree) -> auto& { return tree.thresholds; });
  visit("missing_left", [](auto& tree) -> auto& { return tree.missing_left; });
  visit("rows", [](auto& tree) -> auto& { return tree.leaves.rows; });
  visit("weights", [](auto& tree) -> auto& { return tree.leaves.weights; });
  visit("labels", [](auto& tree) -> auto& { return tree.leaves.labels; });
  visit("mixed_classes", [](auto& tree) -> auto& { return tree.leaves.mixed_classes; });
  visit("mixed_shares", [](auto& tree) -> auto& { return tree.leaves.mixed_shares; });
  visit("means", [](auto& tree) -> auto& { return tree.leaves.means; });
  visit("deviations", [](auto& tree) -> auto& { return tree.leaves.deviations; });
}

// These throw unless a fit could have produced their argument's indices, shapes and ranges.
void check(const Task& task);
void check(const Tree& tree, const Task& task);

}  // namespace hornbeam
