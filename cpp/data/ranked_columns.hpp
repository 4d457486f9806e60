// Each column as dense ranks, in the narrowest integer that holds them. Split search reads only
// these, so it is exact in the column's own precision and blind to its unit and offset.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "core/job.hpp"
#include "core/table.hpp"
#include "kernels/split_types.hpp"

namespace hornbeam {

// What a way of splitting needs of a numeric column.
enum class Keep : std::uint8_t {
  ranks,
  ranks_and_values,
  // Ranks and values where the values are few. Otherwise no sort: the column's floats or doubles
  // stand where its ranks would.
  values,
};

struct ColumnPlan {
  Keep keep = Keep::ranks;
  // By column: its number of categories, which are its ranks, or 0. Empty if all are numeric.
  std::vector<std::int32_t> categories;

  [[nodiscard]] std::int32_t categories_of(std::int32_t column) const {
    return categories.empty() ? 0 : categories[column];
  }
};

struct RankedColumn {
  ColumnRanks view{};
  Buffer<std::byte> storage;
  std::vector<double> values;  // by rank, if kept
  bool finite = true;
  bool has_missing = false;
};

// As under Keep::values, but in place and unchecked. Empty unless all columns are floats or
// doubles.
std::vector<RankedColumn> view_columns(const Table& table);

// Position i of every column holds the table's row order[i]. Refuses infinities.
std::vector<RankedColumn> rank_columns(Job& job, const Table& table,
                                       std::span<const std::int32_t> order, const ColumnPlan& plan);

}  // namespace hornbeam
