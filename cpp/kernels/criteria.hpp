// Each criterion gives, for a vector of candidate splits:
//   score(split)             which orders splits as the fall in weighted impurity does, and gives
//                            a split and its mirror image the same bits;
//   upper_bound(start, end)  which no split between those two can exceed, rounding included.
// A score is convex in the sums left of the split, so over the region that a bucket's rows can
// reach it is highest at a corner. That gives the upper bounds.
#pragma once

#include "kernels/functions.hpp"
#include "kernels/split_types.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

// A vector of adjacent splits in a SplitTable.
template <class Sum>
struct SplitVector {
  const Sum* sums;
  std::ptrdiff_t stride;
  Doubles left_weight;
  Doubles right_weight;

  [[nodiscard]] Doubles left(std::int32_t statistic) const {
    return load_as<double>(sums + (statistic * stride));
  }
};

// (left mean - right mean)^2 * left weight * right weight: the node's weight times the fall in
// squared error. It is kept as a fraction so that several can be compared before one division.
struct Contrast {
  Doubles numerator;
  Doubles denominator;

  // Adding this turns the 0 / 0 of an empty side into 0, and changes no other product of weights.
  static constexpr double nothing = 0x1p-200;

  static Contrast of(Doubles left, Doubles right, Doubles left_weight, Doubles right_weight) {
    const Doubles difference = (left * right_weight) - (right * left_weight);
    return {difference * difference, (left_weight * right_weight) + nothing};
  }

  [[nodiscard]] Contrast or_higher(const Contrast& other) const {
    const auto lower = numerator * other.denominator < other.numerator * denominator;
    return {lower ? other.numerator : numerator, lower ? other.denominator : denominator};
  }

  [[nodiscard]] Doubles value() const { return numerator / denominator; }
};

// Rounding moves the square root of a contrast by under 1e-15 of `scale`, the largest that root
// could be. This margin covers that many times over.
inline Doubles with_margin(Doubles contrast, double scale) {
  return (contrast * (1 + 1e-9)) + (scale * scale * 1e-20);
}

struct ClassStatistics {
  template <class Sum>
  static Doubles weight(const Sum* sums, std::ptrdiff_t stride, const Scoring& node) {
    auto total = load<Sum, lanes<double>>(sums);
    for (std::int32_t k = 1; k < node.target_statistics; ++k) {
      total = wrapping_add(total, load<Sum, lanes<double>>(sums + (k * stride)));
    }
    return convert<double>(total);
  }
};

// Gini impurity is the squared error of each class's indicator.
struct Gini : ClassStatistics {
  // With two classes both indicators give the same contrast. NodeSums allows for it.
  static std::int32_t indicators(const Scoring& node) {
    return node.target_statistics == 2 ? 1 : node.target_statistics;
  }

  template <class Sum>
  static Doubles score(const SplitVector<Sum>& split, const Scoring& node) {
    Contrast all{};
    for (std::int32_t k = 0; k < indicators(node); ++k) {
      const Doubles left = split.left(k);
      const auto one =
          Contrast::of(left, node.totals[k] - left, split.left_weight, split.right_weight);
      all = {all.numerator + one.numerator, one.denominator};
    }
    return all.value();
  }

  // A class is set apart best when its rows in the bucket go one way and the rest the other.
  template <class Sum>
  static Doubles upper_bound(const SplitVector<Sum>& start, const SplitVector<Sum>& end,
                             const Scoring& node) {
    Doubles all{};
    for (std::int32_t k = 0; k < indicators(node); ++k) {
      const Doubles fewest = start.left(k);
      const Doubles most = end.left(k);
      const Doubles in_bucket = most - fewest;
      const auto class_left =
          Contrast::of(most, node.totals[k] - most, start.left_weight + in_bucket,
                       start.right_weight - in_bucket);
      const auto class_right =
          Contrast::of(fewest, node.totals[k] - fewest, end.left_weight - in_bucket,
                       end.right_weight + in_bucket);
      all += class_left.or_higher(class_right).value();
    }
    return with_margin(all, node.weight);
  }
};

// The score is minus the children's weighted entropy, in nats.
struct Entropy : ClassStatistics {
  static Doubles both_sides(Doubles left, Doubles right) {
    return (left * logarithm(left)) + (right * logarithm(right));
  }

  template <class Sum>
  static Doubles score(const SplitVector<Sum>& split, const Scoring& node) {
    Doubles classes{};
    for (std::int32_t k = 0; k < node.target_statistics; ++k) {
      classes += both_sides(split.left(k), node.totals[k] - split.left(k));
    }
    return classes - both_sides(split.left_weight, split.right_weight);
  }

  // Replacing the weights' convex term by its tangent at mid-bucket leaves one independent convex
  // term per class, each highest at one end of the bucket.
  template <class Sum>
  static Doubles upper_bound(const SplitVector<Sum>& start, const SplitVector<Sum>& end,
                             const Scoring& node) {
    const Doubles log_left = logarithm((start.left_weight + end.left_weight) * 0.5);
    const Doubles log_right = logarithm((start.right_weight + end.right_weight) * 0.5);
    Doubles all = -(start.left_weight * log_left) - (start.right_weight * log_right);
    for (std::int32_t k = 0; k < node.target_statistics; ++k) {
      const Doubles fewest = start.left(k);
      const Doubles most = end.left(k);
      const Doubles tangent = (most - fewest) * (log_left - log_right);
      all += max(both_sides(fewest, node.totals[k] - fewest),
                 both_sides(most, node.totals[k] - most) - tangent);
    }
    return all + (node.weight * 1e-9);
  }
};

// The score is the weight that the split stops misclassifying. Very often no split changes a
// majority and all tie at 0; taking the lowest would peel off one row at a time, in quadratic time.
// So a trace of the Gini score, always less than one unit of weight, decides between equals.
struct Misclassification : ClassStatistics {
  static double trace(const Scoring& node) { return 1 / (node.weight * node.weight); }

  template <class Sum>
  static Doubles most_saved(const SplitVector<Sum>& start, const SplitVector<Sum>& end,
                            const Scoring& node) {
    const Doubles majority_left = start.left(node.majority);
    const Doubles majority_right = node.totals[node.majority] - end.left(node.majority);
    Doubles best_left = majority_left;
    Doubles best_right = majority_right;
    for (std::int32_t k = 0; k < node.target_statistics; ++k) {
      if (k == node.majority) continue;
      best_left = max(best_left, end.left(k));
      best_right = max(best_right, node.totals[k] - start.left(k));
    }
    return (best_left - majority_left) + (best_right - majority_right);
  }

  template <class Sum>
  static Doubles score(const SplitVector<Sum>& split, const Scoring& node) {
    return most_saved(split, split, node) + (Gini::score(split, node) * trace(node));
  }

  template <class Sum>
  static Doubles upper_bound(const SplitVector<Sum>& start, const SplitVector<Sum>& end,
                             const Scoring& node) {
    return most_saved(start, end, node) + (Gini::upper_bound(start, end, node) * trace(node));
  }
};

// Targets are measured from a centre. Deficits (below it) and excesses are both positive amounts.
template <bool Folded>
struct SquaredError {
  using Sum = std::int64_t;

  static Doubles weight(const Sum* sums, std::ptrdiff_t stride, const Scoring& /*node*/) {
    if constexpr (!Folded) return load_as<double>(sums + (weight_sum * stride));
    const auto both = wrapping_add(load(sums), load(sums + stride));
    return convert<double>(both & ((1 << folded_bits) - 1));
  }

  static Doubles left_of(const SplitVector<Sum>& split, RegressionStatistic statistic) {
    const auto bits =
        reinterpret_cast<Vector<std::uint64_t>>(load(split.sums + (statistic * split.stride)));
    return convert<double>(reinterpret_cast<Vector<Sum>>(bits >> (Folded ? folded_bits : 0)));
  }

  static Contrast contrast(Doubles left, Doubles left_weight, Doubles right_weight,
                           const Scoring& node) {
    const double total = node.totals[excess_sum] - node.totals[deficit_sum];
    return Contrast::of(left, total - left, left_weight, right_weight);
  }

  static Doubles score(const SplitVector<Sum>& split, const Scoring& node) {
    const Doubles left = left_of(split, excess_sum) - left_of(split, deficit_sum);
    return contrast(left, split.left_weight, split.right_weight, node).value();
  }

  // At the corners all the bucket's excess goes one way and all its deficit the other. Each
  // takes at least the weight that extreme targets would need; the rest may go either way.
  static Doubles upper_bound(const SplitVector<Sum>& start, const SplitVector<Sum>& end,
                             const Scoring& node) {
    const Doubles excess = left_of(end, excess_sum) - left_of(start, excess_sum);
    const Doubles deficit = left_of(end, deficit_sum) - left_of(start, deficit_sum);
    const Doubles left = left_of(start, excess_sum) - left_of(start, deficit_sum);
    // Understated a little, so that rounding can only widen the region.
    const Doubles excess_weight = excess * ((1 - 1e-9) / (node.max_excess + Contrast::nothing));
    const Doubles deficit_weight = deficit * ((1 - 1e-9) / (node.max_deficit + Contrast::nothing));
    const auto corners = [&](Doubles sum, Doubles to_left, Doubles to_right) {
      return contrast(sum, start.left_weight + to_left, start.right_weight - to_left, node)
          .or_higher(contrast(sum, end.left_weight - to_right, end.right_weight + to_right, node));
    };
    const Contrast best = corners(left + excess, excess_weight, deficit_weight)
                              .or_higher(corners(left - deficit, deficit_weight, excess_weight));
    return with_margin(best.value(), node.weight * (node.max_excess + node.max_deficit));
  }
};

}  // namespace
}  // namespace hornbeam
