// Products whose factors are rounded to bfloat16, and whose sums stay in float32.
//
// Two bfloat16 numbers take the room of one float, and one instruction adds both of their products.
// So each factor is packed into *pairs* along the inner dimension, and matrix.hpp's tiles then
// compute what looks like a float32 product of half the depth.
#pragma once

#include "kernels/dense_types.hpp"
#include "kernels/matrix.hpp"
#include "simd/bfloat16.hpp"

namespace hornbeam {
namespace {

#ifdef __AVX512F__
// What is packed at a time, so that it stays in the first-level cache. The rows are whole tiles and
// whole vectors.
constexpr std::int32_t packed_pairs = 128;
constexpr std::int32_t packed_rows = 48;

// Short runs of long rows defeat the hardware's prefetcher.
constexpr std::ptrdiff_t prefetched_rows = 12;

inline void pair_rows(const Matrix<const float>& from, float* to, std::ptrdiff_t to_stride) {
  for (std::ptrdiff_t i = 0; i < from.rows; i += 2, to += to_stride) {
    const float* row = from.data + (i * from.stride);
    for (std::int32_t j = 0; j < from.columns; j += lanes<float>) {
      __builtin_prefetch(row + (prefetched_rows * from.stride) + j);
      __builtin_prefetch(row + ((prefetched_rows + 1) * from.stride) + j);
      const std::int32_t count = from.columns - j;
      const auto next =
          i + 1 < from.rows ? load_floats(row + from.stride + j, count) : Vector<float>{};
      store(to + j, pair_lanes(load_floats(row + j, count), next));
    }
  }
}

inline void pair_columns(const Matrix<const float>& from, float* to, std::ptrdiff_t to_stride) {
  constexpr int width = lanes<float>;
  for (std::ptrdiff_t i = 0; i < from.rows; ++i, to += to_stride) {
    const float* row = from.data + (i * from.stride);
    for (std::int32_t j = 0; j < from.columns; j += 2 * width) {
      __builtin_prefetch(row + (2 * from.stride) + j);
      __builtin_prefetch(row + (2 * from.stride) + j + width);
      const std::int32_t count = from.columns - j;
      const auto next =
          count > width ? load_floats(row + j + width, count - width) : Vector<float>{};
      store(to + (j / 2), pair_neighbours(load_floats(row + j, count), next));
    }
  }
}

inline void multiply_pairs(const Product<float>& product, Paired paired) {
  if (paired == Paired::both) return multiply<float, true>(product);
  constexpr std::int32_t panel = panel_size<float>;
  alignas(64) float left[packed_rows * packed_pairs];
  alignas(64) float right[packed_pairs * panel];
  const auto [data, row_stride, column_stride] = product.left;
  const auto [out, out_stride, rows, columns] = product.out;
  for (std::int32_t first = 0; first < product.right.rows; first += 2 * packed_pairs) {
    const std::int32_t depth = min(2 * packed_pairs, product.right.rows - first);
    const std::ptrdiff_t stride = product.right.stride;
    pair_rows({product.right.data + (first * stride), stride, depth, columns}, right, panel);
    const float* start = first == 0 ? product.start : out;
    const std::ptrdiff_t start_stride = first == 0 ? product.start_stride : out_stride;
    for (std::int32_t row = 0; row < rows; row += packed_rows) {
      const std::int32_t count = min(packed_rows, rows - row);
      const std::ptrdiff_t corner = (row * row_stride) + (first * column_stride);
      Factor<float> pairs{left, packed_pairs, 1};
      if (paired == Paired::left) {
        pairs = {data + (row * row_stride) + (first / 2), row_stride, 1};
      } else if (column_stride == 1) {
        pair_columns({data + corner, row_stride, count, depth}, left, packed_pairs);
      } else {
        pair_rows({data + corner, column_stride, depth, count}, left, packed_rows);
        pairs = {left, 1, packed_rows};
      }
      multiply_from<true>(Product<float>{pairs,
                                         {right, panel, (depth + 1) / 2, columns},
                                         start == nullptr ? nullptr : start + (row * start_stride),
                                         start_stride,
                                         {out + (row * out_stride), out_stride, count, columns}},
                          0);
    }
  }
}

constexpr Bfloat16Kernels bfloat16_kernels{pair_rows, pair_columns, multiply_pairs};
#else
constexpr Bfloat16Kernels bfloat16_kernels{};
#endif

}  // namespace
}  // namespace hornbeam
