// A column as the histogram grower sees it: a small bin number for each row.
#pragma once

#include <cstdint>
#include <vector>

#include "core/buffer.hpp"
#include "data/bin_edges.hpp"

namespace hornbeam::boosting {

struct Feature {
  static constexpr std::int32_t every_output = -1;

  std::int32_t column = 0;
  std::int32_t output = every_output;  // whose trees may use it
  std::int32_t bins = 0;               // of values; the next is that of missing ones
  bool is_unordered = false;           // whether any set of bins may go left

  BinEdges edges;                             // of a numeric column
  std::vector<std::uint8_t> bin_of_category;  // of a categorical one; the last is for missing

  // Each row's bin. A sparse table's emptier columns have only the entries.
  Buffer<std::uint8_t> by_row;

  // Of a column that is mostly zeros, the rows that are not in the bin of zero. A histogram adds
  // only those, and that bin gets what is left of the node's total.
  bool is_mostly_zeros = false;
  std::uint8_t zero_bin = 0;
  std::vector<std::int32_t> entry_rows;
  std::vector<std::uint8_t> entry_bins;

  std::int32_t size = 0;         // its bins, with padding
  std::int64_t offset = 0;       // among all features' bins
  std::int64_t tile_offset = 0;  // among the packed sums of its tile
};

}  // namespace hornbeam::boosting
