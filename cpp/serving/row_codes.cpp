#include "serving/row_codes.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "core/require.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {
namespace {

// Copies rows of any dtype and layout into row-major floats or doubles.
template <class Real, class T>
void convert(Cells<T> cells, std::int64_t first_row, std::int32_t rows, std::int32_t columns,
             Real* out) {
  if (cells.column_stride == sizeof(T)) {
    cells.column_stride = sizeof(T);  // a constant, so that the compiler vectorises
    for (std::ptrdiff_t i = 0; i < rows; ++i) {
      for (std::int32_t j = 0; j < columns; ++j) {
        out[(i * columns) + j] = static_cast<Real>(cells(first_row + i, j));
      }
    }
    return;
  }
  for (std::int32_t j = 0; j < columns; ++j) {
    for (std::ptrdiff_t i = 0; i < rows; ++i) {
      out[(i * columns) + j] = static_cast<Real>(cells(first_row + i, j));
    }
  }
}

}  // namespace

RowCodes::RowCodes(const Table& table, const Task& task, bool allows_infinity)
    : table_(table), task_(task), allows_infinity_(allows_infinity) {}

// The last block's entries are wiped one by one, so that a row costs only what it holds.
bool RowCodes::scatter(std::int64_t first_row, std::int32_t rows) {
  Code* codes = plain_.data();
  if (rows > zeroed_rows_) {
    std::fill_n(codes, std::size_t{stride_} * rows, zero_code);
    zeroed_rows_ = rows;
  } else {
    for (const std::size_t place : scattered_) codes[place] = zero_code;
  }
  const SparseCells& cells = table_.sparse;
  const std::int64_t first = cells.starts[first_row];
  const std::int64_t count = cells.starts[first_row + rows] - first;
  require(count <= std::ptrdiff_t{table_.columns} * rows, "The sparse matrix repeats entries.");
  scattered_.resize(count);
  if (count == 0) return true;
  const Lines values{cells.values.data() + first, 0, 1, static_cast<std::int32_t>(count)};
  const bool finite = kernels_.encode_doubles(values, nonzeros_.reserve(count), 0);
  for (std::int64_t row = 0, i = 0; row < rows; ++row) {
    for (; first + i < cells.starts[first_row + row + 1]; ++i) {
      scattered_[i] = (row * stride_) + 1 + cells.indices[first + i];
      codes[scattered_[i]] = nonzeros_[i];
    }
  }
  return finite;
}

void RowCodes::encode_categories(std::int32_t column, std::int64_t first_row, std::int32_t rows) {
  const std::int32_t categories = task_.categories[column];
  const Code missing =
      categories <= max_few_categories ? few_categories_code : many_categories_code;
  const Block& block = table_.block_of(column);
  block.visit([&, codes = plain_.data() + 1 + column, stride = stride_](auto cells) {
    for (std::size_t i = 0; i < static_cast<std::size_t>(rows); ++i) {
      const auto value = static_cast<double>(cells(first_row + i, column - block.first_column));
      const std::int32_t category = category_of(value, categories);
      codes[i * stride] = missing + (category < categories ? category + 1 : 0);
    }
  });
}

bool RowCodes::encode(const Block& block, std::int64_t first_row, std::int32_t rows) {
  return block.visit([&]<class T>(Cells<T> cells) {
    constexpr bool narrow = std::is_same_v<T, float> || sizeof(T) <= 2;
    using Real = std::conditional_t<narrow, float, double>;
    Lines lines{cells.address(first_row, 0), cells.row_stride, rows, block.columns};
    if (!std::is_same_v<T, Real> || (block.columns > 1 && cells.column_stride != sizeof(T))) {
      lines.stride = std::ptrdiff_t{block.columns} * sizeof(Real);
      auto* copy = reinterpret_cast<Real*>(converted_.reserve(lines.stride * rows));
      convert(cells, first_row, rows, block.columns, copy);
      lines.data = copy;
    }
    const auto kernel = narrow ? kernels_.encode_floats : kernels_.encode_doubles;
    return kernel(lines, plain_.data() + 1 + block.first_column, stride_);
  });
}

void RowCodes::load(std::int64_t first_row, std::int32_t rows) {
  const Table& table = table_;
  const LinkLayout layout(table.columns);
  stride_ = table.columns + 1;
  slot_mask_ = layout.missing_left - 1;
  distance_shift_ = layout.distance_shift;
  Code* codes = plain_.reserve(std::size_t{stride_} * rows);
  codes_ = codes;
  bool finite = !table.is_sparse() || scatter(first_row, rows);
  for (std::int32_t i = 0; i < rows; ++i) codes[offset_of(i)] = lowest_code;
  for (const Block& block : table.blocks) {
    if (block.columns == 1 && task_.categories_of(block.first_column) > 0) continue;
    finite = encode(block, first_row, rows) && finite;
  }
  for (std::int32_t column = 0; column < std::ssize(task_.categories); ++column) {
    if (task_.categories[column] > 0) encode_categories(column, first_row, rows);
  }
  if (!finite) {
    if (!allows_infinity_) refuse_infinite_codes(first_row, rows);
    add_missing_left_copy(rows, layout);
  }
  if (!task_.categories.empty())
    kernels_.find_masks(codes_, offset_of(rows), masks_.reserve(offset_of(rows)));
}

// A double beyond float32's range has an infinity's code too, so the table has the last word.
void RowCodes::refuse_infinite_codes(std::int64_t first_row, std::int32_t rows) const {
  const auto suspect = [](Code code) {
    return code == infinity_code || code == Code{0} - infinity_code;
  };
  if (std::count_if(codes_, codes_ + offset_of(rows), suspect) > 0)
    refuse_infinities(table_, first_row, rows);
}

void RowCodes::add_missing_left_copy(std::int32_t rows, const LinkLayout& layout) {
  const std::size_t width = stride_;
  stride_ += layout.missing_left;
  slot_mask_ |= layout.missing_left;
  Code* doubled = doubled_.reserve(std::size_t{stride_} * rows);
  for (std::int32_t i = 0; i < rows; ++i) {
    const Code* row = codes_ + (i * width);
    std::copy_n(row, width, doubled + offset_of(i));
    std::replace_copy(row, row + width, doubled + offset_of(i) + layout.missing_left, missing_code,
                      lowest_code);
  }
  codes_ = doubled;
}

}  // namespace hornbeam
