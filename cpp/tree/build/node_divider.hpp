// Carries out a binary split: partitions the node's rows in place, and adds its test and children.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/require.hpp"
#include "tree/model/growing_tree.hpp"
#include "tree/split/division.hpp"

namespace hornbeam {

class NodeDivider {
 public:
  explicit NodeDivider(const BuildContext& context) : context_(context) {}

  void divide(GrowingTree& growing, std::int32_t index, const Rows& rows, std::int32_t column,
              const Division& division) {
    const Partition parts = kernels_.partition(
        division.keys, rows.size, division.last_left, division.left_from, rows.positions,
        rows.counts, scratch_.reserve(std::size_t{2} * (rows.size + max_lanes)));
    // With no missing value to learn from, one goes with the most rows, as in scikit-learn.
    const bool mostly_left = 2 * parts.left_rows > rows.size;
    const Method method = context_.settings.method;
    GrowingSplit& split = growing.attach(index);
    split.column = column;
    split.threshold = division.threshold;
    split.missing_left = division.has_missing ? division.missing_left : mostly_left;
    if (division.categories != nullptr) {
      if (!division.has_missing && method == Method::isolating) split.missing_left = !mostly_left;
      std::vector<std::int32_t>& categories = growing.categories;
      split.first_category = static_cast<std::int32_t>(categories.size());
      division.categories->list(!split.missing_left, categories);
      require(categories.size() < 2 * TrainingSet::max_rows,
              "The tree's splits list too many categories.");
      split.category_count = static_cast<std::int32_t>(categories.size()) - split.first_category;
    } else if (method == Method::best && !std::isinf(division.threshold)) {
      split.below = parts.below;
      split.above = parts.above;
    }
    const std::int32_t begin = growing.nodes[index].begin;
    growing.add_leaf(begin, parts.left_rows);
    growing.add_leaf(begin + parts.left_rows, rows.size - parts.left_rows);
  }

 private:
  const BuildContext& context_;
  const RowKernels& kernels_ = kernels().rows;
  Buffer<std::int32_t> scratch_;
};

}  // namespace hornbeam
