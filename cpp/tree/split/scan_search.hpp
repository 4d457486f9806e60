// The search for what the histograms' ceilings do not cover: several outputs, absolute error,
// Poisson deviance and monotonic constraints. It sorts each ordering and scans it.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "data/sorter.hpp"
#include "tree/build/draft.hpp"
#include "tree/split/cut.hpp"
#include "tree/split/node_targets.hpp"
#include "tree/split/scanner.hpp"

namespace hornbeam {

// The counterpart of NodeSums. It also records the nodes whose values a tree cannot rebuild.
class ScanNode {
 public:
  explicit ScanNode(const Growth& growth);

  void load(const Rows& rows, double tree_weight);
  void limit(Bounds bounds) { bounds_ = bounds; }

  [[nodiscard]] const Rows& rows() const { return rows_; }
  [[nodiscard]] const NodeTargets& targets() const { return targets_; }
  [[nodiscard]] bool is_too_light() const { return targets_.weight < 2 * min_weight_; }
  [[nodiscard]] bool allows(const ScannedCut& cut, int direction) const;

  [[nodiscard]] double perfect_gain() const;
  [[nodiscard]] static double no_gain() { return 0; }
  [[nodiscard]] double weight() const { return targets_.weight; }
  [[nodiscard]] double root_decrease(double score) const;

  void record_root(Draft& draft, const Rows& rows, Bounds bounds);
  // `rows` are the whole draft's.
  void record_children(Draft& draft, std::int32_t parent, const Rows& rows);

 private:
  void record(Draft& draft, const Rows& rows);
  [[nodiscard]] double& centre_of(Draft& draft, std::size_t node) const;
  void clip(Draft& draft, std::size_t node, Bounds bounds) const;

  const Growth& growth_;
  bool records_;
  Rows rows_{};
  NodeTargets targets_;
  NodeTargets recorded_;
  double share_per_unit_ = 0;  // of the tree's weight
  double min_weight_ = 0;
  Bounds bounds_;
};

class ScanSearch {
 public:
  using Node = ScanNode;
  static constexpr bool takes_sparse = false;

  explicit ScanSearch(const Growth& growth) : growth_(growth) {}

  // As SplitSearch's, but nothing waits.
  void begin(const Node& node);
  void add(const Ordering& ordering, std::int32_t column);
  void add_penalised(const Ordering& ordering, double penalty) { search(ordering, 0, penalty); }
  void flush() {}
  [[nodiscard]] const Cut& best() const { return best_; }

 private:
  void search(const Ordering& ordering, int direction, double penalty);

  const Growth& growth_;
  const Node* node_ = nullptr;
  Sorter sorter_;
  std::unique_ptr<Scanner> scanner_;
  Cut best_;
};

}  // namespace hornbeam
