// Rounds of gradient boosting with exact splits (Friedman 2001).
//
// The columns are ranked once, in the table's order. For each tree the negative gradients become
// the training set's targets, and the exact builder grows a regression tree on them. Its leaves
// then get a Newton step or a line search's value.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "boosting/objective.hpp"
#include "serving/forest.hpp"
#include "tree/build/builder.hpp"

namespace hornbeam::boosting {

struct ExactSettings {
  double learning_rate = 0.1;  // leaves hold their values before it is applied
  double subsample = 1;
  double max_newton_step = 1e150;
  std::uint32_t seed = 0;
};

// Mean losses after a round. Those of no rows are NaN.
struct RoundLosses {
  double in_bag;
  double out_of_bag;
  double out_of_bag_before;  // at the start of round 0; not measured for the others
  double validation;
};

// The table and the objective must outlive it. One call at a time, and none after one has failed.
class ExactBooster {
 public:
  ExactBooster(Job& job, const Table& table, const std::vector<std::int32_t>& categories,
               Objective& objective, const TreeSettings& tree_settings, ExactSettings settings);

  // Grows a tree for every output. Its random choices depend on the seed and `round` alone.
  RoundLosses boost(Job& job, std::int32_t round);

  // All trees so far, by round and then by output.
  [[nodiscard]] const Forest& forest() const { return forest_; }

  [[nodiscard]] const TrainingSet& data() const { return data_; }

  // By column, the root of its splits' total decrease in impurity.
  [[nodiscard]] const std::vector<double>& gain_roots() const { return gain_roots_; }

 private:
  void draw_sample(Random random);
  [[nodiscard]] double mean_loss(Job& job, const std::vector<std::uint8_t>& is_counted) const;
  Rows load_gradients(std::int32_t output);
  Tree with_leaf_values(Job& job, Tree tree, const Rows& rows);
  void add_gains(const Leaves& leaves, const std::vector<double>& importances);
  [[nodiscard]] double leaf_value(const Rows& rows, double weight, double mean) const;
  void add_tree(Job& job, Tree tree, const Rows& rows, double* scores);

  Objective& objective_;
  ExactSettings settings_;
  TrainingSet data_;
  BuildContext context_;
  std::unique_ptr<RankedRows> by_row_;
  std::unique_ptr<TreeBuilder> builder_;
  std::vector<std::int32_t> columns_;
  Forest forest_;
  std::vector<double> gain_roots_;

  std::vector<std::int32_t> sample_;
  std::vector<std::uint8_t> is_in_bag_;  // these two by row, and only if rows are sampled
  std::vector<std::uint8_t> is_out_of_bag_;
  Buffer<double> gradients_;
  Buffer<double> hessians_;
  RowStorage rows_;
};

}  // namespace hornbeam::boosting
