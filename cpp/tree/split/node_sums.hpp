// Turns a node's rows into the statistics, all whole numbers, that the split kernels add up.
//
// Sum is int32 for a classifier whose weights are counts, and int64 otherwise. Real weights and
// regression targets are put on a grid chosen afresh in each node, about 2^-51 of the node's total,
// so that an outlier, an offset or a tiny weight higher up the tree costs no precision lower down.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "kernels/kernels.hpp"
#include "tree/model/impurity.hpp"
#include "tree/split/context.hpp"

namespace hornbeam {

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
  std::array<double, 2> target_scale_{};  // factors of the grid's steps per unit of target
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
