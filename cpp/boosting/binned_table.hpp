// The features' bins, kept twice: by column for partitioning rows, and in *tiles* for histograms.
//
// A dense tile has up to 16 bytes for each row, so that its packed sums fit the first-level cache.
// Each byte is the bin of a feature, or of a *bundle*: features that are mostly zeros and never
// have entries in the same row, as one-hot columns do (Ke et al. 2017). Where that would take too
// many bundles, one sparse tile lists each row's entries instead.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "boosting/feature.hpp"
#include "boosting/numeric_features.hpp"
#include "boosting/objective.hpp"

namespace hornbeam::boosting {

struct Tile {
  static constexpr std::int32_t max_width = 16;
  // A little over 256, so that one bin of different features does not share a cache set.
  static constexpr std::ptrdiff_t packed_stride = 264;

  std::int32_t first = 0;  // feature
  std::int32_t end = 0;

  std::int32_t width = 0;  // 0 if it is sparse
  Buffer<std::uint8_t> bins;

  // Of the sparse tile. Its entries are places among its features' bins.
  std::vector<std::int64_t> starts;
  Buffer<std::uint32_t> entries;

  [[nodiscard]] bool is_sparse() const { return width == 0; }
};

struct BinnedTable {
  // `categories` has each column's number of them, 0 if it is numeric, or is empty if all are.
  BinnedTable(Job& job, std::span<const Table> tables, std::span<const std::int32_t> categories,
              const Objective& objective, std::int32_t max_bins, std::int32_t min_samples_leaf);

  std::int32_t rows;
  std::int32_t columns;
  std::vector<Feature> features;
  std::vector<Tile> tiles;
  std::int64_t total_bins = 0;
  double cells_per_row = 0;  // that a histogram adds
};

}  // namespace hornbeam::boosting
