// The search for what the histograms' upper bounds do not cover: several outputs, absolute error,
// Poisson deviance and monotonic constraints. It sorts each ordering and scans it.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "data/sorter.hpp"
#include "tree/model/growing_tree.hpp"
#include "tree/split/candidate_split.hpp"
#include "tree/split/node_targets.hpp"
#include "tree/split/running_impurity.hpp"

namespace hornbeam {

// The counterpart of NodeSums. It also records the nodes whose values a tree cannot rebuild.
class ScanNode {
 public:
  explicit ScanNode(const BuildContext& context);

  void load(const Rows& rows, double tree_weight);
  void limit(Bounds bounds) { bounds_ = bounds; }

  [[nodiscard]] const Rows& rows() const { return rows_; }
  [[nodiscard]] const NodeTargets& targets() const { return targets_; }
  [[nodiscard]] bool is_too_light() const { return targets_.weight < 2 * min_weight_; }
  [[nodiscard]] bool allows(const ScannedSplit& split, int direction) const;

  [[nodiscard]] double perfect_gain() const;
  [[nodiscard]] static double no_gain() { return 0; }
  [[nodiscard]] double weight() const { return targets_.weight; }
  [[nodiscard]] double root_decrease(double score) const;

  void record_root(GrowingTree& growing, const Rows& rows, Bounds bounds);
  // `rows` are the whole growing tree's.
  void record_children(GrowingTree& growing, std::int32_t parent, const Rows& rows);

 private:
  void record(GrowingTree& growing, const Rows& rows);
  [[nodiscard]] double& centre_of(GrowingTree& growing, std::size_t node) const;
  void clip(GrowingTree& growing, std::size_t node, Bounds bounds) const;

  const BuildContext& context_;
  bool records_;
  Rows rows_{};
  NodeTargets targets_;
  NodeTargets recorded_;
  double fraction_per_unit_ = 0;  // of the tree's weight
  double min_weight_ = 0;
  Bounds bounds_;
};

class ScanSearch {
 public:
  using Node = ScanNode;
  static constexpr bool takes_sums = false;

  explicit ScanSearch(const BuildContext& context) : context_(context) {}

  // As SplitSearch's, but nothing waits.
  void begin(const Node& node);
  void add(const Ordering& ordering, std::int32_t column);
  void add_penalised(const Ordering& ordering, double penalty) { search(ordering, 0, penalty); }
  void flush() {}
  [[nodiscard]] const CandidateSplit& best() const { return best_; }

 private:
  void search(const Ordering& ordering, int direction, double penalty);

  const BuildContext& context_;
  const Node* node_ = nullptr;
  Sorter sorter_;
  std::unique_ptr<RunningImpurity> impurity_;
  CandidateSplit best_;
};

}  // namespace hornbeam
