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
  std::vector<std::uint32_t> unfilled{0};
  std::uint32_t splits = 0;
  std::uint32_t leaves = 0;
  for (const std::int32_t column : tree.columns) {
    const std::uint32_t place = unfilled.back();
    unfilled.pop_back();
    if (column != Tree::leaf) {
      const std::uint32_t left = (2 * splits) + 1;
      nodes_[place] = pack_split(
          {tree.thresholds[splits], column, left - place, tree.missing_left[splits] != 0});
      ++splits;
      unfilled.push_back(left + 1);
      unfilled.push_back(left);
      continue;
    }
    std::uint32_t payload = leaves++;
    if (task.classes > 0) {
      const std::int32_t label = leaves_.labels[payload];
      payload = label >= 0 ? label : task.classes + mixed_starts_.size() - 1;
      if (label < 0) mixed_starts_.push_back(mixed_starts_.back() + -label);
    }
    nodes_[place] = {payload, LinkLayout::leaf_link};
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
