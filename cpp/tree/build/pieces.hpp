// The rows of a multiway tree's nodes. A row whose value is missing goes down every branch of a
// split, as *pieces* that share its weight in proportion to the branches' known weights.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "tree/build/draft.hpp"
#include "tree/split/node_columns.hpp"

namespace hornbeam {

struct PieceRange {
  std::int32_t begin;
  std::int32_t size;
};

// A stack: what a split adds stays until the stack is cut back.
class Pieces {
 public:
  explicit Pieces(const Growth& growth) : growth_(growth), columns_(growth), meter_(growth) {}

  PieceRange assign(const Rows& rows);

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(positions_.size()); }
  void cut_back(std::int32_t size);

  [[nodiscard]] const std::int32_t* positions(PieceRange range) const {
    return positions_.data() + range.begin;
  }
  [[nodiscard]] std::span<const double> weights(PieceRange range) const {
    return std::span(weights_).subspan(range.begin, range.size);
  }

  // Each branch's pieces, until the next call. `range` keeps its own, in some order.
  std::span<const PieceRange> deal(const DraftSplit& split,
                                   std::span<const std::int32_t> categories, PieceRange range);

 private:
  // Writes each piece's branch, or `branches` if its value is missing.
  void find_branches(const DraftSplit& split, std::span<const std::int32_t> categories,
                     PieceRange range, std::int32_t branches);

  const Growth& growth_;
  NodeColumns columns_;
  WorkMeter meter_;
  std::vector<std::int32_t> positions_;
  std::vector<double> weights_;

  Buffer<Key> branch_of_;
  std::vector<PieceRange> children_;
  std::vector<double> known_weights_;
  std::vector<std::int32_t> old_positions_;
  std::vector<double> old_weights_;
};

}  // namespace hornbeam
