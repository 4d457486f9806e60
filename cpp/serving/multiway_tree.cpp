#include "serving/multiway_tree.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

namespace hornbeam {

MultiwayTree::MultiwayTree(Tree plain, Task tree_task)
    : task(std::move(tree_task)),
      tree(std::move(plain), task),
      splits_(tree.size()),
      majorities_(tree.size(), -1) {
  for (std::int32_t index = 0; index < tree.size(); ++index) {
    if (!tree.nodes[index].is_leaf()) {
      add_links(index);
      continue;
    }
    std::int32_t& best = majorities_[index] = 0;
    double most = 0;
    tree.for_each_value(tree.nodes[index], [&](std::int32_t label, double value) {
      if (value < most || (value == most && label > best)) return;
      best = label;
      most = value;
    });
  }
}

// The last link is for missing values.
void MultiwayTree::add_links(std::int32_t index) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const LinkedTree::Node& node = tree.nodes[index];
  const std::int32_t categories = task.categories_of(node.column);
  const bool is_mostly_unlisted = categories / 8 > node.entries + 2;
  splits_[index] = {tree.tree.thresholds[node.index], node.column,
                    is_mostly_unlisted ? -1 : categories, links_.size()};
  if (is_mostly_unlisted) return;
  for (std::int32_t category = 0; category < categories; ++category)
    links_.push_back(link_for(index, category));
  if (categories == 0)
    links_.insert(links_.end(), {link_for(index, -infinity), link_for(index, infinity)});
  links_.push_back(~index);
}

std::int32_t MultiwayTree::link_for(std::int32_t index, double value) const {
  const std::int32_t branch = tree.branch_of(tree.nodes[index], value);
  if (branch == LinkedTree::all_branches) return ~index;
  const std::int32_t child = tree.children(tree.nodes[index])[branch];
  return tree.nodes[child].is_leaf() ? ~child : child;
}

inline std::int32_t MultiwayTree::follow(std::int32_t index, double value) const {
  const Split& split = splits_[index];
  if (split.categories < 0) return link_for(index, value);
  if (split.categories > 0) return links_[split.first_link + category_of(value, split.categories)];
  if (std::isnan(value)) return ~index;
  return links_[split.first_link + (value > split.threshold ? 1 : 0)];
}

// The rows step in turn, so that no row waits for its own loads or for a branch.
void MultiwayTree::descend(const Table& table, std::int64_t first_row,
                           std::span<std::int32_t> stops) const {
  if (table.is_sparse() || tree.nodes[0].is_leaf()) return tree.descend(table, first_row, stops);
  std::ranges::fill(stops, 0);
  std::vector<std::int32_t> walking(stops.size());
  std::iota(walking.begin(), walking.end(), 0);
  const auto walk = [&](auto value_at) {
    for (std::size_t count = walking.size(); count > 0;) {
      const std::size_t end = std::exchange(count, 0);
      for (std::size_t i = 0; i < end; ++i) {
        const std::int32_t row = walking[i];
        const std::int32_t index = stops[row];
        const auto value = value_at(first_row + row, splits_[index].column);
        stops[row] = follow(index, static_cast<double>(value));
        walking[count] = row;
        count += stops[row] >= 0 ? 1 : 0;
      }
    }
  };
  const Block& first = table.blocks[0];
  const auto is_like_first = [&](const Block& block) { return block.dtype == first.dtype; };
  if (std::ranges::all_of(table.blocks, is_like_first)) {
    first.visit([&]<class T>(Cells<T> cells) {
      if (table.blocks.size() == 1) return walk(cells);
      walk([blocks = table.blocks.data()](std::int64_t row, std::int32_t column) {
        return blocks[column].cells<T>()(row, 0);
      });
    });
  } else {
    walk([&](std::int64_t row, std::int32_t column) { return table.at(row, column); });
  }
  for (std::int32_t& stop : stops) stop = ~stop;
}

}  // namespace hornbeam
