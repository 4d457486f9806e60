#include "tree/split/scan_search.hpp"

#include <algorithm>
#include <cmath>

namespace hornbeam {
namespace {

// Scales real weights by a power of two so that they average about 1, and returns it.
double load_rows(NodeTargets& targets, const Rows& rows) {
  const double unit =
      rows.weights == nullptr
          ? 1
          : std::ldexp(1.0, std::ilogb(rows.total_weight()) - std::ilogb(rows.size) + 1);
  targets.weights.resize(rows.size);
  for (std::int32_t i = 0; i < rows.size; ++i) {
    targets.weights[i] = std::max(rows.weight(i) / std::max(unit, 5e-324), 1e-150);
  }
  targets.load(rows.positions);
  return unit;
}

}  // namespace

ScanNode::ScanNode(const BuildContext& context)
    : context_(context),
      records_(!context.settings.monotonic_cst.empty() ||
               context.task.criterion > Criterion::squared_error ||
               context.task.criterion == Criterion::misclassification),
      targets_(context),
      recorded_(context) {}

void ScanNode::load(const Rows& rows, double tree_weight) {
  rows_ = rows;
  const double unit = load_rows(targets_, rows);
  fraction_per_unit_ = unit / tree_weight;
  // A side that has exactly the least weight allowed must not lose by the rounding of real weights.
  const double fraction = context_.settings.min_weight_fraction_leaf;
  const double kept = rows.weights != nullptr ? 1 - 1e-12 : 1;
  min_weight_ = fraction > 0 ? fraction * tree_weight / unit * kept : 0;
}

bool ScanNode::allows(const ScannedSplit& split, int direction) const {
  if (std::min(split.left_rows, rows_.size - split.left_rows) <
          context_.settings.min_samples_leaf ||
      std::min(split.left.weight, split.right.weight) < min_weight_) {
    return false;
  }
  if (direction == 0) return true;
  const double low = direction > 0 ? split.left.centre : split.right.centre;
  const double high = direction > 0 ? split.right.centre : split.left.centre;
  return bounds_.lower <= low && low <= high && high <= bounds_.upper;
}

double ScanNode::perfect_gain() const {
  std::vector<double> values(context_.task.width());
  return targets_.summarise(values.data());
}

double ScanNode::root_decrease(double score) const {
  return score > 0 ? targets_.root_in_user_units(score * fraction_per_unit_) : 0;
}

void ScanNode::record(GrowingTree& growing, const Rows& rows) {
  load_rows(recorded_, rows);
  const std::size_t first = growing.values.size();
  growing.values.resize(first + context_.task.width());
  const double cost = recorded_.summarise(growing.values.data() + first);
  growing.impurities.push_back(recorded_.in_user_units(cost / recorded_.weight));
}

double& ScanNode::centre_of(GrowingTree& growing, std::size_t node) const {
  return growing.values[((node + 1) * context_.task.width()) - 1];
}

void ScanNode::clip(GrowingTree& growing, std::size_t node, Bounds bounds) const {
  if (context_.settings.monotonic_cst.empty()) return;
  growing.bounds.push_back(bounds);
  double& centre = centre_of(growing, node);
  centre = std::clamp(centre, bounds.lower, bounds.upper);
  if (context_.task.classes == 2) growing.values[2 * node] = 1 - centre;
}

void ScanNode::record_root(GrowingTree& growing, const Rows& rows, Bounds bounds) {
  if (!records_) return;
  record(growing, rows);
  clip(growing, 0, bounds);
}

void ScanNode::record_children(GrowingTree& growing, std::int32_t parent, const Rows& rows) {
  if (!records_) return;
  const GrowingSplit& split = growing.splits[growing.nodes[parent].index];
  const std::size_t first = split.first_child;
  for (const std::size_t child : {first, first + 1}) {
    record(growing, rows.slice(growing.nodes[child].begin, growing.nodes[child].size));
  }
  Bounds left = bounds_;
  Bounds right = bounds_;
  const int direction = context_.settings.direction_of(split.column);
  if (direction != 0) {
    const double middle = (centre_of(growing, first) / 2) + (centre_of(growing, first + 1) / 2);
    (direction > 0 ? left : right).upper = std::clamp(middle, bounds_.lower, bounds_.upper);
    (direction > 0 ? right : left).lower = std::clamp(middle, bounds_.lower, bounds_.upper);
  }
  clip(growing, first, left);
  clip(growing, first + 1, right);
}

void ScanSearch::begin(const Node& node) {
  node_ = &node;
  best_ = {};
  if (!impurity_) impurity_ = make_running_impurity(node.targets());
}

void ScanSearch::add(const Ordering& ordering, std::int32_t column) {
  search(ordering, context_.settings.direction_of(column), 0);
}

void ScanSearch::search(const Ordering& ordering, int direction, double penalty) {
  const SortedRows rows =
      sorter_.sort(*context_.job, ordering.keys, node_->rows().size, ordering.range);
  const Scan scan = impurity_->scan(rows, direction != 0);
  CandidateSplit best{.precedence = ordering.precedence};
  for (const ScannedSplit& split : scan.splits) {
    const double score = split.left.score + split.right.score - scan.whole.score - penalty;
    if (score > best.score && node_->allows(split, direction)) {
      best.score = score;
      best.key = ordering.keys[rows[split.left_rows - 1].index];
    }
  }
  if (best.found() && best.beats(best_)) best_ = best;
}

}  // namespace hornbeam
