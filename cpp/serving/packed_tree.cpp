#include "serving/packed_tree.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "core/require.hpp"
#include "data/thresholds.hpp"

namespace hornbeam {
namespace {

// As the encode kernels do for rows.
Code code_of(float value) {
  const auto magnitude = std::bit_cast<Code>(std::abs(value));
  return std::signbit(value) ? zero_code - magnitude : zero_code + magnitude;
}

float value_of(Code code) {
  return code < zero_code ? -std::bit_cast<float>(zero_code - code)
                          : std::bit_cast<float>(code - zero_code);
}

}  // namespace

PackedTree::PackedTree(Tree tree, const Task& task)
    : layout_(task.columns), size_(tree.columns.size()), mixed_starts_{0} {
  rest_ = std::move(tree);
  const std::vector<std::int32_t> columns = std::exchange(rest_.columns, {});
  const std::vector<double> thresholds = std::exchange(rest_.thresholds, {});
  const std::vector<std::uint8_t> missing_left = std::exchange(rest_.missing_left, {});
  nodes_.resize(size_);
  tests_categories_.resize(rest_.categories.empty() ? 0 : size_ / 2);
  const std::int32_t* next_category = rest_.categories.data();
  const std::int32_t* next_count = rest_.category_counts.data();
  struct OpenSlot {
    std::uint32_t place;
    std::uint32_t depth;
    std::uint32_t sets;  // on the way to it
  };
  std::vector<OpenSlot> unfilled{{0, 0, 0}};
  std::uint32_t splits = 0;
  std::uint32_t leaves = 0;
  double rows = 0;
  double steps = 0;
  double set_steps = 0;
  for (const std::int32_t column : columns) {
    const auto [place, depth, sets] = unfilled.back();
    unfilled.pop_back();
    if (column != Tree::leaf) {
      const std::uint32_t left = (2 * splits) + 1;
      WideNode split{thresholds[splits], column, left - place, missing_left[splits] != 0, {}};
      if (task.categories_of(column) > 0) {
        tests_categories_[splits] = true;
        split.categories = {next_category, next_category + *next_count};
        next_category += *next_count++;
      }
      const PackedNode packed = pack_split(split, place, task.categories_of(column));
      nodes_[place] = packed;
      ++splits;
      const std::uint32_t with_this = sets + (task.categories_of(column) > max_few_categories);
      unfilled.push_back({left + 1, depth + 1, with_this});
      unfilled.push_back({left, depth + 1, with_this});
      continue;
    }
    rows += rest_.leaves.rows[leaves];
    steps += static_cast<double>(rest_.leaves.rows[leaves]) * depth;
    set_steps += static_cast<double>(rest_.leaves.rows[leaves]) * sets;
    std::uint32_t payload = leaves++;
    if (task.classes > 0) {
      const std::int32_t label = rest_.leaves.labels[payload];
      payload = label >= 0 ? label : task.classes + mixed_starts_.size() - 1;
      if (label < 0) mixed_starts_.push_back(mixed_starts_.back() + -label);
    }
    nodes_[place] = {payload, LinkLayout::leaf_link};
  }
  mean_depth_ = steps / std::max(rows, 1.0);
  has_many_sets_ = 7 * set_steps > steps;
  make_dense_probabilities(task.classes);
  find_majorities(task.classes);
  if (nodes_.size() > size_) nodes_.resize(nodes_.size() + (short_list / 2));
  nodes_.shrink_to_fit();
}

// Of a tree whose leaves are all pure, the payloads are the classes, and no list is needed.
void PackedTree::find_majorities(std::int32_t classes) {
  const std::vector<double>& probabilities = rest_.leaves.mixed_shares;
  if (probabilities.empty()) return;
  majorities_.resize(classes);
  std::iota(majorities_.begin(), majorities_.end(), 0);
  for (std::size_t leaf = 1; leaf < mixed_starts_.size(); ++leaf) {
    const auto most = std::max_element(probabilities.begin() + mixed_starts_[leaf - 1],
                                       probabilities.begin() + mixed_starts_[leaf]);
    majorities_.push_back(rest_.leaves.mixed_classes[most - probabilities.begin()]);
  }
}

// Adding a whole row of probabilities needs no branch on the kind of leaf or its number of classes.
void PackedTree::make_dense_probabilities(std::size_t classes) {
  const std::size_t mixed = mixed_starts_.size() - 1;
  const std::size_t size = (classes + mixed) * classes;
  const bool mostly_pure = 32 * mixed < rest_.leaves.rows.size();
  const bool mostly_zeros = size > (4 * rest_.leaves.mixed_shares.size()) + 512;
  if (mostly_pure || mostly_zeros) return;
  dense_probabilities_.resize(size);
  for (std::size_t label = 0; label < classes; ++label)
    dense_probabilities_[label * (classes + 1)] = 1;
  for (std::size_t leaf = 0; leaf < mixed; ++leaf) {
    double* probabilities = dense_probabilities_.data() + ((classes + leaf) * classes);
    for (std::uint32_t entry = mixed_starts_[leaf]; entry < mixed_starts_[leaf + 1]; ++entry) {
      probabilities[rest_.leaves.mixed_classes[entry]] = rest_.leaves.mixed_shares[entry];
    }
  }
}

Code PackedTree::pack_categories(const WideNode& split, std::uint32_t place,
                                 std::int32_t categories) {
  const bool is_list =
      split.categories.back() / 32 > std::max<std::ptrdiff_t>(8, 2 * std::ssize(split.categories));
  std::vector<std::uint32_t> words(is_list ? 0 : ((split.categories.back() + 1) / 32) + 2);
  for (const std::uint32_t category : split.categories) {
    if (is_list) {
      words.push_back(category + 1);
    } else {
      words[(category + 1) / 32] |= 1U << ((category + 1) % 32);
    }
  }
  if (categories <= max_few_categories) return split.missing_left ? ~words[0] : words[0];
  const CategorySet set{static_cast<std::uint32_t>(words.size()), is_list, split.missing_left};
  const std::size_t header = nodes_.size();
  require(header < std::numeric_limits<Code>::max(), "The tree's splits list too many categories.");
  nodes_.resize(header + 1 + ((words.size() + 1) / 2));
  nodes_[header] = std::bit_cast<PackedNode>(set);
  std::memcpy(&nodes_[header + 1], words.data(), words.size() * sizeof(words[0]));
  return static_cast<Code>(header - place);
}

PackedNode PackedTree::pack_split(const WideNode& split, std::uint32_t place,
                                  std::int32_t categories) {
  if ((categories > 0 || is_float(split.threshold)) &&
      split.distance >> (32 - layout_.distance_shift) == 0) {
    return {categories > 0 ? pack_categories(split, place, categories)
                           : code_of(static_cast<float>(split.threshold)),
            (split.distance << layout_.distance_shift) |
                (split.missing_left ? layout_.missing_left : 0) | (split.column + 1)};
  }
  wide_.push_back(split);
  return {static_cast<Code>(wide_.size() - 1), layout_.wide_link()};
}

WideNode PackedTree::unpack_split(const PackedNode& node) const {
  if (node.link == layout_.wide_link()) return wide(&node);
  return {value_of(node.threshold),
          static_cast<std::int32_t>(node.link & (layout_.missing_left - 1)) - 1,
          node.link >> layout_.distance_shift,
          (node.link & layout_.missing_left) != 0,
          {}};
}

[[gnu::flatten]] const PackedNode* PackedTree::child_of(const PackedNode* node, const Table& table,
                                                        std::int64_t row) const {
  const WideNode split = unpack_split(*node);
  const double value = table.at(row, split.column);
  if (std::isnan(value)) return node + split.distance + (split.missing_left ? 0 : 1);
  return node + split.distance + (value <= split.threshold ? 0 : 1);
}

// Children are placed in their parents' preorder, which gives each subtree's run of leaves without
// a visit to its nodes.
Crown PackedTree::crown(double least_fraction, std::size_t max_ends) const {
  std::vector<double> rows_before(leaves().rows.size() + 1);
  std::inclusive_scan(leaves().rows.begin(), leaves().rows.end(), rows_before.begin() + 1,
                      std::plus(), 0.0);
  std::vector<std::size_t> listed_before(tests_categories_.size() + 1);
  for (std::size_t split = 0, list = 0; split < tests_categories_.size(); ++split) {
    listed_before[split + 1] =
        listed_before[split] + (tests_categories_[split] ? rest_.category_counts[list++] : 0);
  }
  const auto is_leaf = [](const PackedNode* node) { return node->link == LinkLayout::leaf_link; };
  const auto number_of = [&](const PackedNode* split) {
    return static_cast<std::size_t>(split - root() + unpack_split(*split).distance) / 2;
  };
  struct Subtree {
    const PackedNode* node;
    std::size_t first_leaf;
    std::size_t end_leaf;
  };
  const double all_rows = std::max(rows_before.back(), 1.0);
  for (double least = least_fraction * all_rows;; least = (1.2 * least) + 1) {
    Crown crown;
    double rows_below = 0;
    std::vector<Subtree> pending{{root(), 0, leaves().rows.size()}};
    while (!pending.empty() && crown.ends.size() + pending.size() <= max_ends) {
      const Subtree top = pending.back();
      pending.pop_back();
      const double rows = rows_before[top.end_leaf] - rows_before[top.first_leaf];
      if (is_leaf(top.node) || rows <= least) {
        crown.splits.columns.push_back(Tree::leaf);
        crown.ends.push_back(top.node);
        rows_below += is_leaf(top.node) ? 0 : rows;
        continue;
      }
      const WideNode split = unpack_split(*top.node);
      const std::size_t number = number_of(top.node);
      const bool tests_categories = !tests_categories_.empty() && tests_categories_[number];
      crown.steps += rows / all_rows;
      crown.splits.columns.push_back(split.column);
      crown.splits.thresholds.push_back(tests_categories ? 0 : split.threshold);
      crown.splits.missing_left.push_back(split.missing_left ? 1 : 0);
      if (tests_categories) {
        const std::size_t count = listed_before[number + 1] - listed_before[number];
        const auto listed = std::span(rest_.categories).subspan(listed_before[number], count);
        crown.splits.categories.insert(crown.splits.categories.end(), listed.begin(), listed.end());
        crown.splits.category_counts.push_back(static_cast<std::int32_t>(count));
      }
      const PackedNode* right = top.node + split.distance + 1;
      const std::size_t middle =
          is_leaf(right) ? top.end_leaf - 1 : top.first_leaf + number_of(right) - number;
      pending.push_back({right, middle, top.end_leaf});
      pending.push_back({right - 1, top.first_leaf, middle});
    }
    if (!pending.empty()) continue;
    const double steps_below = (mean_depth_ - crown.steps) * all_rows / std::max(rows_below, 1.0);
    crown.steps_below = static_cast<std::int32_t>(std::ceil(steps_below));
    return crown;
  }
}

// Calls visit(place, split), with a null split at a leaf.
template <class Visit>
void PackedTree::in_preorder(const Visit& visit) const {
  std::vector<std::uint32_t> pending{0};
  while (!pending.empty()) {
    const std::uint32_t place = pending.back();
    pending.pop_back();
    if (nodes_[place].link == LinkLayout::leaf_link) {
      visit(place, nullptr);
      continue;
    }
    const WideNode split = unpack_split(nodes_[place]);
    visit(place, &split);
    pending.push_back(place + split.distance + 1);
    pending.push_back(place + split.distance);
  }
}

Tree PackedTree::unpack() const {
  Tree tree = rest_;
  tree.columns.reserve(size());
  tree.thresholds.reserve(size() / 2);
  tree.missing_left.reserve(size() / 2);
  in_preorder([&](std::uint32_t /*place*/, const WideNode* split) {
    tree.columns.push_back(split != nullptr ? split->column : Tree::leaf);
    if (split == nullptr) return;
    const bool tests_categories =
        !tests_categories_.empty() && tests_categories_[tree.thresholds.size()];
    tree.thresholds.push_back(tests_categories ? 0 : split->threshold);
    tree.missing_left.push_back(split->missing_left ? 1 : 0);
  });
  return tree;
}

const std::vector<std::int32_t>& PackedTree::preorder_numbers() const {
  std::call_once(numbered_, [&] {
    preorder_numbers_.resize(size());
    std::int32_t next = 0;
    in_preorder([&](std::uint32_t place, const WideNode*) { preorder_numbers_[place] = next++; });
  });
  return preorder_numbers_;
}

}  // namespace hornbeam
