#include "tree/draft.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace hornbeam {
namespace {

// The highest float32 that is not above `value`. No branch: either way is as likely.
float rounded_down(double value) {
  const auto nearest = static_cast<float>(value);
  const auto bits = std::bit_cast<std::int32_t>(nearest);
  const std::int32_t steps = nearest > value ? 1 : 0;
  return std::bit_cast<float>(bits < 0 ? bits + steps : bits - steps);
}

// Halfway, but moved to a float32 where that is harmless, which keeps the packed node narrow.
// Between float32 values, moving down sends every float32 the same way as the midpoint would.
// Otherwise the move must be a small part of the gap, or an offset would change predictions.
double threshold_between(double below, double above) {
  constexpr float far = std::numeric_limits<float>::infinity();
  if (std::isnan(above)) return far;  // only missing values go right
  const double middle = (below / 2) + (above / 2);
  if (middle < below || middle >= above) return below;
  if (std::max(-below, above) > std::numeric_limits<float>::max()) return middle;
  const bool floats = static_cast<float>(below) == below && static_cast<float>(above) == above;
  const double slack = (above - below) / 16;
  const float down = rounded_down(middle);
  if (floats || middle - down < slack) return down;
  const float up = std::nextafter(down, far);
  return up - middle < slack ? up : middle;
}

// In short passes, so that the cache misses overlap.
std::vector<double> thresholds_of(const std::vector<DraftSplit>& splits, const TrainingSet& data) {
  constexpr std::size_t batch = 256;
  std::array<std::array<std::int32_t, 2>, batch> rows;
  std::array<std::array<double, 2>, batch> values;
  std::vector<double> thresholds(splits.size());
  for (std::size_t first = 0; first < splits.size(); first += batch) {
    const DraftSplit* split = splits.data() + first;
    const std::size_t count = std::min(batch, splits.size() - first);
    for (std::size_t i = 0; i < count; ++i) {
      rows[i] = {data.order[split[i].below], data.order[split[i].above]};
    }
    for (std::size_t i = 0; i < count; ++i) {
      values[i] = {data.table.at(rows[i][0], split[i].column),
                   data.table.at(rows[i][1], split[i].column)};
    }
    for (std::size_t i = 0; i < count; ++i) {
      thresholds[first + i] = threshold_between(values[i][0], values[i][1]);
    }
  }
  return thresholds;
}

void add_classes(Leaves& leaves, const Rows& rows, double weight, const TrainingSet& data) {
  if (data.same_target(rows.positions[0], rows.positions[rows.size - 1])) {
    leaves.labels.push_back(data.labels[rows.positions[0]]);
    return;
  }
  std::int32_t classes = 0;
  for (std::int32_t i = 0; i < rows.size; ++classes) {
    const std::int32_t label = data.labels[rows.positions[i]];
    const std::int32_t end = data.class_ends[label];
    double own = 0;
    for (; i < rows.size && rows.positions[i] < end; ++i) own += rows.weight(i);
    leaves.mixed_classes.push_back(label);
    leaves.mixed_shares.push_back(own / weight);
  }
  leaves.labels.push_back(-classes);
}

void add_moments(Leaves& leaves, const Rows& rows, double weight, const TrainingSet& data) {
  const auto target = [&](std::int32_t i) { return data.targets[rows.positions[i]]; };
  const double range = target(rows.size - 1) - target(0);
  double mean = target(rows.size / 2);
  double variance = 0;  // in units of the range, so that no square overflows
  if (range > 0) {
    // A power of two, which keeps the products finite and whole numbers exact.
    const double unit = std::ldexp(1.0, std::ilogb(weight));
    double offset = 0;
    for (std::int32_t i = 0; i < rows.size; ++i) {
      offset += rows.weight(i) / unit * (target(i) - mean);
    }
    mean += offset / (weight / unit);
    for (std::int32_t i = 0; i < rows.size; ++i) {
      const double distance = (target(i) - mean) / range;
      variance += rows.weight(i) / weight * distance * distance;
    }
  }
  leaves.means.push_back(mean);
  leaves.deviations.push_back(range > 0 ? std::sqrt(variance) * range : 0);
}

void add_leaf(Leaves& leaves, const Rows& rows, const TrainingSet& data) {
  const double weight = rows.total_weight();
  leaves.rows.push_back(rows.size);
  leaves.weights.push_back(weight);
  if (data.classes > 0) {
    add_classes(leaves, rows, weight, data);
  } else {
    add_moments(leaves, rows, weight, data);
  }
}

Tree with_room_for(std::size_t splits, const TrainingSet& data) {
  Tree tree;
  tree.columns.reserve((2 * splits) + 1);
  tree.thresholds.reserve(splits);
  tree.missing_left.reserve(splits);
  tree.leaves.rows.reserve(splits + 1);
  tree.leaves.weights.reserve(splits + 1);
  if (data.classes > 0) {
    tree.leaves.labels.reserve(splits + 1);
  } else {
    tree.leaves.means.reserve(splits + 1);
    tree.leaves.deviations.reserve(splits + 1);
  }
  return tree;
}

}  // namespace

Tree finish(const Draft& draft, const Rows& rows, const TrainingSet& data) {
  const std::vector<double> thresholds = thresholds_of(draft.splits, data);
  Tree tree = with_room_for(draft.splits.size(), data);
  std::vector<std::int32_t> pending{0};
  while (!pending.empty()) {
    const DraftNode& node = draft.nodes[pending.back()];
    pending.pop_back();
    switch (node.kind) {
      case DraftNode::Kind::leaf:
        tree.columns.push_back(Tree::leaf);
        add_leaf(tree.leaves, rows.slice(node.begin, node.size), data);
        break;
      case DraftNode::Kind::split: {
        const DraftSplit& split = draft.splits[node.index];
        tree.columns.push_back(split.column);
        tree.thresholds.push_back(thresholds[node.index]);
        tree.missing_left.push_back(split.missing_left ? 1 : 0);
        pending.push_back(split.first_child + 1);
        pending.push_back(split.first_child);
        break;
      }
      case DraftNode::Kind::subtree:
        for_each_array([&](const char* /*name*/, auto array_of) {
          const auto& part = array_of(draft.subtrees[node.index]);
          array_of(tree).insert(array_of(tree).end(), part.begin(), part.end());
        });
        break;
    }
  }
  for_each_array([&](const char* /*name*/, auto array_of) { array_of(tree).shrink_to_fit(); });
  return tree;
}

}  // namespace hornbeam
