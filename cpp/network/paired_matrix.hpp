// A layer's inputs or deltas in bfloat16, so that they are rounded once and not for every panel.
//
// A product needs its factors in pairs along its inner dimension. That is the columns in the
// forward and backward passes, and the rows in the gradient, so both forms are kept.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/kernels.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {

// One that is default-constructed keeps nothing, and gives matrices without data.
template <class Real>
class PairedMatrix {
 public:
  PairedMatrix() = default;
  PairedMatrix(std::int32_t rows, std::int32_t columns)
      : by_rows_((rows + 1) / 2, columns), by_columns_(rows, (columns + 1) / 2) {}

  // Both take some of the rows, whose `first` is even.
  void pair_rows(const Matrix<const Real>& rows, std::int32_t first) const {
    if constexpr (std::is_same_v<Real, float>) {
      if (is_kept())
        kernels().bfloat16.pair_rows(rows, by_rows_.row(first / 2), by_rows_.view().stride);
    }
  }
  [[nodiscard]] Matrix<const Real> pair_columns(const Matrix<const Real>& rows,
                                                std::int32_t first) const {
    if (!is_kept()) return {};
    const Matrix<Real> pairs = some_rows(by_columns_.view(), first, rows.rows);
    if constexpr (std::is_same_v<Real, float>)
      kernels().bfloat16.pair_columns(rows, pairs.data, pairs.stride);
    return constant(pairs);
  }

  // What `pair_rows` made of the first so many.
  [[nodiscard]] Matrix<const Real> paired_rows(std::ptrdiff_t count) const {
    return constant(some_rows(by_rows_.view(), 0, (count + 1) / 2));
  }

 private:
  [[nodiscard]] bool is_kept() const { return by_rows_.view().data != nullptr; }

  Padded<Real> by_rows_;
  Padded<Real> by_columns_;
};

}  // namespace hornbeam
