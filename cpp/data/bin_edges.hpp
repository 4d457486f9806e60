// A numeric column's bins. A value's bin is the number of edges below it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/table.hpp"
#include "kernels/bin_types.hpp"

namespace hornbeam {

// The most bins of values. One more byte value is left for missing ones.
constexpr std::int32_t max_value_bins = 255;

struct ValueCount {
  double value;
  std::int64_t count;
};

// Edges that give each of the rising `values` its own bin, or else bins of about equal counts.
std::vector<double> choose_edges(std::span<const ValueCount> values, std::int32_t max_bins);

class BinEdges {
 public:
  // The most rows in one call of `bin`.
  static constexpr std::int32_t max_rows = 512;

  BinEdges() = default;
  explicit BinEdges(std::vector<double> rising);

  [[nodiscard]] const std::vector<double>& edges() const { return edges_; }
  [[nodiscard]] std::int32_t bins() const { return static_cast<std::int32_t>(edges_.size()) + 1; }

  [[nodiscard]] std::uint8_t bin_of(double value) const;

  // `column` counts from the block's first. Writes whole groups of bin_group_rows.
  void bin(const Block& block, std::int32_t column, std::int64_t first_row, std::int32_t rows,
           std::uint8_t missing_bin, std::uint8_t* bins) const;

 private:
  std::vector<double> edges_;
  std::int32_t levels_ = 0;
  std::vector<float> float_tree_;    // rounded down, which is exact for float32 values
  std::vector<double> double_tree_;  // empty if every edge is a float32
};

}  // namespace hornbeam
