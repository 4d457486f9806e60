// The ranks again, row by row. Deep in a tree a node's rows lie far apart, so that reading a column
// costs a cache miss per row. Here one miss brings in many of the row's columns, and a small
// subtree stays in cache until it is finished.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "core/job.hpp"
#include "data/ranked_columns.hpp"

namespace hornbeam {

class RankedRows {
 public:
  // Whether trees of at most this depth would repay the time and memory of the copy.
  static bool pays(std::span<const RankedColumn> columns, std::int32_t rows,
                   std::int32_t max_depth);

  RankedRows(Job& job, std::span<const RankedColumn> columns, std::int32_t rows);

  // Whether a node of this many rows is better read from here.
  [[nodiscard]] bool suits(std::int32_t rows) const { return rows * row_bytes_ <= cache_bytes; }

  [[nodiscard]] const ColumnRanks& view(std::int32_t column) const { return views_[column]; }

 private:
  // About a second-level cache. From half to three times this measures the same.
  static constexpr std::size_t cache_bytes = 1 << 20;

  Buffer<std::byte> storage_;
  std::size_t row_bytes_ = 0;
  std::vector<ColumnRanks> views_;
};

}  // namespace hornbeam
