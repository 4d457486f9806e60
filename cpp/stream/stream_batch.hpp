// The rows that a streaming model is given, and the two forms in which its trees read them.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "core/table.hpp"
#include "stream/example.hpp"

namespace hornbeam {

// Squares of values, times weights, must add up without overflowing.
constexpr double max_stream_value = 1e100;

inline bool is_allowed(double value, bool takes_missing) {
  return takes_missing ? !(std::abs(value) > max_stream_value)
                       : std::abs(value) <= max_stream_value;
}

inline bool is_target(const StreamSettings& settings, double target, std::size_t classes) {
  return settings.classifies() ? target >= 0 && target < static_cast<double>(classes)
                               : is_allowed(target, false);
}

// The row of a batch at which a column is added, and `max_features` from then on.
using NewColumn = std::pair<std::size_t, std::int32_t>;

struct StreamBatch {
  Table table;
  std::span<const std::uint8_t> is_categorical;  // by column
  std::span<const std::int64_t> places;          // in a row of outputs, of each class so far
  std::size_t outputs = 2;  // in a row: class probabilities, or a mean and a variance
  std::span<const double> targets{};
  std::span<const double> weights{};         // empty if all are 1
  std::span<const NewColumn> new_columns{};  // the last ones of the table
};

// Refuses a value that is not allowed.
void check_rows(const Table& table, std::int64_t first, std::int64_t end, bool takes_missing);

// Writes dense rows, with NaN for a missing category.
void read_rows(const StreamBatch& batch, std::size_t first, std::size_t rows, double* out);

inline SparseRow row_of(const SparseCells& cells, std::size_t row) {
  const std::int64_t start = cells.starts[row];
  return {cells.indices.subspan(start, cells.starts[row + 1] - start), cells.values.data() + start};
}

// Rows without their numeric zeros, in CSR form.
struct CompressedRows {
  std::vector<std::int64_t> starts{0};
  std::vector<std::int32_t> columns;
  std::vector<double> values;

  [[nodiscard]] SparseCells cells() const { return {starts, columns, values}; }

  // A dense row, with a value for each of `is_categorical`.
  void add(const double* row, std::span<const std::uint8_t> is_categorical);
  void add(const SparseRow& row);
  void clear();
};

}  // namespace hornbeam
