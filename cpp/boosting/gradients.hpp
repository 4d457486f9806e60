// One output's gradients and hessians, exact and as words (see kernels/boosting_types.hpp).
//
// Words hold whole *units*, so their sums are exact in any order, and the tree does not depend on
// the threads. Rounding is dithered, so that small values count in the mean. A node whose values
// are all small gets finer units of its own, and leaf values come from the exact ones.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "boosting/objective.hpp"
#include "core/buffer.hpp"
#include "kernels/boosting_types.hpp"

namespace hornbeam::boosting {

using RowList = std::span<const std::int32_t>;

// The units per 1, as powers of 2.
struct Scale {
  int gradient = 0;
  int hessian = 0;

  // The finest at which `rows` values up to `largest` fit a word each, and 32 bits together.
  static Scale to_fit(GradientPair largest, std::int32_t rows);
};

// Sums with 32 more bits than a unit.
struct FineSums {
  static constexpr int extra_bits = 32;

  std::int64_t gradient = 0;
  std::int64_t hessian = 0;
};

class Gradients {
 public:
  explicit Gradients(std::int32_t rows) : gradients_(rows), hessians_(rows), words_(rows) {}

  // Each tree has its own dither.
  void start(std::uint64_t tree) { tree_ = tree; }

  GradientPair compute(const Objective& objective, std::int32_t output, std::int32_t first,
                       std::int32_t count) {
    return objective.differentiate(output, first, count, gradients_.data(), hessians_.data());
  }

  // For a run of rows that starts at a multiple of Objective::row_step, or for a list.
  void quantise(std::int32_t first, std::int32_t count, Scale scale);
  void quantise(RowList rows, Scale scale);

  [[nodiscard]] const Word* words() const { return words_.data(); }
  [[nodiscard]] GradientPair largest(RowList rows) const;
  [[nodiscard]] BinSums total(RowList rows) const;
  void add_fine_sums(RowList rows, Scale scale, FineSums& sums) const;

 private:
  [[nodiscard]] const double* dither_of(std::int32_t row, int field) const;

  Buffer<double> gradients_;
  Buffer<double> hessians_;
  Buffer<Word> words_;
  std::uint64_t tree_ = 0;
};

inline BinSums operator+(BinSums a, BinSums b) {
  return {a.gradient + b.gradient, a.hessian + b.hessian, a.count + b.count};
}

inline BinSums operator-(BinSums a, BinSums b) {
  return {a.gradient - b.gradient, a.hessian - b.hessian, a.count - b.count};
}

inline GradientPair larger_of(GradientPair a, GradientPair b) {
  return {std::max(a.gradient, b.gradient), std::max(a.hessian, b.hessian)};
}

}  // namespace hornbeam::boosting
