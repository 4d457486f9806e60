// The range by which a Mondrian tree measures a column.
#pragma once

#include <cstddef>

namespace hornbeam {

// Some rows of one column, with the least and the greatest of them.
struct ColumnValues {
  const double* first;
  std::size_t stride;
  std::size_t rows;
  double low;
  double high;
};

// The range without outliers, or 0 if the column is constant but for rounding.
double robust_range(const ColumnValues& column);

// Whether its last rows all lie on one side of its first ones, as those of a timestamp do.
bool has_trend(const ColumnValues& column);

}  // namespace hornbeam
