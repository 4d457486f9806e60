// A read-only view of the user's data, in the dtypes and layout in which it arrived.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/finite.hpp"

namespace hornbeam {

enum class Dtype : std::uint8_t { f32, f64, i8, u8, i16, u16, i32, u32, i64, u64 };

// Whether a float holds every value of the type.
inline bool fits_float(Dtype dtype) { return dtype != Dtype::f64 && dtype <= Dtype::u16; }

template <class T>
struct Cells {
  using Value = T;

  const std::byte* data;
  std::ptrdiff_t row_stride;  // in bytes, of either sign
  std::ptrdiff_t column_stride;

  [[nodiscard]] const std::byte* address(std::ptrdiff_t row, std::ptrdiff_t column) const {
    return data + (row * row_stride) + (column * column_stride);
  }

  T operator()(std::ptrdiff_t row, std::ptrdiff_t column) const {
    T value;  // copied, as a field of a packed record array is not aligned
    std::memcpy(&value, address(row, column), sizeof(T));
    return value;
  }
};

// Adjacent columns of one dtype: a whole array, or one column of a frame.
struct Block {
  const std::byte* data;
  Dtype dtype;
  std::ptrdiff_t row_stride;
  std::ptrdiff_t column_stride;
  std::int32_t first_column;
  std::int32_t columns;

  template <class T>
  [[nodiscard]] Cells<T> cells() const {
    return {data, row_stride, column_stride};
  }

  // Calls `visitor` with the Cells of this block's dtype.
  template <class Visitor>
  decltype(auto) visit(const Visitor& visitor) const {
    switch (dtype) {
      case Dtype::f32: return visitor(cells<float>());
      case Dtype::f64: return visitor(cells<double>());
      case Dtype::i8: return visitor(cells<std::int8_t>());
      case Dtype::u8: return visitor(cells<std::uint8_t>());
      case Dtype::i16: return visitor(cells<std::int16_t>());
      case Dtype::u16: return visitor(cells<std::uint16_t>());
      case Dtype::i32: return visitor(cells<std::int32_t>());
      case Dtype::u32: return visitor(cells<std::uint32_t>());
      case Dtype::i64: return visitor(cells<std::int64_t>());
      case Dtype::u64: break;
    }
    return visitor(cells<std::uint64_t>());
  }
};

// Compressed sparse rows.
struct SparseCells {
  std::span<const std::int64_t> starts;
  std::span<const std::int32_t> indices;
  std::span<const double> values;

  [[nodiscard]] double squared_norm(std::int64_t row) const {
    double total = 0;
    for (std::int64_t i = starts[row]; i < starts[row + 1]; ++i) total += values[i] * values[i];
    return total;
  }

  // SciPy's own flag goes stale if the indices are assigned.
  [[nodiscard]] bool is_sorted() const {
    for (std::size_t row = 1; row < starts.size(); ++row) {
      if (!std::is_sorted(indices.begin() + starts[row - 1], indices.begin() + starts[row]))
        return false;
    }
    return true;
  }

  // Needs each row's indices in rising order.
  [[nodiscard]] double at(std::int64_t row, std::int32_t column) const {
    const auto end = indices.begin() + starts[row + 1];
    const auto found = std::lower_bound(indices.begin() + starts[row], end, column);
    return found != end && *found == column ? values[found - indices.begin()] : 0;
  }
};

struct Table {
  static constexpr std::int32_t max_columns = 1 << 24;

  std::int64_t rows = 0;
  std::int32_t columns = 0;
  std::vector<Block> blocks;  // one in all, one for each column, or none if sparse
  SparseCells sparse{};
  void* names = nullptr;  // the bindings' handle on a frame's column names

  [[nodiscard]] bool is_sparse() const { return blocks.empty(); }

  [[nodiscard]] const Block& block_of(std::int32_t column) const {
    return blocks[blocks.size() == 1 ? 0 : column];
  }

  [[nodiscard]] double at(std::int64_t row, std::int32_t column) const {
    if (is_sparse()) return sparse.at(row, column);
    const Block& block = block_of(column);
    return block.visit(
        [&](auto cells) { return static_cast<double>(cells(row, column - block.first_column)); });
  }
};

// A categorical column holds the numbers of its categories. Anything else in it is missing, which
// gives `categories`.
inline std::int32_t category_of(double value, std::int32_t categories) {
  return value >= 0 && value < categories ? static_cast<std::int32_t>(value) : categories;
}

// A value that a learner cannot take. The bindings put the column's name in place of its number.
struct BadCell : std::invalid_argument {
  BadCell(const std::string& message, void* column_names, std::int32_t index)
      : std::invalid_argument(message), names(column_names), column(index) {}

  void* names;
  std::int32_t column;
};

[[noreturn]] inline void refuse_cell(const Table& table, std::int64_t row, std::int32_t column,
                                     std::string_view what, std::string_view advice = {}) {
  std::string message = "Input X contains " + std::string(what) + " (row " + std::to_string(row) +
                        ", column " + std::to_string(column) + ").";
  if (!advice.empty()) message.append(" ").append(advice);
  throw BadCell(message, table.names, column);
}

// A sparse matrix has no names, and need not give its `table`.
[[noreturn]] inline void refuse_infinity(std::int64_t row, std::int32_t column,
                                         const Table& table = {}) {
  refuse_cell(table, row, column, "infinity",
              "Replace it with a finite value, or with NaN if it is missing.");
}

// A quick test, which also fails if neither the rows nor the columns are each in one piece.
template <class Real>
bool is_plainly_finite(Cells<Real> cells, std::int64_t first_row, std::int64_t rows,
                       std::int64_t columns) {
  cells.data = cells.address(first_row, 0);
  if (cells.column_stride != sizeof(Real) || columns == 1) {
    std::swap(cells.row_stride, cells.column_stride);
    std::swap(rows, columns);
  }
  if (cells.row_stride == columns * std::ptrdiff_t{sizeof(Real)}) columns *= std::exchange(rows, 1);
  bool finite = cells.column_stride == sizeof(Real);
  for (std::int64_t i = 0; finite && i < rows; ++i)
    finite = all_finite<Real>(cells.address(i, 0), columns);
  return finite;
}

inline void refuse_infinities(const Table& table, std::int64_t first_row, std::int64_t rows) {
  for (std::int64_t row = first_row; table.is_sparse() && row < first_row + rows; ++row) {
    const std::int64_t first = table.sparse.starts[row];
    const std::int64_t end = table.sparse.starts[row + 1];
    if (all_finite<double>(table.sparse.values.data() + first, end - first)) continue;
    for (std::int64_t i = first; i < end; ++i) {
      if (std::isinf(table.sparse.values[i])) refuse_infinity(row, table.sparse.indices[i]);
    }
  }
  for (const Block& block : table.blocks) {
    block.visit([&]<class T>(Cells<T> cells) {
      if constexpr (std::is_floating_point_v<T>) {
        if (is_plainly_finite(cells, first_row, rows, block.columns)) return;
        for (std::int64_t row = first_row; row < first_row + rows; ++row) {
          for (std::int32_t j = 0; j < block.columns; ++j) {
            if (std::isinf(cells(row, j))) refuse_infinity(row, block.first_column + j, table);
          }
        }
      }
    });
  }
}

}  // namespace hornbeam
