#include "stream/stream_batch.hpp"

#include <algorithm>
#include <limits>
#include <type_traits>

#include "core/finite.hpp"

namespace hornbeam {

void read_rows(const StreamBatch& batch, std::size_t first, std::size_t rows, double* out) {
  const Table& table = batch.table;
  const std::size_t columns = table.columns;
  if (table.is_sparse()) std::fill_n(out, rows * columns, 0);
  for (std::size_t i = 0; table.is_sparse() && i < rows; ++i) {
    for (auto at = table.sparse.starts[first + i]; at < table.sparse.starts[first + i + 1]; ++at)
      out[(i * columns) + table.sparse.indices[at]] = table.sparse.values[at];
  }
  for (const Block& block : table.blocks) {
    block.visit([&](auto cells) {
      for (std::size_t i = 0; i < rows; ++i) {
        for (std::int32_t j = 0; j < block.columns; ++j)
          out[(i * columns) + block.first_column + j] = static_cast<double>(cells(first + i, j));
      }
    });
  }
  for (std::size_t j = 0; j < columns; ++j) {
    for (std::size_t i = 0; batch.is_categorical[j] != 0 && i < rows; ++i) {
      if (double& category = out[(i * columns) + j]; category < 0)
        category = std::numeric_limits<double>::quiet_NaN();
    }
  }
}

void check_rows(const Table& table, std::int64_t first, std::int64_t end, bool takes_missing) {
  const auto check = [&](double value, std::int64_t row, std::int32_t column) {
    if (is_allowed(value, takes_missing)) [[likely]]
      return;
    refuse_cell(table, row, column,
                std::isnan(value) ? "NaN" : "infinity, or a value beyond 1e100");
  };
  for (std::int64_t row = first; table.is_sparse() && row < end; ++row) {
    for (auto at = table.sparse.starts[row]; at < table.sparse.starts[row + 1]; ++at)
      check(table.sparse.values[at], row, table.sparse.indices[at]);
  }
  for (const Block& block : table.blocks) {
    block.visit([&]<class T>(Cells<T> cells) {
      if constexpr (std::is_floating_point_v<T>) {
        if (sizeof(T) == sizeof(float) &&
            is_plainly_finite(cells, first, end - first, block.columns))
          return;
        for (std::int64_t row = first; row < end; ++row) {
          for (std::int32_t j = 0; j < block.columns; ++j)
            check(cells(row, j), row, block.first_column + j);
        }
      }
    });
  }
}

void CompressedRows::add(const double* row, std::span<const std::uint8_t> is_categorical) {
  for (std::int32_t j = 0; j < std::ssize(is_categorical); ++j) {
    if (row[j] == 0 && is_categorical[j] == 0) continue;
    columns.push_back(j);
    values.push_back(row[j]);
  }
  starts.push_back(std::ssize(columns));
}

void CompressedRows::add(const SparseRow& row) {
  for (std::size_t i = 0; i < row.columns.size(); ++i) {
    if (row.values[i] == 0) continue;
    columns.push_back(row.columns[i]);
    values.push_back(row.values[i]);
  }
  starts.push_back(std::ssize(columns));
}

void CompressedRows::clear() {
  starts.resize(1);
  columns.clear();
  values.clear();
}

}  // namespace hornbeam
