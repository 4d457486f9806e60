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

struct RankedColumn {
  ColumnRanks view{};
  Buffer<std::byte> storage;
  bool finite = true;
};

// Position i of every column holds the table's row order[i]. Refuses infinities.
std::vector<RankedColumn> rank_columns(Job& job, const Table& table,
                                       std::span<const std::int32_t> order);

}  // namespace hornbeam
