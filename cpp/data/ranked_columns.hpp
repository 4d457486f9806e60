// Each column as dense ranks, in the narrowest integer that holds them. Split search reads only
// these, so it is exact in the column's own precision and blind to its unit and offset.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>
#include <vector>

#include "core/buffer.hpp"
#include "core/job.hpp"
#include "core/table.hpp"
#include "kernels/split_types.hpp"

namespace hornbeam {

struct RankedColumn {
  ColumnRanks view{};
  Buffer<std::byte> storage;
  std::variant<std::vector<float>, std::vector<double>> values;  // by rank, without NaN

  [[nodiscard]] double value(Key rank) const {
    return std::visit([&](const auto& list) -> double { return list[rank]; }, values);
  }

  void prefetch(Key rank) const {
    std::visit([&](const auto& list) { __builtin_prefetch(list.data() + rank); }, values);
  }
};

// Position i of every column holds the table's row order[i]. Refuses infinities.
std::vector<RankedColumn> rank_columns(Job& job, const Table& table,
                                       std::span<const std::int32_t> order);

}  // namespace hornbeam
