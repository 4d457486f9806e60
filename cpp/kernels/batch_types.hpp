// What the search of small nodes hands to its kernels. Plain aggregates only: see
// kernels/target.cpp.
//
// A *batch* is max_lanes orderings, of the rows of any nodes. Each has one vector lane, and a row
// of it is one *item*: from the highest bits down, the row's key, its count and its *tag*. The tag
// is the row's class, numbered within its node, or for regression its index in the node.
#pragma once

#include <cstdint>

#include "kernels/split_types.hpp"

namespace hornbeam {

using BatchItem = std::uint32_t;

constexpr int item_tag_bits = 6;
constexpr int item_key_shift = 10;
constexpr std::int32_t max_batched_rows = 1 << item_tag_bits;
constexpr std::int32_t max_batched_count = (1 << (item_key_shift - item_tag_bits)) - 1;
// Fills a lane after its last row. Real keys are lower.
constexpr Key padding_key = (1 << (32 - item_key_shift)) - 1;

struct alignas(64) OrderingBatch {
  BatchItem items[max_batched_rows * max_lanes];  // by row and lane
  std::int32_t sizes[max_lanes];
  std::int32_t responses[max_lanes];  // the tag of the class by which categories are ordered
  const double* amounts[max_lanes];   // by tag, a regressor's weighted targets: whole numbers

  std::int32_t rows;        // the largest of the sizes
  std::int32_t indicators;  // how many classes add to a score, or 0 for regression
  std::int32_t min_rows;    // on either side of a split

  // Each lane's best split, the lowest among equals. Its score is -infinity if none is allowed.
  double scores[max_lanes];
  Key keys[max_lanes];

  // Of categories only: their number, and the key that each of the sorted items was given.
  std::int32_t categories[max_lanes];
  Key category_keys[max_batched_rows * max_lanes];
};

// Both sort the items, and score splits by Gini impurity or squared error.
struct BatchKernels {
  void (*split_ranks)(OrderingBatch& batch);
  // The items' keys are categories, which are ordered by their mean response.
  void (*split_categories)(OrderingBatch& batch);
};

}  // namespace hornbeam
