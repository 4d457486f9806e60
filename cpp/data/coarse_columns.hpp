// Wide columns again, as one byte for each row. A large node of a large table spends its time
// waiting for memory. It reads these bytes instead, and then the exact keys or values of only the
// few rows whose byte leaves the answer open.
#pragma once

#include <cstdint>
#include <vector>

#include "core/buffer.hpp"
#include "core/job.hpp"
#include "data/bin_edges.hpp"
#include "data/training_set.hpp"

namespace hornbeam {

struct CoarseColumn {
  ColumnRanks view{};
  Buffer<std::uint8_t> storage;
  std::int32_t shift = 0;  // a rank's byte is the rank over 2^shift, rounded up
  BinEdges edges;          // a value's byte is its bin
  // Of values: some rows of the first bin, lowest first, and of the last bin, highest first.
  std::vector<std::int32_t> lowest;
  std::vector<std::int32_t> highest;
};

class CoarseColumns {
 public:
  // Whether the table is too large for the cache.
  static bool pays(const TrainingSet& data);

  // Whether a node of this many rows is better read from here.
  static bool suits(std::int32_t rows) { return rows >= 2048; }

  CoarseColumns(Job& job, const TrainingSet& data);

  // Null for a column that is narrow already, is categorical or has missing values.
  [[nodiscard]] const CoarseColumn* find(std::int32_t column) const {
    return columns_[column].view.ranks != nullptr ? &columns_[column] : nullptr;
  }

 private:
  std::vector<CoarseColumn> columns_;
};

}  // namespace hornbeam
