#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "core/buffer.hpp"
#include "kernels/dense_types.hpp"

namespace hornbeam {

constexpr std::ptrdiff_t round_up(std::ptrdiff_t size, std::ptrdiff_t unit) {
  return (size + unit - 1) / unit * unit;
}

template <class T>
Matrix<const T> constant(const Matrix<T>& matrix) {
  return {matrix.data, matrix.stride, matrix.rows, matrix.columns};
}

template <class T>
Matrix<T> some_rows(const Matrix<T>& matrix, std::ptrdiff_t first, std::ptrdiff_t count) {
  return {matrix.data + (first * matrix.stride), matrix.stride, static_cast<std::int32_t>(count),
          matrix.columns};
}

// At most `count` columns from `first` on.
template <class T>
Matrix<T> some_columns(const Matrix<T>& matrix, std::int32_t first, std::int32_t count) {
  return {matrix.data + first, matrix.stride, matrix.rows, std::min(count, matrix.columns - first)};
}

template <class T>
Factor<T> as_factor(const Matrix<const T>& matrix) {
  return {matrix.data, matrix.stride, 1};
}

template <class T>
Factor<T> transposed(const Matrix<const T>& matrix) {
  return {matrix.data, 1, matrix.stride};
}

// A matrix of zeros whose rows are padded as the dense kernels need.
template <class Real>
class Padded {
 public:
  Padded() = default;
  Padded(std::int32_t rows, std::int32_t columns) : Padded(rows, columns, stride_for(columns)) {}
  Padded(std::int32_t rows, std::int32_t columns, std::ptrdiff_t stride) {
    const auto size = static_cast<std::size_t>(round_up(rows * stride, line_size<Real>));
    view_ = {storage_.reserve(size), stride, rows, columns};
    std::fill_n(view_.data, size, Real{0});
  }

  // For a huge matrix, whose first touch takes seconds: calls `pause` every few megabytes.
  template <class Pause>
  static Padded in_steps(std::int32_t rows, std::int32_t columns, const Pause& pause) {
    constexpr std::ptrdiff_t step = 1 << 20;
    Padded matrix;
    const std::ptrdiff_t stride = stride_for(columns);
    const std::ptrdiff_t size = rows * stride;
    matrix.view_ = {matrix.storage_.reserve(size), stride, rows, columns};
    for (std::ptrdiff_t first = 0; first < size; first += step) {
      std::fill_n(matrix.view_.data + first, std::min(step, size - first), Real{0});
      pause();
    }
    return matrix;
  }

  [[nodiscard]] const Matrix<Real>& view() const { return view_; }
  [[nodiscard]] Real* row(std::ptrdiff_t index) const {
    return view_.data + (index * view_.stride);
  }

 private:
  // Long rows take an odd number of lines, so that a column spreads over all the cache's sets.
  static std::ptrdiff_t stride_for(std::int32_t columns) {
    const std::ptrdiff_t lines = round_up(columns, line_size<Real>) / line_size<Real>;
    return (lines > 4 ? lines | 1 : lines) * line_size<Real>;
  }

  Buffer<Real> storage_;
  Matrix<Real> view_{};
};

}  // namespace hornbeam
