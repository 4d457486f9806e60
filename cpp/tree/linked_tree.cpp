#include "tree/linked_tree.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hornbeam {

LinkedTree::LinkedTree(Tree plain, const Task& tree_task)
    : tree(std::move(plain)), task(tree_task), nodes(tree.columns.size()), children_(nodes.size()) {
  struct Gap {
    std::int32_t parent;
    std::int32_t place;  // in children_, whose first is the root's
  };
  std::vector<Gap> unfilled{{-1, 0}};
  std::int32_t splits = 0;
  std::int32_t level_splits = 0;
  std::int32_t places = 1;
  std::int32_t level_entries = 0;
  std::int32_t class_entries = 0;
  for (std::int32_t index = 0; index < size(); ++index) {
    const Gap gap = unfilled.back();
    unfilled.pop_back();
    children_[gap.place] = index;
    Node& node = nodes[index];
    node.column = tree.columns[index];
    node.parent = gap.parent;
    node.depth = index == 0 ? 0 : nodes[gap.parent].depth + 1;
    node.end = index + 1;
    if (node.is_leaf()) {
      node.index = index - splits;
      node.rows = tree.leaves.rows[node.index];
      node.weight = tree.leaves.weights[node.index];
      node.entries = task.classes > 0 ? std::max(0, -tree.leaves.labels[node.index]) : 0;
      node.first_entry = std::exchange(class_entries, class_entries + node.entries);
      continue;
    }
    node.index = splits++;
    node.entries = task.levels_of(node.column) > 0 ? tree.level_counts[level_splits++] : 0;
    node.first_entry = std::exchange(level_entries, level_entries + node.entries);
    node.branches = task.branches(node.column, node.entries);
    node.first_child = std::exchange(places, places + node.branches);
    for (std::int32_t place = places - 1; place >= node.first_child; --place) {
      unfilled.push_back({index, place});
    }
  }
  for (std::int32_t index = size() - 1; index > 0; --index) {
    const Node& node = nodes[index];
    Node& parent = nodes[node.parent];
    parent.end = std::max(parent.end, node.end);
    parent.rows += node.rows;
    parent.weight += node.weight;
  }
}

std::int32_t LinkedTree::branch_of(const Node& split, double value) const {
  const double threshold = tree.thresholds[split.index];
  if (!task.multiway) {
    return goes_left(value, threshold, tree.missing_left[split.index] != 0, levels(split)) ? 0 : 1;
  }
  if (split.entries == 0) return std::isnan(value) ? all_branches : value <= threshold ? 0 : 1;
  const std::int32_t count = task.levels[split.column];
  const std::int32_t level = level_of(value, count);
  if (level == count) return all_branches;
  return split.entries == count ? level : place_among(levels(split), level);
}

std::int32_t LinkedTree::child_of(const Node& split, double value) const {
  const std::int32_t branch = branch_of(split, value);
  if (branch != all_branches) return children(split)[branch];
  return std::ranges::max(children(split), {},
                          [&](std::int32_t child) { return nodes[child].weight; });
}

void LinkedTree::add_values(const Table& table, std::int64_t row, std::vector<Share>& pending,
                            double* values) const {
  for (Share part{0, 1};;) {
    const Node& node = nodes[part.node];
    if (node.is_leaf()) {
      for_each_value(
          node, [&](std::int32_t place, double value) { values[place] += part.share * value; });
    } else if (const auto branch = branch_of(node, table.at(row, node.column));
               branch != all_branches) {
      part.node = children(node)[branch];
      continue;
    }
    for (const std::int32_t child : children(node)) {
      if (nodes[child].weight > 0) pending.push_back({child, part.share * cover(child)});
    }
    if (pending.empty()) return;
    part = pending.back();
    pending.pop_back();
  }
}

}  // namespace hornbeam
