// What gradient boosting hands to its kernels. Plain aggregates only: see kernels/target.cpp.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hornbeam {

enum class Loss : std::uint8_t {
  squared_error,
  absolute_error,
  quantile,
  huber,
  poisson,
  gamma,
  binomial,
  exponential,
  multinomial,
};

// Some rows of one output. Every array has a Buffer's slack.
struct LossRows {
  Loss loss;
  double parameter;  // the quantile, Huber's delta, or the multinomial loss's class
  const double* targets;
  const double* weights;  // null if all are 1
  const double* scores;
  const double* peaks;  // the multinomial loss's: see Softmax
  const double* reciprocals;
  std::int32_t count;
};

// A class's probability is exp(score - peak) * reciprocal.
struct Softmax {
  const double* scores;
  std::ptrdiff_t stride;  // from one class to the next
  std::int32_t classes;
  std::int32_t count;
  double* peaks;
  double* reciprocals;
  double* exponentials = nullptr;  // if wanted: laid out as the scores, which they may replace
};

// The largest sizes among some gradients and hessians, or the factors that scale them.
struct GradientPair {
  double gradient;
  double hessian;
};

struct LossSums {
  double training;
  double validation;
};

// A row's gradient, hessian and count share one 64-bit *word*, so that one addition accumulates
// all three. The fields have room for the sum of max_packed_rows rows.
using Word = std::uint64_t;
constexpr int word_count_bits = 12;
constexpr int word_hessian_bits = 25;
constexpr int word_gradient_shift = word_count_bits + word_hessian_bits;
constexpr std::int32_t max_packed_rows = (1 << word_count_bits) - 1;
constexpr int max_gradient_exponent = 63 - word_gradient_shift - word_count_bits;
constexpr int max_hessian_exponent = word_hessian_bits - word_count_bits;

// Scaled values get a dither, between -1/2 and 1/2, and are rounded to whole units.
struct Quantising {
  const double* gradients;
  const double* hessians;
  const double* gradient_dither;
  const double* hessian_dither;
  GradientPair factors;
  std::int32_t count;
};

// In whole units.
struct BinSums {
  std::int32_t gradient;
  std::int32_t hessian;
  std::int32_t count;
};

// A feature's histogram is three runs, of gradients, hessians and counts, each of one `size`, which
// is a multiple of this. An entry is the sum over its bin and all before it.
constexpr std::int32_t histogram_step = 16;

// How a node's candidate splits are scored, in the node's units.
struct SplitScoring {
  BinSums total;
  std::int32_t min_count;
  std::int32_t min_hessian;
  float l2;
  bool is_constrained;  // whether the next three apply
  float l1;
  float lowest_value;
  float highest_value;
};

constexpr float too_few_rows = -1;

struct BoostingKernels {
  GradientPair (*differentiate)(const LossRows& rows, double* gradients, double* hessians);

  // For the multinomial loss, `scores` are those of each row's own class.
  LossSums (*sum_losses)(const LossRows& rows, const std::uint8_t* is_validation);

  void (*normalise)(const Softmax& softmax);

  // May write up to a vector past the count.
  void (*quantise)(const Quantising& rows, Word* words);

  // Move `size` packed sums to a histogram and leave zeros. The second makes them cumulative.
  void (*unpack)(Word* packed, std::int32_t size, bool adds, std::int32_t* histogram);
  decltype(unpack) unpack_cumulative;

  // Adds `sums` to the entries from `first_bin` on.
  void (*add_to_bin)(std::int32_t* histogram, std::int32_t size, std::int32_t first_bin,
                     BinSums sums);

  // histogram += other, or -=, over `count` entries.
  void (*combine)(std::int32_t* histogram, const std::int32_t* other, std::int32_t count,
                  bool subtracts);

  // Scores the split after each bin, with `also_left` added to its left side, and returns the
  // highest score. `direction` is the monotonic constraint.
  float (*score_splits)(const std::int32_t* histogram, std::int32_t size, const SplitScoring& node,
                        BinSums also_left, float direction, float* scores);

  // Moves the rows whose bin has a nonzero entry in `goes_left` to the front, in order, and returns
  // their number. `spare` has room for all rows and a Buffer's slack.
  std::int32_t (*partition)(std::int32_t* rows, std::int32_t count, const std::uint8_t* bins,
                            const std::int32_t* goes_left, std::int32_t* spare);
};

}  // namespace hornbeam
