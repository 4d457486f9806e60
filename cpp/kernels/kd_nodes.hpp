// One query against a k-d tree's node or leaf. PairKernels in pair_types.hpp states what each does.
#pragma once

#include "kernels/pair_types.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

// Stores `Size` keys, given difference(column, first lane, the query's value).
template <std::size_t Size, class Real, class Difference>
[[gnu::always_inline]] inline void store_keys(const Probe<Real>& probe, Real* keys,
                                              const Difference& difference) {
  using V = Vector<Real>;
  constexpr int vectors = Size / lanes<Real>;
  const auto add_up = [&](auto add) {
    V totals[vectors] = {};
    for (std::size_t j = 0; j < static_cast<std::size_t>(probe.columns); ++j) {
      const V value = broadcast(probe.values[j]);
#pragma GCC unroll 16
      for (int i = 0; i < vectors; ++i)
        totals[i] = add(totals[i], difference(j, i * lanes<Real>, value));
    }
#pragma GCC unroll 16
    for (int i = 0; i < vectors; ++i) store(keys + (i * lanes<Real>), totals[i]);
  };
  if (probe.power == 2) return add_up([](V total, V x) { return multiply_add(x, x, total); });
  if (probe.power == 1) return add_up([](V total, V x) { return total + max(x, -x); });
  add_up([](V total, V x) { return max(total, max(x, -x)); });
}

// Keys are not negative, so their leading 32 bits have their order as integers.
template <class Real>
std::int32_t leading_bits(Real key) {
  if constexpr (sizeof(Real) == sizeof(std::int32_t)) {
    return __builtin_bit_cast(std::int32_t, key);
  } else {
    return static_cast<std::int32_t>(__builtin_bit_cast(std::int64_t, key) >> 32);
  }
}

template <class Real>
[[gnu::flatten]] void measure_boxes(const Real* boxes, const Probe<Real>& probe, Real* keys,
                                    std::uint8_t* order) {
  store_keys<node_children>(probe, keys, [=](std::size_t j, int first, Vector<Real> value) {
    const Real* lows = boxes + (2 * j * node_children) + first;
    return value - min(max(value, load(lows)), load(lows + node_children));
  });
  // With the child's number as its last bits no two codes are equal, and counting gives the ranks.
  constexpr int children = node_children;
  constexpr int width = lanes<std::int32_t>;
  std::int32_t codes[children];
  std::int32_t ranks[children];
  for (int i = 0; i < children; ++i) codes[i] = (leading_bits(keys[i]) & 0x7FFFFFF0) | i;
  for (int first = 0; first < children; first += width) {
    const Ints some = load(codes + first);
    Ints under[2] = {};
#pragma GCC unroll 16
    for (int i = 0; i < children; ++i) under[i % 2] -= (broadcast(codes[i]) - some) >> 31;
    store(ranks + first, under[0] + under[1]);
  }
#pragma GCC unroll 16
  for (int i = 0; i < children; ++i) order[ranks[i]] = static_cast<std::uint8_t>(i);
}

template <class Real>
[[gnu::flatten]] std::uint64_t measure_leaf(const Real* rows, const Probe<Real>& probe,
                                            Real* keys) {
  const auto limit = reinterpret_cast<Ints>(broadcast(probe.limit));
  store_keys<leaf_rows>(probe, keys, [=](std::size_t j, int first, Vector<Real> value) {
    return value - load(rows + (j * leaf_rows) + first);
  });
  constexpr int words = sizeof(Real) / sizeof(std::int32_t);
  std::uint64_t failed = 0;
#pragma GCC unroll 16
  for (std::size_t i = 0; i < leaf_rows; i += lanes<Real>) {
    failed |= std::uint64_t{bits_less(limit, reinterpret_cast<Ints>(load(keys + i)))}
              << (i * words);
  }
  return ~failed & (words == 1 ? 0xFFFFFFFF : 0xAAAAAAAAAAAAAAAA);
}

}  // namespace
}  // namespace hornbeam
