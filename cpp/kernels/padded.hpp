#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>

#include "core/buffer.hpp"
#include "core/steps.hpp"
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

// A matrix of zeros whose rows are padded as the dense kernels need. A huge one is made at once,
// as its memory is first touched by the loops that use it, between their checkpoints.
template <class Real>
class Padded {
 public:
  Padded() = default;
  Padded(std::int32_t rows, std::int32_t columns) : Padded(rows, columns, stride_for(columns)) {}
  Padded(std::int32_t rows, std::int32_t columns, std::ptrdiff_t stride) {
    constexpr std::size_t line_bytes = line_size<Real> * sizeof(Real);
    const std::size_t bytes = round_up(rows * stride, line_size<Real>) * sizeof(Real);
    std::size_t space = line_bytes + bytes + Buffer<Real>::slack_bytes;
    storage_.reset(std::calloc(space, 1));
    void* start = storage_.get();
    if (start == nullptr) throw std::bad_alloc();
    std::align(line_bytes, bytes, start, space);
    prefer_huge_pages(start, bytes);
    view_ = {static_cast<Real*>(start), stride, rows, columns};
  }

  // For a matrix that one step of its first loop would touch all over, or read before writing.
  void touch(Job& job) { fill_zeros(job, view_.data, view_.rows * view_.stride); }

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

  struct Release {
    void operator()(void* data) const { std::free(data); }
  };

  std::unique_ptr<void, Release> storage_;
  Matrix<Real> view_{};
};

}  // namespace hornbeam
