// Reading and summarising rows of numbers. See dense_types.hpp.
#pragma once

#include "kernels/dense_types.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

// Uses the widest vector that fits in the row, so that nothing outside the user's array is read.
template <class T, class Real, int Lanes = lanes<double>>
bool standardise(const void* values, const double* centres, const double* factors,
                 std::int32_t size, Real* out) {
  if constexpr (Lanes > 1) {
    if (size < Lanes) return standardise<T, Real, Lanes / 2>(values, centres, factors, size, out);
  }
  using Result = Vector<Real, Lanes>;
  decltype(Result{} < 0) spoilt{};
  for (std::int32_t i = 0; i < size; i += Lanes) {
    const std::ptrdiff_t at = min(i, size - Lanes);
    Vector<T, Lanes> raw;
    __builtin_memcpy(&raw, static_cast<const char*>(values) + (at * sizeof(T)), sizeof(raw));
    const auto wide = convert<double>(raw);
    const Result result = convert<Real>((wide - load<double, Lanes>(centres + at)) *
                                        load<double, Lanes>(factors + at));
    store(out + at, result);
    // All bits are clear for a finite number, and some are set for NaN or an infinity.
    spoilt |=
        reinterpret_cast<decltype(spoilt)>(result - result);  // NOLINT(misc-redundant-expression)
  }
  return reduce(spoilt, [](auto a, auto b) { return a | b; }) == 0;
}

inline void add_column_sums(const Matrix<const double>& values, const double* weights,
                            const double* centres, const ColumnSums& totals) {
  for (std::int32_t j = 0; j < values.columns; j += lanes<double>) {
    const Doubles centre = load(centres + j);
    Doubles sums{};
    Doubles squares{};
    Doubles largest = load(totals.largest + j);
    Doubles not_binary = load(totals.not_binary + j);
    for (std::ptrdiff_t i = 0; i < values.rows; ++i) {
      const Doubles value = load(values.data + (i * values.stride) + j);
      const Doubles raw = value + centre;
      const Doubles off = raw * (raw - 1);
      sums += value * weights[i];
      squares += value * weights[i] * value;
      largest = max(largest, max(value, -value));
      not_binary = max(not_binary, max(off, -off));
    }
    store(totals.sums + j, load(totals.sums + j) + sums);
    store(totals.squares + j, load(totals.squares + j) + squares);
    store(totals.largest + j, largest);
    store(totals.not_binary + j, not_binary);
  }
}

}  // namespace
}  // namespace hornbeam
