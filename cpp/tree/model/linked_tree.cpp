#include "tree/model/linked_tree.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace hornbeam {

LinkedTree::LinkedTree(Tree plain, const Task& tree_task)
    : tree(std::move(plain)), task(tree_task), nodes(tree.columns.size()), children_(nodes.size()) {
  struct Slot {
    std::int32_t parent;
    std::int32_t place;  // in children_, whose first is the root's
  };
  std::vector<Slot> unfilled{{-1, 0}};
  std::int32_t splits = 0;
  std::int32_t category_splits = 0;
  std::int32_t places = 1;
  std::int32_t category_entries = 0;
  std::int32_t class_entries = 0;
  for (std::int32_t index = 0; index < size(); ++index) {
    const Slot slot = unfilled.back();
    unfilled.pop_back();
    children_[slot.place] = index;
    Node& node = nodes[index];
    node.column = tree.columns[index];
    node.parent = slot.parent;
    node.depth = index == 0 ? 0 : nodes[slot.parent].depth + 1;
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
    node.entries =
        task.categories_of(node.column) > 0 ? tree.category_counts[category_splits++] : 0;
    node.first_entry = std::exchange(category_entries, category_entries + node.entries);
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
    return goes_left(value, threshold, tree.missing_left[split.index] != 0, categories(split)) ? 0
                                                                                               : 1;
  }
  if (split.entries == 0)
    return std::isnan(value) ? all_branches : static_cast<int>(value > threshold);
  const std::int32_t count = task.categories[split.column];
  const std::int32_t category = category_of(value, count);
  if (category == count) return all_branches;
  return split.entries == count ? category : place_among(categories(split), category);
}

std::int32_t LinkedTree::child_of(const Node& split, double value) const {
  const std::int32_t branch = branch_of(split, value);
  if (branch != all_branches) return children(split)[branch];
  return std::ranges::max(children(split), {},
                          [&](std::int32_t child) { return nodes[child].weight; });
}

// Each row is spread out once, which spares a search of its entries at every step.
[[gnu::flatten]] void LinkedTree::descend_sparse(const Table& table, std::int64_t first_row,
                                                 std::span<std::int32_t> stops) const {
  const SparseCells& cells = table.sparse;
  std::vector<double> values(table.columns);
  for (std::int64_t row = first_row; std::int32_t& stop : stops) {
    const std::int64_t begin = cells.starts[row];
    const std::int64_t end = cells.starts[++row];
    for (std::int64_t i = begin; i < end; ++i) values[cells.indices[i]] = cells.values[i];
    std::int32_t index = 0;
    while (!nodes[index].is_leaf()) {
      const Node& node = nodes[index];
      const std::int32_t branch = branch_of(node, values[node.column]);
      if (branch == all_branches) break;
      // Most rows take the first branch, and a guess of that need not wait for the value.
      if (branch == 0) [[likely]] {
        ++index;
      } else {
        index = children_[node.first_child + branch];
      }
    }
    stop = index;
    for (std::int64_t i = begin; i < end; ++i) values[cells.indices[i]] = 0;
  }
}

// The rows step in turn, so that no row waits for its own loads or for a branch.
[[gnu::flatten]] void LinkedTree::descend(const Table& table, std::int64_t first_row,
                                          std::span<std::int32_t> stops) const {
  // As many can be cleared in the time of a row's searches.
  constexpr std::int64_t columns_per_row = 512;
  if (table.is_sparse() && table.columns < columns_per_row * std::ssize(stops))
    return descend_sparse(table, first_row, stops);
  std::ranges::fill(stops, 0);
  std::vector<std::int32_t> walking(nodes[0].is_leaf() ? 0 : stops.size());
  std::iota(walking.begin(), walking.end(), 0);
  for (std::size_t count = walking.size(); count > 0;) {
    const std::size_t end = std::exchange(count, 0);
    for (std::size_t i = 0; i < end; ++i) {
      const std::int32_t row = walking[i];
      const Node& node = nodes[stops[row]];
      const std::int32_t branch = branch_of(node, table.at(first_row + row, node.column));
      if (branch == all_branches) continue;
      stops[row] = children_[node.first_child + branch];
      walking[count] = row;
      count += nodes[stops[row]].is_leaf() ? 0 : 1;
    }
  }
}

[[gnu::flatten]] void LinkedTree::add_values(const Table& table, std::int64_t row,
                                             RowFraction start, std::vector<RowFraction>& pending,
                                             double* values) const {
  for (RowFraction part = start;;) {
    const Node& node = nodes[part.node];
    if (node.is_leaf()) {
      for_each_value(
          node, [&](std::int32_t place, double value) { values[place] += part.fraction * value; });
    } else if (const auto branch = branch_of(node, table.at(row, node.column));
               branch != all_branches) {
      part.node = children(node)[branch];
      continue;
    }
    for (const std::int32_t child : children(node)) {
      if (nodes[child].weight > 0) pending.push_back({child, part.fraction * cover(child)});
    }
    if (pending.empty()) return;
    part = pending.back();
    pending.pop_back();
  }
}

}  // namespace hornbeam
