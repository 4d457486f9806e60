#include "tree/draft.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace hornbeam {
namespace {

// Halfway, moved to a float32 if one separates the two: that keeps the packed node narrow.
// Moving down sends every float32 the same way as the exact midpoint would.
double threshold_between(double below, double above) {
  const double middle = (below / 2) + (above / 2);
  if (std::abs(middle) < std::numeric_limits<float>::max()) {
    constexpr float far = std::numeric_limits<float>::infinity();
    const auto nearest = static_cast<float>(middle);
    const float down = nearest > middle ? std::nextafter(nearest, -far) : nearest;
    if (down >= below && down < above) return down;
    const float up = std::nextafter(down, far);
    if (up >= below && up < above) return up;
  }
  return middle >= below && middle < above ? middle : below;
}

double threshold_of(const DraftNode& node, const RankedColumn& column) {
  if (node.above == column.view.missing) return std::numeric_limits<double>::infinity();
  return threshold_between(column.value(node.below), column.value(node.above));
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
  leaves.deviations.push_back(std::sqrt(variance) * range);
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

}  // namespace

Tree finish(std::span<const DraftNode> draft, const Rows& rows, const TrainingSet& data,
            std::span<const Tree> subtrees) {
  // A pass of its own lets the cache misses on the columns' values overlap.
  for (const DraftNode& node : draft) {
    if (node.kind != DraftNode::Kind::threshold) continue;
    data.columns[node.column].prefetch(node.below);
    data.columns[node.column].prefetch(node.above);
  }
  Tree tree;
  std::vector<std::int32_t> pending{0};
  while (!pending.empty()) {
    const DraftNode& node = draft[pending.back()];
    pending.pop_back();
    switch (node.kind) {
      case DraftNode::Kind::leaf:
        tree.columns.push_back(Tree::leaf);
        add_leaf(tree.leaves, rows.slice(node.begin, node.size), data);
        break;
      case DraftNode::Kind::threshold:
        tree.columns.push_back(node.column);
        tree.thresholds.push_back(threshold_of(node, data.columns[node.column]));
        tree.missing_left.push_back(node.missing_left ? 1 : 0);
        pending.push_back(node.link + 1);
        pending.push_back(node.link);
        break;
      case DraftNode::Kind::subtree:
        for_each_array([&](const char* /*name*/, auto array_of) {
          const auto& part = array_of(subtrees[node.link]);
          array_of(tree).insert(array_of(tree).end(), part.begin(), part.end());
        });
        break;
    }
  }
  for_each_array([&](const char* /*name*/, auto array_of) { array_of(tree).shrink_to_fit(); });
  return tree;
}

}  // namespace hornbeam
