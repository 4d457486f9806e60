// A chosen split, in the form in which it divides a node's rows.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "tree/split/candidate_split.hpp"
#include "tree/split/node_columns.hpp"

namespace hornbeam {

// Where a split sends the categories of a node. Missing counts as a category.
class CategorySides {
 public:
  explicit CategorySides(const Task& task)
      : side_of_(task.categories.empty() ? 0 : std::ranges::max(task.categories) + 1) {}

  // Takes `count` categories, in any order. Repeats must be adjacent.
  template <class CategoryAt, class IsRightAt>
  void assign(std::int32_t count, const CategoryAt& category_at, const IsRightAt& is_right_at) {
    Key* present = present_.reserve(count);
    std::uint8_t* side_of = side_of_.data();
    std::int32_t size = 0;
    for (std::int32_t i = 0, previous = -1; i < count; ++i) {
      const Key category = present[size] = category_at(i);
      side_of[category] = is_right_at(i) ? 1 : 0;
      size += category != previous ? 1 : 0;
      previous = category;
    }
    size_ = size;
  }

  // 0 for left and 1 for right.
  [[nodiscard]] const std::uint8_t* side_of() const { return side_of_.data(); }

  // Appends one side's categories in rising order.
  void list(bool left, std::vector<std::int32_t>& categories) const {
    const auto first = std::ssize(categories);
    categories.resize(first + size_);
    auto last = categories.begin() + first;
    for (std::int32_t i = 0; i < size_; ++i) {
      *last = present_[i];
      last += side_of_[present_[i]] ^ (left ? 1 : 0);
    }
    categories.erase(last, categories.end());
    if (!std::is_sorted(categories.begin() + first, categories.end()))
      std::sort(categories.begin() + first, categories.end());
  }

 private:
  std::vector<std::uint8_t> side_of_;  // by category
  Buffer<Key> present_;
  std::int32_t size_ = 0;
};

// Rows go left if their key is at most `last_left` or at least `left_from`.
struct Division {
  const Key* keys;
  Key last_left = 0;
  Key left_from = std::numeric_limits<Key>::max();
  bool has_missing = false;
  bool missing_left = false;
  double threshold = 0;  // of a random split, or minus infinity if only missing values go left
  const CategorySides* categories = nullptr;
};

// These two write a key for each of the node's rows.
inline Division divide_ranks(const BuildContext& context, const NodeColumns& columns,
                             std::int32_t column, const CandidateSplit& chosen, Key* keys) {
  const Key missing = context.data.missing_key(column);
  const KeyRange range = columns.keys(column, keys);
  Division division{.keys = keys, .last_left = chosen.key, .has_missing = range.high == missing};
  const bool is_missing_alone = chosen.key < range.low;
  if (is_missing_alone && context.settings.direction_of(column) == 0) {
    division.last_left = missing - 1;  // they go right, unless a constraint orders the sides
  } else if (chosen.ordering() == 1) {
    division.missing_left = true;
    division.left_from = missing;
    if (is_missing_alone) division.threshold = -INFINITY;
  }
  return division;
}

inline Division divide_categories(const BuildContext& context, const NodeColumns& columns,
                                  std::int32_t column, const CategorySides& sides, Key* keys) {
  const Key missing = context.data.missing_key(column);
  const bool has_missing = columns.keys(column, keys).high == missing;
  const std::uint8_t* side_of = sides.side_of();
#pragma GCC unroll 4
  for (std::int32_t i = 0, size = columns.size(); i < size; ++i) keys[i] = side_of[keys[i]];
  return {.keys = keys,
          .has_missing = has_missing,
          .missing_left = has_missing && side_of[missing] == 0,
          .categories = &sides};
}

}  // namespace hornbeam
