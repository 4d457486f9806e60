// A tree with the links between its nodes spelled out, for all that reads it node by node.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tree/model/tree.hpp"

namespace hornbeam {

// The part of a row that reaches a node.
struct RowFraction {
  std::int32_t node;
  double fraction;
};

class LinkedTree {
 public:
  static constexpr std::int32_t all_branches = -1;

  struct Node {
    std::int32_t column;
    std::int32_t parent;  // -1 at the root
    std::int32_t depth;
    std::int32_t end;    // the node after its subtree
    std::int32_t index;  // among the splits, or among the leaves
    std::int32_t first_child;
    std::int32_t branches;
    std::int32_t first_entry;  // of a split's categories, or of a mixed leaf's classes
    std::int32_t entries;
    std::int64_t rows;
    double weight;

    [[nodiscard]] bool is_leaf() const { return column == Tree::leaf; }
  };

  // The tree must pass `check`. The task must outlive this.
  LinkedTree(Tree plain, const Task& tree_task);

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(nodes.size()); }

  [[nodiscard]] std::span<const std::int32_t> children(const Node& node) const {
    return {children_.data() + node.first_child, static_cast<std::size_t>(node.branches)};
  }

  [[nodiscard]] std::span<const std::int32_t> categories(const Node& split) const {
    return {tree.categories.data() + split.first_entry, static_cast<std::size_t>(split.entries)};
  }

  // The branch that a value takes, or all_branches.
  [[nodiscard]] std::int32_t branch_of(const Node& split, double value) const;

  // The child that takes the value, or most of it.
  [[nodiscard]] std::int32_t child_of(const Node& split, double value) const;

  // The leaf reached by following child_of, given value_of(column).
  template <class ValueOf>
  [[nodiscard]] std::int32_t leaf_below(std::int32_t node, const ValueOf& value_of) const {
    while (!nodes[node].is_leaf()) node = child_of(nodes[node], value_of(nodes[node].column));
    return node;
  }

  // Takes each row from `first_row` on to its leaf, or to the first split that divides it.
  void descend(const Table& table, std::int64_t first_row, std::span<std::int32_t> stops) const;

  // Adds the values of the leaves that a row reaches from `start`, by its fraction in each.
  // `pending` is scratch.
  void add_values(const Table& table, std::int64_t row, RowFraction start,
                  std::vector<RowFraction>& pending, double* values) const;

  // The fraction of a split's training weight that went to its child.
  [[nodiscard]] double cover(std::int32_t child) const {
    const double whole = nodes[nodes[child].parent].weight;
    return whole > 0 ? nodes[child].weight / whole : 0;
  }

  // Calls visit(place, value) for the class fractions of a leaf that are not 0, or for its means.
  template <class Visit>
  void for_each_value(const Node& leaf, const Visit& visit) const {
    const Leaves& leaves = tree.leaves;
    if (task.classes == 0) {
      const double* means = leaves.means.data() + (std::ptrdiff_t{leaf.index} * task.outputs);
      for (std::int32_t output = 0; output < task.outputs; ++output) visit(output, means[output]);
    } else if (leaf.entries == 0) {
      visit(leaves.labels[leaf.index], 1.0);
    }
    for (std::int32_t i = leaf.first_entry; i < leaf.first_entry + leaf.entries; ++i) {
      visit(leaves.mixed_classes[i], leaves.mixed_shares[i]);
    }
  }

  Tree tree;
  const Task& task;
  std::vector<Node> nodes;  // in preorder

 private:
  void descend_sparse(const Table& table, std::int64_t first_row,
                      std::span<std::int32_t> stops) const;

  std::vector<std::int32_t> children_;
};

}  // namespace hornbeam
