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

bool sets_missing_apart(const DraftSplit& split, const TrainingSet& data) {
  if (split.above == DraftSplit::no_row) return std::isinf(split.threshold);
  return std::isnan(data.table.at(data.order[split.above], split.column));
}

}  // namespace

ScanNode::ScanNode(const Growth& growth)
    : growth_(growth),
      records_(!growth.settings.monotonic_cst.empty() ||
               growth.task.criterion > Criterion::squared_error ||
               growth.task.criterion == Criterion::misclassification),
      targets_(growth),
      recorded_(growth) {}

void ScanNode::load(const Rows& rows, double tree_weight) {
  rows_ = rows;
  const double unit = load_rows(targets_, rows);
  share_per_unit_ = unit / tree_weight;
  // A side that has exactly the least weight allowed must not lose by the rounding of real weights.
  const double fraction = growth_.settings.min_weight_fraction_leaf;
  const double kept = rows.weights != nullptr ? 1 - 1e-12 : 1;
  min_weight_ = fraction > 0 ? fraction * tree_weight / unit * kept : 0;
}

bool ScanNode::allows(const ScannedCut& cut, int direction) const {
  if (std::min(cut.left_rows, rows_.size - cut.left_rows) < growth_.settings.min_samples_leaf ||
      std::min(cut.left.weight, cut.right.weight) < min_weight_) {
    return false;
  }
  if (direction == 0) return true;
  const double low = direction > 0 ? cut.left.centre : cut.right.centre;
  const double high = direction > 0 ? cut.right.centre : cut.left.centre;
  return bounds_.lower <= low && low <= high && high <= bounds_.upper;
}

double ScanNode::perfect_gain() const {
  std::vector<double> values(growth_.task.width());
  return targets_.summarise(values.data());
}

double ScanNode::root_decrease(double score) const {
  return score > 0 ? targets_.root_in_user_units(score * share_per_unit_) : 0;
}

void ScanNode::record(Draft& draft, const Rows& rows) {
  load_rows(recorded_, rows);
  const std::size_t first = draft.values.size();
  draft.values.resize(first + growth_.task.width());
  const double cost = recorded_.summarise(draft.values.data() + first);
  draft.impurities.push_back(recorded_.in_user_units(cost / recorded_.weight));
}

double& ScanNode::centre_of(Draft& draft, std::size_t node) const {
  return draft.values[((node + 1) * growth_.task.width()) - 1];
}

void ScanNode::clip(Draft& draft, std::size_t node, Bounds bounds) const {
  if (growth_.settings.monotonic_cst.empty()) return;
  draft.bounds.push_back(bounds);
  double& centre = centre_of(draft, node);
  centre = std::clamp(centre, bounds.lower, bounds.upper);
  if (growth_.task.classes == 2) draft.values[2 * node] = 1 - centre;
}

void ScanNode::record_root(Draft& draft, const Rows& rows, Bounds bounds) {
  if (!records_) return;
  record(draft, rows);
  clip(draft, 0, bounds);
}

void ScanNode::record_children(Draft& draft, std::int32_t parent, const Rows& rows) {
  if (!records_) return;
  const DraftSplit& split = draft.splits[draft.nodes[parent].index];
  const std::size_t first = split.first_child;
  for (const std::size_t child : {first, first + 1}) {
    record(draft, rows.slice(draft.nodes[child].begin, draft.nodes[child].size));
  }
  Bounds left = bounds_;
  Bounds right = bounds_;
  // Missing values are neither higher nor lower than others, so setting them apart orders nothing.
  const int direction = growth_.settings.direction_of(split.column);
  if (direction != 0 && !sets_missing_apart(split, growth_.data)) {
    const double middle = (centre_of(draft, first) / 2) + (centre_of(draft, first + 1) / 2);
    (direction > 0 ? left : right).upper = std::clamp(middle, bounds_.lower, bounds_.upper);
    (direction > 0 ? right : left).lower = std::clamp(middle, bounds_.lower, bounds_.upper);
  }
  clip(draft, first, left);
  clip(draft, first + 1, right);
}

void ScanSearch::begin(const Node& node) {
  node_ = &node;
  best_ = {};
  if (!scanner_) scanner_ = make_scanner(node.targets());
}

void ScanSearch::add(const Ordering& ordering, std::int32_t column) {
  search(ordering, growth_.settings.direction_of(column), 0);
}

void ScanSearch::search(const Ordering& ordering, int direction, double penalty) {
  const SortedRows rows =
      sorter_.sort(*growth_.job, ordering.keys, node_->rows().size, ordering.range);
  const Scan scan = scanner_->scan(rows, direction != 0);
  Cut best{.precedence = ordering.precedence};
  for (const ScannedCut& cut : scan.cuts) {
    const double score = cut.left.merit + cut.right.merit - scan.whole.merit - penalty;
    if (score > best.score && node_->allows(cut, direction)) {
      best.score = score;
      best.key = ordering.keys[rows[cut.left_rows - 1].index];
    }
  }
  if (best.found() && best.beats(best_)) best_ = best;
}

}  // namespace hornbeam
