// A tree while it grows: linked nodes, made in any order, with splits still in terms of rows.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "tree/model/tree.hpp"

namespace hornbeam {

struct GrowingSplit {
  static constexpr std::int32_t no_row = -1;

  std::int32_t column = 0;
  std::int32_t first_child = 0;  // children are adjacent
  // The positions of rows on either side of a threshold that is yet to be placed.
  std::int32_t below = no_row;
  std::int32_t above = no_row;
  double threshold = 0;
  std::int32_t first_category = 0;  // in the growing tree's list
  std::int32_t category_count = 0;
  Key key = 0;  // in a multiway tree: the threshold's rank
  bool missing_left = false;
  std::int32_t node = 0;
};

struct GrowingNode {
  enum class Kind : std::uint8_t { leaf, split, subtree };

  std::int32_t begin;  // its rows
  std::int32_t size;
  Kind kind = Kind::leaf;
  std::int32_t index = 0;  // of its split or subtree
};

// What monotonic constraints leave to a node's value.
struct Bounds {
  double lower = -std::numeric_limits<double>::infinity();
  double upper = std::numeric_limits<double>::infinity();
};

struct GrowingTree {
  std::vector<GrowingNode> nodes;  // the root is first
  std::vector<GrowingSplit> splits;
  std::vector<std::int32_t> categories;
  std::vector<Tree> subtrees;  // parts that were grown separately

  // By node, if they are recorded.
  std::vector<double> values;
  std::vector<double> impurities;
  std::vector<Bounds> bounds;

  void restart(std::int32_t rows) {
    nodes.assign(1, {.begin = 0, .size = rows});
    splits.clear();
    categories.clear();
    values.clear();
    impurities.clear();
    bounds.clear();
  }

  // Makes `node` a split whose children are the next nodes to be added. This and the next write
  // their fields in place, because copying a struct that was just filled stalls the processor.
  GrowingSplit& attach(std::int32_t node) {
    nodes[node].kind = GrowingNode::Kind::split;
    nodes[node].index = static_cast<std::int32_t>(splits.size());
    GrowingSplit& split = splits.emplace_back();
    split.node = node;
    split.first_child = static_cast<std::int32_t>(nodes.size());
    return split;
  }

  void add_leaf(std::int32_t begin, std::int32_t size) {
    GrowingNode& leaf = nodes.emplace_back();
    leaf.begin = begin;
    leaf.size = size;
  }

  [[nodiscard]] std::span<const std::int32_t> categories_of(const GrowingSplit& split) const {
    return std::span(categories).subspan(split.first_category, split.category_count);
  }

  [[nodiscard]] Bounds bounds_of(std::int32_t node) const {
    return bounds.empty() ? Bounds{} : bounds[node];
  }
};

}  // namespace hornbeam
