// The search for totally randomised trees, and so for isolation: one random split is drawn and
// nothing can refuse it, so nothing is summed or scored.
#pragma once

#include "tree/split/candidate_split.hpp"
#include "tree/split/context.hpp"

namespace hornbeam {

class UnscoredSearch {
 public:
  class Node {
   public:
    explicit Node(const BuildContext& /*context*/) {}

    void load(const Rows& rows, double /*tree_weight*/) { rows_ = rows; }

    [[nodiscard]] const Rows& rows() const { return rows_; }
    [[nodiscard]] static bool is_too_light() { return false; }
    [[nodiscard]] static double perfect_gain() { return 0; }
    [[nodiscard]] static double no_gain() { return 0; }
    [[nodiscard]] static double weight() { return 0; }
    [[nodiscard]] static double root_decrease(double /*score*/) { return 0; }

   private:
    Rows rows_{};
  };
  static constexpr bool takes_sums = false;

  static bool suits(const TreeSettings& settings) {
    return settings.method != Method::best && settings.max_features == 1 &&
           settings.min_samples_leaf == 1 && settings.min_weight_fraction_leaf == 0 &&
           settings.min_impurity_decrease == 0 &&
           settings.max_leaf_nodes == TreeSettings::unlimited &&
           settings.strategy == SearchStrategy::automatic;
  }

  explicit UnscoredSearch(const BuildContext& /*context*/) {}

  // As SplitSearch's.
  void begin(const Node& /*node*/) { best_ = {}; }
  void add(const Ordering& ordering, std::int32_t /*column*/) {
    best_ = {0, ordering.precedence, ordering.range.low};
  }
  void add_penalised(const Ordering& ordering, double /*penalty*/) { add(ordering, 0); }
  void flush() {}
  [[nodiscard]] const CandidateSplit& best() const { return best_; }

 private:
  CandidateSplit best_;
};

}  // namespace hornbeam
