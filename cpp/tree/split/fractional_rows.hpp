// The rows of a multiway tree's nodes. A row whose value is missing goes down every branch of a
// split, and its weight is divided in proportion to the branches' known weights.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "tree/model/growing_tree.hpp"
#include "tree/split/node_columns.hpp"

namespace hornbeam {

struct RowRange {
  std::int32_t begin;
  std::int32_t size;
};

// A stack: what a split adds stays until the stack is truncated.
class FractionalRows {
 public:
  explicit FractionalRows(const BuildContext& context)
      : context_(context), columns_(context), meter_(context) {}

  RowRange assign(const Rows& rows);

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(positions_.size()); }
  void truncate(std::int32_t size);

  [[nodiscard]] const std::int32_t* positions(RowRange range) const {
    return positions_.data() + range.begin;
  }
  [[nodiscard]] std::span<const double> weights(RowRange range) const {
    return std::span(weights_).subspan(range.begin, range.size);
  }

  // Each branch's rows, until the next call. `range` keeps its own, in some order.
  std::span<const RowRange> distribute(const GrowingSplit& split,
                                       std::span<const std::int32_t> categories, RowRange range);

 private:
  // Writes each row's branch, or `branches` if its value is missing.
  void find_branches(const GrowingSplit& split, std::span<const std::int32_t> categories,
                     RowRange range, std::int32_t branches);

  const BuildContext& context_;
  NodeColumns columns_;
  WorkMeter meter_;
  std::vector<std::int32_t> positions_;
  std::vector<double> weights_;

  Buffer<Key> branch_of_;
  std::vector<RowRange> children_;
  std::vector<double> known_weights_;
  std::vector<std::int32_t> old_positions_;
  std::vector<double> old_weights_;
};

}  // namespace hornbeam
