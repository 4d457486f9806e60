// The rows of a multiway tree's nodes. A row whose value is missing goes down every branch of a
// split, and its weight is divided in proportion to the branches' known weights.
//
// At a split with very many branches, those copies would outnumber the rows hundreds of times, and
// each would weigh almost nothing. A light branch then gets only a sample of them, which gives
// each class the same total weight as all the copies would.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "tree/model/growing_tree.hpp"
#include "tree/split/node_columns.hpp"

namespace hornbeam {

// A column with at most this many categories has a branch even for those that the node lacks. In a
// larger one they share a branch, or the empty leaves could outnumber the rows many times over.
constexpr std::int32_t max_listed_categories = 64;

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

  // Puts the missing rows in order of class, and fills class_ends_ and running_weights_.
  void group_by_class(RowRange missing);
  // Adds about `size` of the missing rows to the child, which has `fraction` of their weight.
  void add_sample(RowRange& child, RowRange missing, std::int32_t size, double fraction,
                  double offset);
  void add(RowRange& child, std::int32_t position, double weight) {
    positions_[child.begin + child.size] = position;
    weights_[child.begin + child.size++] = weight;
  }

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
  std::vector<std::int32_t> class_ends_;  // among the missing rows, of each class that they have
  std::vector<double> running_weights_;   // by missing row, from the start of its class
};

}  // namespace hornbeam
