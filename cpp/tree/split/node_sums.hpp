// Turns a node's rows into the statistics, all whole numbers, that the split kernels add up.
//
// Sum is int32 for a classifier whose weights are counts, and int64 otherwise. Real weights and
// regression targets are put on a grid chosen afresh in each node, about 2^-51 of the node's total,
// so that an outlier, an offset or a tiny weight higher up the tree costs no precision lower down.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "kernels/kernels.hpp"
#include "tree/model/impurity.hpp"
#include "tree/split/context.hpp"

namespace hornbeam {

inline double power_of_two_below(double value) {
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & 0x7FF0000000000000);
}

// A node's grid for regression targets, on which its weight times the largest distance from the
// centre comes to under 2^51 steps.
struct TargetGrid {
  double centre = 0;
  // Steps per unit of target, as two powers of two, because their product could overflow.
  double per_distance = 1;
  double steps = 1;

  TargetGrid() = default;
  TargetGrid(double low, double middle, double high, double weight)
      : centre(middle),
        per_distance(1 / power_of_two_below(std::max(
                             {middle - low, high - middle, std::numeric_limits<double>::min()}))),
        steps(0x1p49 / power_of_two_below(weight)) {}

  // A target's distance from the centre, times a weight of either sign.
  [[nodiscard]] std::int64_t amount(double target, double weight) const {
    return static_cast<std::int64_t>((target - centre) * per_distance * (steps * weight));
  }
};

template <class Sum>
class NodeSums {
 public:
  explicit NodeSums(const BuildContext& context);

  // The node must not be pure. `tree_weight` is that of the whole tree's rows. Rows that are not
  // sorted get a new order.
  void load(const Rows& rows, double tree_weight);

  [[nodiscard]] const Rows& rows() const { return rows_; }
  [[nodiscard]] const RowSet<Sum>& row_set() const { return row_set_; }
  [[nodiscard]] const Scoring& scoring() const { return scoring_; }

  [[nodiscard]] bool is_too_light() const { return scoring_.weight < 2 * scoring_.min_weight; }

  // By statistic, the sum of its amounts. Only for a sparse table.
  [[nodiscard]] const Sum* whole_sums() const { return whole_sums_.data(); }

  // In the units of scores: what leaving both sides pure would gain, the score of gaining nothing,
  // and the node's weight.
  [[nodiscard]] double perfect_gain() const;
  [[nodiscard]] double no_gain() const {
    return scoring_.criterion == Criterion::entropy ? -weighted_entropy(class_weights(), weight())
                                                    : 0;
  }
  [[nodiscard]] double weight() const { return scoring_.weight; }

  // Given the statistics of some groups of rows, at sums[statistic * stride + group], these write
  // each group's weight, and a regressor's sum of weighted distances from the centre.
  void weigh(const Sum* sums, std::ptrdiff_t stride, std::span<double> weights) const;
  void sum_targets(const Sum* sums, std::ptrdiff_t stride, std::span<double> amounts) const;

  // What a score stands for, as Splitter::root_decrease.
  [[nodiscard]] double root_decrease(double score) const;

 private:
  // The rows before `middle` have targets of at most `centre`, and the others of at least that.
  struct TargetRange {
    double low;
    double centre;
    double high;
    std::int32_t middle;
  };

  TargetRange divide_at_centre();
  [[nodiscard]] std::span<const double> class_weights() const {
    return std::span(totals_).first(scoring_.target_statistics);
  }
  [[nodiscard]] bool is_folded() const { return scoring_.target_statistics == weight_sum; }
  [[nodiscard]] double squared_distances() const;
  const Sum* load_weights();
  void add_class_statistics(const Sum* weights);
  void add_regression_statistics(const Sum* weights, TargetRange range);
  void add_statistic(const Sum* amounts, std::int32_t begin, std::int32_t end, double total);

  const TrainingSet& data_;
  const TreeSettings& settings_;
  bool rows_are_sorted_;
  const RowKernels& kernels_ = kernels().rows;
  Rows rows_{};
  RowSet<Sum> row_set_{};
  Scoring scoring_{};
  double tree_weight_ = 0;
  double weight_unit_ = 1;
  TargetGrid grid_;
  std::vector<Statistic<Sum>> statistics_;
  std::vector<double> totals_;
  std::vector<Sum> whole_sums_;
  std::vector<ClassRun> runs_;
  Buffer<Sum> weights_;
  Buffer<Sum> distances_;
  std::vector<Sum> ones_;
  Buffer<Key> sides_;
};

}  // namespace hornbeam
