// Bins for the numeric columns, chosen from the training rows.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "boosting/feature.hpp"
#include "core/job.hpp"
#include "core/table.hpp"

namespace hornbeam::boosting {

struct BinningInput {
  std::span<const Table> tables;  // whose rows follow each other; only the first has training rows
  std::int32_t rows;              // of all tables
  std::span<const std::int32_t> training_rows;
  const std::uint8_t* is_excluded;  // by row, 1 unless it is a training row
  std::int32_t max_bins;
  std::int32_t min_samples_leaf;
};

// One for each of `columns` that a tree could split.
std::vector<Feature> bin_numeric_columns(Job& job, const BinningInput& input,
                                         std::span<const std::int32_t> columns);

}  // namespace hornbeam::boosting
