// Turns a grown binary tree into plain arrays: places its thresholds and fills its leaves.

#include <algorithm>
#include <array>
#include <cmath>

#include "data/thresholds.hpp"
#include "tree/build/splitter.hpp"

namespace hornbeam {
namespace {

// In short passes, so that the cache misses overlap.
std::vector<double> thresholds_of(const std::vector<GrowingSplit>& splits,
                                  const BuildContext& context) {
  const TrainingSet& data = context.data;
  WorkMeter meter(context);
  constexpr std::size_t batch = 256;
  std::array<std::array<std::int32_t, 2>, batch> rows;
  std::array<std::array<double, 2>, batch> values;
  std::vector<double> thresholds(splits.size());
  for (std::size_t first = 0; first < splits.size(); first += batch) {
    meter.count(batch);
    const GrowingSplit* split = splits.data() + first;
    const std::size_t count = std::min(batch, splits.size() - first);
    const auto is_open = [&](std::size_t i) { return split[i].below != GrowingSplit::no_row; };
    for (std::size_t i = 0; i < count; ++i) {
      if (is_open(i)) rows[i] = {data.order[split[i].below], data.order[split[i].above]};
    }
    for (std::size_t i = 0; i < count && !data.table.is_sparse(); ++i) {
      if (!is_open(i)) continue;
      const Block& block = data.table.block_of(split[i].column);
      for (const std::int32_t row : rows[i])
        __builtin_prefetch(block.cells<float>().address(row, split[i].column - block.first_column));
    }
    for (std::size_t i = 0; i < count; ++i) {
      if (!is_open(i)) continue;
      values[i] = {data.table.at(rows[i][0], split[i].column),
                   data.table.at(rows[i][1], split[i].column)};
    }
    for (std::size_t i = 0; i < count; ++i) {
      thresholds[first + i] =
          is_open(i) ? threshold_between(values[i][0], values[i][1]) : split[i].threshold;
    }
  }
  return thresholds;
}

void add_classes(Leaves& leaves, const Rows& rows, double weight, const TrainingSet& data) {
  if (data.is_pure(rows.positions, rows.size)) {
    leaves.labels.push_back(data.labels[rows.positions[0]]);
    return;
  }
  std::int32_t classes = 0;
  for (std::int32_t i = 0; i < rows.size; ++classes) {
    const std::int32_t label = data.labels[rows.positions[i]];
    const std::int32_t end = data.class_ends[label];
    const auto size = static_cast<std::int32_t>(
        std::lower_bound(rows.positions + i, rows.positions + rows.size, end) - rows.positions - i);
    const double part = rows.slice(i, size).total_weight();
    i += size;
    leaves.mixed_classes.push_back(label);
    leaves.mixed_shares.push_back(std::min(part / weight, 1.0));
  }
  leaves.labels.push_back(-classes);
}

// Adds one output's mean, and returns its standard deviation.
double add_mean(Leaves& leaves, const Rows& rows, double weight, const BuildContext& context,
                std::int32_t output) {
  const TrainingSet& data = context.data;
  const bool is_sorted = output == 0 && context.rows_are_sorted;
  const auto target = [&](std::int32_t i) { return data.targets_at(rows.positions[i])[output]; };
  double range = target(rows.size - 1) - target(0);
  for (std::int32_t i = 1; !is_sorted && i < rows.size; ++i) {
    range = std::max(range, std::abs(target(i) - target(0)));
  }
  double mean = target(rows.size / 2);
  double variance = 0;  // in units of the range, so that no square overflows
  if (range > 0) {
    // A power of two, which keeps the products finite and whole numbers exact.
    const double unit = std::ldexp(1.0, std::ilogb(weight));
    // Where every weight is 1, the division moves out of the loops.
    const bool is_unweighted = rows.weights == nullptr && weight == rows.size;
    const auto weight_over = [&](std::int32_t i, double divisor) {
      return is_unweighted ? 1 / divisor : rows.weight(i) / divisor;
    };
    double offset = 0;
    for (std::int32_t i = 0; i < rows.size; ++i) {
      offset += weight_over(i, unit) * (target(i) - mean);
    }
    mean += offset / (weight / unit);
    for (std::int32_t i = 0; i < rows.size; ++i) {
      const double distance = (target(i) - mean) / range;
      variance += weight_over(i, weight) * distance * distance;
    }
  }
  leaves.means.push_back(mean);
  return range > 0 ? std::sqrt(variance) * range : 0;
}

void add_leaf_of_rows(Tree& tree, const Rows& rows, const BuildContext& context) {
  const TrainingSet& data = context.data;
  const double weight = rows.size == 1 ? rows.weight(0) : rows.total_weight();
  if (data.classes > 0 && data.outputs > 1) {
    std::vector<double> fractions(data.classes);
    for (std::int32_t i = 0; i < rows.size; ++i) {
      for (const auto label : data.labels_at(rows.positions[i])) fractions[label] += rows.weight(i);
    }
    for (double& fraction : fractions) fraction /= weight;
    return add_leaf(tree, context.task, rows.size, weight, fractions, 0);
  }
  Leaves& leaves = tree.leaves;
  tree.columns.push_back(Tree::leaf);
  leaves.rows.push_back(rows.size);
  leaves.weights.push_back(weight);
  if (data.classes > 0) return add_classes(leaves, rows, weight, data);
  if (context.settings.method == Method::isolating) {  // a path length takes the mean's place
    leaves.means.push_back(0);
    leaves.deviations.push_back(0);
    return;
  }
  double deviation = add_mean(leaves, rows, weight, context, 0);
  for (std::int32_t output = 1; output < data.outputs; ++output) {
    deviation = std::hypot(deviation, add_mean(leaves, rows, weight, context, output));
  }
  leaves.deviations.push_back(data.outputs > 1 ? deviation / std::sqrt(data.outputs) : deviation);
}

// The nodes in preorder. Children are made after their parents, so two passes in order of making
// find it, and neither has to wait for a link to be fetched.
std::vector<std::int32_t> preorder_of(const GrowingTree& growing) {
  const std::vector<GrowingSplit>& splits = growing.splits;
  std::vector<std::int32_t> sizes(growing.nodes.size(), 1);
  // Best-first growth undoes some splits.
  const auto is_kept = [&](const GrowingSplit& split) {
    return growing.nodes[split.node].kind == GrowingNode::Kind::split;
  };
  for (auto split = splits.rbegin(); split != splits.rend(); ++split) {
    if (is_kept(*split))
      sizes[split->node] = 1 + sizes[split->first_child] + sizes[split->first_child + 1];
  }
  std::vector<std::int32_t> places(sizes.size());
  std::vector<std::int32_t> order(sizes[0]);
  for (const GrowingSplit& split : splits) {
    if (!is_kept(split)) continue;
    const std::int32_t left = places[split.first_child] = places[split.node] + 1;
    const std::int32_t right = places[split.first_child + 1] = left + sizes[split.first_child];
    order[left] = split.first_child;
    order[right] = split.first_child + 1;
  }
  return order;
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

Tree finish(const GrowingTree& growing, const Rows& rows, const BuildContext& context) {
  const std::vector<double> thresholds = thresholds_of(growing.splits, context);
  Tree tree = with_room_for(growing.splits.size(), context.data);
  const std::size_t width = context.task.width();
  WorkMeter meter(context);
  const std::vector<std::int32_t> order = preorder_of(growing);
  for (std::size_t place = 0; place < order.size(); ++place) {
    const auto node_ahead = [&](std::size_t steps) {
      return &growing.nodes[order[std::min(place + steps, order.size() - 1)]];
    };
    __builtin_prefetch(node_ahead(16));
    __builtin_prefetch(growing.splits.data() + node_ahead(8)->index);
    __builtin_prefetch(thresholds.data() + node_ahead(8)->index);
    if (context.data.classes == 0)
      __builtin_prefetch(context.data.targets_at(rows.positions[node_ahead(8)->begin]).data());
    const std::int32_t index = order[place];
    const GrowingNode& node = growing.nodes[index];
    std::span<const double> recorded;
    if (!growing.values.empty() && node.kind != GrowingNode::Kind::subtree) {
      recorded = std::span(growing.values).subspan(index * width, width);
      tree.node_values.insert(tree.node_values.end(), recorded.begin(), recorded.end());
      tree.node_impurities.push_back(growing.impurities[index]);
    }
    switch (node.kind) {
      case GrowingNode::Kind::leaf: {
        meter.count((std::int64_t{node.size} * context.task.outputs) + context.task.width());
        const Rows part = rows.slice(node.begin, node.size);
        if (recorded.empty()) {
          add_leaf_of_rows(tree, part, context);
        } else {
          add_leaf(tree, context.task, part.size, part.total_weight(), recorded, 0);
        }
        break;
      }
      case GrowingNode::Kind::split: {
        const GrowingSplit& split = growing.splits[node.index];
        add_split(tree, split.column, thresholds[node.index], split.missing_left,
                  growing.categories_of(split));
        break;
      }
      case GrowingNode::Kind::subtree:
        for_each_array([&](const char* /*name*/, auto array_of) {
          const auto& part = array_of(growing.subtrees[node.index]);
          array_of(tree).insert(array_of(tree).end(), part.begin(), part.end());
        });
        break;
    }
  }
  for_each_array([&](const char* /*name*/, auto array_of) { array_of(tree).shrink_to_fit(); });
  return tree;
}

}  // namespace hornbeam
