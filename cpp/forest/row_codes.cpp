#include "forest/row_codes.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>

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

void RowCodes::load(const Table& table, std::int64_t first_row, std::int32_t rows) {
  const LinkLayout layout(table.columns);
  stride_ = table.columns + 1;
  slot_mask_ = layout.missing_left - 1;
  distance_shift_ = layout.distance_shift;
  Code* codes = plain_.reserve(std::size_t{stride_} * rows);
  codes_ = codes;
  for (std::int32_t i = 0; i < rows; ++i) codes[offset_of(i)] = lowest_code;
  bool finite = true;
  for (const Block& block : table.blocks) finite = encode(block, first_row, rows) && finite;
  if (finite) return;

  // A double beyond float32's range has an infinity's code too, so the table has the last word.
  const auto suspect = [](Code code) {
    return code == infinity_code || code == Code{0} - infinity_code;
  };
  if (std::count_if(codes, codes + offset_of(rows), suspect) > 0) {
    for (std::int64_t row = first_row; row < first_row + rows; ++row) {
      for (std::int32_t column = 0; column < table.columns; ++column) {
        if (std::isinf(table.at(row, column))) refuse_infinity(row, column);
      }
    }
  }
  add_missing_left_copy(rows, layout);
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
