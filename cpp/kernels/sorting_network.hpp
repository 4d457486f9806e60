// Sorts each lane of an array of vectors, by Batcher's odd-even merge sort. Short runs are sorted
// and merged by straight code, which keeps them in registers.
#pragma once

#include <cstdint>

#include "simd/vector.hpp"

namespace hornbeam {
namespace {

// In each of these, the vectors lie Stride values apart, and Size is a power of 2.
constexpr int straight_sort = 16;
constexpr int straight_merge = 32;

template <class T>
[[gnu::always_inline]] inline void order_pair(T* low, T* high) {
  const Vector<T> a = load(low);
  const Vector<T> b = load(high);
  store(low, min(a, b));
  store(high, max(a, b));
}

template <int Size, int Stride, class T>
void merge_halves(T* values);

template <int Size, int Stride, class T>
[[gnu::always_inline]] inline void merge_in_line(T* values) {
  if constexpr (Size == 2) {
    order_pair(values, values + Stride);
  } else {
    if constexpr (Size <= straight_merge) {
      merge_in_line<Size / 2, 2 * Stride>(values);
      merge_in_line<Size / 2, 2 * Stride>(values + Stride);
    } else {
      merge_halves<Size / 2, 2 * Stride>(values);
      merge_halves<Size / 2, 2 * Stride>(values + Stride);
    }
#pragma GCC unroll 16
    for (int i = Stride; i < (Size - 1) * Stride; i += 2 * Stride)
      order_pair(values + i, values + i + Stride);
  }
}

template <int Size, int Stride, class T>
[[gnu::noinline]] void merge_halves(T* values) {
  merge_in_line<Size, Stride>(values);
}

template <int Size, int Stride, class T>
[[gnu::always_inline]] inline void sort_in_line(T* values) {
  if constexpr (Size > 1) {
    constexpr int half = Size / 2 * Stride;
    sort_in_line<Size / 2, Stride>(values);
    sort_in_line<Size / 2, Stride>(values + half);
    merge_in_line<Size, Stride>(values);
  }
}

// Sorts the first `count` vectors, of at most Size. Those that follow, up to the next power of 2,
// must hold the highest value.
template <int Size, int Stride, class T>
[[gnu::noinline]] void sort_lanes(T* values, std::int32_t count) {
  if constexpr (Size > 1) {
    if (count <= Size / 2) return sort_lanes<Size / 2, Stride>(values, count);
  }
  if constexpr (Size <= straight_sort) {
    sort_in_line<Size, Stride>(values);
  } else {
    constexpr int half = Size / 2 * Stride;
    sort_lanes<Size / 2, Stride>(values, Size / 2);
    sort_lanes<Size / 2, Stride>(values + half, count - (Size / 2));
    merge_halves<Size, Stride>(values);
  }
}

}  // namespace
}  // namespace hornbeam
