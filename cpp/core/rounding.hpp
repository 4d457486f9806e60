// The scaling policy's test for rounding noise (see _data/scaling.py), for learners that see one
// value at a time. Each instruction set's kernels get their own copy.
#pragma once

namespace hornbeam {
namespace {

// The relative error of a sum of thousands of terms. Float32 has few digits to spare.
constexpr double sum_rounding = 256 * 0x1p-52;
constexpr double float32_sum_rounding = 16 * 0x1p-23;

// Whether x has no more significant bits than this, by Veltkamp's splitting.
inline bool fits_bits(double x, int bits) {
  const double spread = x * (static_cast<double>(1ULL << (53 - bits)) + 1);
  return spread - (spread - x) == x;
}

inline bool equal_but_for_rounding(double a, double b) {
  const double size = __builtin_fmax(__builtin_fabs(a), __builtin_fabs(b));
  const double reach = __builtin_fabs(a - b) / 2;
  // What is left by subtracting two numbers that are equal but for rounding.
  if (size > 1e-20 && size < sum_rounding && fits_bits(a, 10) && fits_bits(b, 10)) return true;
  // Counts and timestamps differ by whole numbers, on an offset of any size.
  if (reach >= 0.5) return false;
  const bool is_single = fits_bits(a, 24) && fits_bits(b, 24);
  return reach <= (is_single ? float32_sum_rounding : sum_rounding) * size;
}

}  // namespace
}  // namespace hornbeam
