// Gradient histograms: packing rows into words, unpacking their sums, and scoring splits.
#pragma once

#include <cstdint>

#include "kernels/boosting_types.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

using Floats = Vector<float>;
constexpr int bin_lanes = lanes<std::int32_t>;

inline void quantise(const Quantising& given, Word* words) {
  const Quantising rows = given;
  // Adding this rounds to a whole number, and leaves that in the low bits.
  constexpr double rounder = 0x1.8p52;
  for (std::int32_t i = 0; i < rows.count; i += lanes<double>) {
    const auto units = [&](const double* values, double factor, const double* dither) {
      return reinterpret_cast<Vector<Word>>(((load(values + i) * factor) + load(dither + i)) +
                                            rounder);
    };
    const auto gradient = units(rows.gradients, rows.factors.gradient, rows.gradient_dither);
    const auto hessian = units(rows.hessians, rows.factors.hessian, rows.hessian_dither);
    store(words + i, (gradient << word_gradient_shift) |
                         ((hessian & ((1 << word_hessian_bits) - 1)) << word_count_bits) | 1);
  }
}

template <bool Cumulative>
void unpack_words(Word* packed, std::int32_t size, bool adds, std::int32_t* histogram) {
  using Halves = Vector<std::uint32_t>;
  constexpr int spilled_bits = word_gradient_shift - 32;  // the hessian's, in the high half
  Ints carries[3]{};
  for (std::int32_t bin = 0; bin < size; bin += bin_lanes) {
    const auto first = reinterpret_cast<Halves>(load(packed + bin));
    const auto second = reinterpret_cast<Halves>(load(packed + bin + lanes<Word>));
    store(packed + bin, Halves{});
    store(packed + bin + lanes<Word>, Halves{});
    const Halves low = shuffle(first, second, [](int lane) { return 2 * lane; });
    const Halves high = shuffle(first, second, [](int lane) { return (2 * lane) + 1; });
    const Halves hessian =
        (low >> word_count_bits) | ((high & ((1 << spilled_bits) - 1)) << (32 - word_count_bits));
    const Ints fields[3] = {reinterpret_cast<Ints>(high) >> spilled_bits,
                            reinterpret_cast<Ints>(hessian),
                            reinterpret_cast<Ints>(low & max_packed_rows)};
#pragma GCC unroll 3
    for (int field = 0; field < 3; ++field) {
      std::int32_t* entries = histogram + (field * size) + bin;
      Ints sums = adds ? fields[field] + load(entries) : fields[field];
      if constexpr (Cumulative) {
        const Ints within = prefix_sums(sums);
        sums = within + carries[field];
        carries[field] += shuffle(within, within, [](int /*lane*/) { return bin_lanes - 1; });
      }
      store(entries, sums);
    }
  }
}

inline void add_to_bin(std::int32_t* histogram, std::int32_t size, std::int32_t first_bin,
                       BinSums sums) {
  for (std::int32_t bin = 0; bin < size; bin += bin_lanes) {
    const auto add = [&](std::int32_t* entries, std::int32_t amount) {
      const Ints before = load(entries);
      store(entries, lane_numbers<std::int32_t>() >= first_bin - bin
                         ? wrapping_add(before, broadcast(amount))
                         : before);
    };
    add(histogram + bin, sums.gradient);
    add(histogram + size + bin, sums.hessian);
    add(histogram + (2 * size) + bin, sums.count);
  }
}

inline void combine_histograms(std::int32_t* histogram, const std::int32_t* other,
                               std::int32_t count, bool subtracts) {
  for (std::int32_t i = 0; i < count; i += bin_lanes) {
    store(histogram + i, load(histogram + i) + (subtracts ? -load(other + i) : load(other + i)));
  }
}

struct SideValue {
  Floats value;
  Floats gain;
};

// The best value within the bounds, and twice the fall in the second-order loss that it brings.
inline SideValue constrained_side(const SplitScoring& node, Floats gradient, Floats hessian) {
  const Floats shrunk = gradient - max(broadcast(-node.l1), min(broadcast(node.l1), gradient));
  const Floats value =
      max(broadcast(node.lowest_value), min(broadcast(node.highest_value), -shrunk / hessian));
  return {value, -((2 * ((gradient * value) + (node.l1 * max(value, -value)))) +
                   (hessian * value * value))};
}

// Unconstrained, a score is d^2 / (p q), where p and q are the sides' fractions of the regularised
// hessian and d is the left gradient's excess over p times the node's. That is an affine function
// of the usual gain, and does not cancel in float32 as that would.
template <bool Constrained>
float score_splits_as(const std::int32_t* histogram, std::int32_t size, const SplitScoring node,
                      BinSums also_left, float direction, float* scores) {
  const auto total_gradient = static_cast<float>(node.total.gradient);
  const float reciprocal = 1 / (static_cast<float>(node.total.hessian) + (2 * node.l2));
  Floats best = broadcast(too_few_rows);
  for (std::int32_t bin = 0; bin < size; bin += bin_lanes) {
    const Ints gradient = wrapping_add(load(histogram + bin), broadcast(also_left.gradient));
    const Ints hessian = load(histogram + size + bin) + also_left.hessian;
    const Ints count = load(histogram + (2 * size) + bin) + also_left.count;
    const Ints right_hessian = node.total.hessian - hessian;
    const Floats left = convert<float>(hessian) + node.l2;
    const Floats right = convert<float>(right_hessian) + node.l2;
    Floats score;
    if constexpr (Constrained) {
      const SideValue first = constrained_side(node, convert<float>(gradient), left);
      const SideValue second =
          constrained_side(node, total_gradient - convert<float>(gradient), right);
      score = direction * (second.value - first.value) < 0 ? Floats{} : first.gain + second.gain;
      score = max(score, Floats{});
    } else {
      const Floats fraction = left * reciprocal;
      const Floats excess = convert<float>(gradient) - (total_gradient * fraction);
      score = excess * excess / (fraction * (right * reciprocal));
    }
    score = min(hessian, right_hessian) < node.min_hessian ? Floats{} : score;
    score = min(count, node.total.count - count) < node.min_count ? broadcast(too_few_rows) : score;
    store(scores + bin, score);
    best = max(score, best);
  }
  return highest(best);
}

inline float score_splits(const std::int32_t* histogram, std::int32_t size,
                          const SplitScoring& node, BinSums also_left, float direction,
                          float* scores) {
  return node.is_constrained
             ? score_splits_as<true>(histogram, size, node, also_left, direction, scores)
             : score_splits_as<false>(histogram, size, node, also_left, direction, scores);
}

inline std::int32_t partition_by_bin(std::int32_t* rows, std::int32_t count,
                                     const std::uint8_t* bins, const std::int32_t* goes_left,
                                     std::int32_t* spare) {
  // Scalar loads beat a gather. A chunk at a time, their stores are done before they are reread.
  constexpr std::int32_t chunk = 256;
  alignas(vector_bytes) std::int32_t sides[chunk];
  std::int32_t left = 0;
  std::int32_t right = 0;
  std::int32_t done = 0;
  while (count - done >= bin_lanes) {
    const std::int32_t size = min(chunk, (count - done) / bin_lanes * bin_lanes);
    for (std::int32_t first = 0; first < size; first += bin_lanes) {
#pragma GCC unroll 16
      for (int i = first; i < first + bin_lanes; ++i) {
        std::int32_t side = goes_left[bins[static_cast<std::uint32_t>(rows[done + i])]];
        __asm__("" : "+r"(side));  // keeps the compiler from building vectors lane by lane
        sides[i] = side;
      }
    }
    for (std::int32_t i = 0; i < size; i += bin_lanes) {
      const Ints group = load(rows + done + i);
      const unsigned lefts = bits_less(Ints{}, load(sides + i));
      store(rows + left, compress(group, lefts));
      store(spare + right, compress(group, lefts ^ first_bits(bin_lanes)));
      left += count_bits(lefts);
      right += bin_lanes - count_bits(lefts);
    }
    done += size;
  }
  for (; done < count; ++done) {
    const std::int32_t row = rows[done];
    const std::int32_t side = goes_left[bins[row]];
    rows[left] = spare[right] = row;
    left += side;
    right += 1 - side;
  }
  __builtin_memcpy(rows + left, spare, right * sizeof(*rows));
  return left;
}

}  // namespace
}  // namespace hornbeam
