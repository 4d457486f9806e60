#include "forest/packed_tree.hpp"

#include <cmath>
#include <limits>
#include <utility>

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

bool is_float(double value) {
  return std::isinf(value) || (std::abs(value) <= std::numeric_limits<float>::max() &&
                               static_cast<float>(value) == value);
}

}  // namespace

PackedTree::PackedTree(Tree tree, const Task& task)
    : layout_(task.columns),
      nodes_(tree.columns.size()),
      leaves_(std::move(tree.leaves)),
      mixed_starts_{0} {
  struct Gap {
    std::uint32_t place;
    std::uint32_t depth;
  };
  std::vector<Gap> unfilled{{0, 0}};
  std::uint32_t splits = 0;
  std::uint32_t leaves = 0;
  double rows = 0;
  double steps = 0;
  for (const std::int32_t column : tree.columns) {
    const auto [place, depth] = unfilled.back();
    unfilled.pop_back();
    if (column != Tree::leaf) {
      const std::uint32_t left = (2 * splits) + 1;
      nodes_[place] = pack_split(
          {tree.thresholds[splits], column, left - place, tree.missing_left[splits] != 0});
      ++splits;
      unfilled.push_back({left + 1, depth + 1});
      unfilled.push_back({left, depth + 1});
      continue;
    }
    rows += leaves_.rows[leaves];
    steps += static_cast<double>(leaves_.rows[leaves]) * depth;
    std::uint32_t payload = leaves++;
    if (task.classes > 0) {
      const std::int32_t label = leaves_.labels[payload];
      payload = label >= 0 ? label : task.classes + mixed_starts_.size() - 1;
      if (label < 0) mixed_starts_.push_back(mixed_starts_.back() + -label);
    }
    nodes_[place] = {payload, LinkLayout::leaf_link};
  }
  usual_depth_ = static_cast<std::int32_t>(std::ceil(steps / rows));
  spread_shares(task.classes);
}

// Adding a whole row of shares needs no branch on the kind of leaf or its number of classes.
void PackedTree::spread_shares(std::size_t classes) {
  const std::size_t mixed = mixed_starts_.size() - 1;
  const std::size_t size = (classes + mixed) * classes;
  const bool mostly_pure = 32 * mixed < leaves_.rows.size();
  const bool mostly_zeros = size > (4 * leaves_.mixed_shares.size()) + 512;
  if (mostly_pure || mostly_zeros) return;
  dense_shares_.resize(size);
  for (std::size_t label = 0; label < classes; ++label) dense_shares_[label * (classes + 1)] = 1;
  for (std::size_t leaf = 0; leaf < mixed; ++leaf) {
    double* shares = dense_shares_.data() + ((classes + leaf) * classes);
    for (std::uint32_t entry = mixed_starts_[leaf]; entry < mixed_starts_[leaf + 1]; ++entry) {
      shares[leaves_.mixed_classes[entry]] = leaves_.mixed_shares[entry];
    }
  }
}

PackedNode PackedTree::pack_split(const WideNode& split) {
  if (is_float(split.threshold) && split.distance >> (32 - layout_.distance_shift) == 0) {
    return {code_of(static_cast<float>(split.threshold)),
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
          node.link >> layout_.distance_shift, (node.link & layout_.missing_left) != 0};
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
  Tree tree;
  tree.columns.reserve(size());
  tree.thresholds.reserve(size() / 2);
  tree.missing_left.reserve(size() / 2);
  tree.leaves = leaves_;
  in_preorder([&](std::uint32_t /*place*/, const WideNode* split) {
    tree.columns.push_back(split != nullptr ? split->column : Tree::leaf);
    if (split == nullptr) return;
    tree.thresholds.push_back(split->threshold);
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
