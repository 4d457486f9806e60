// Turns a grown binary tree into plain arrays: places its thresholds and fills its leaves.

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include "data/thresholds.hpp"
#include "tree/build/splitter.hpp"

namespace hornbeam {
namespace {

// Nodes are finished this many at a time, in short passes. The cache misses of a pass overlap, and
// no branch has to guess whether a leaf or a split comes next.
constexpr std::size_t chunk = 256;

void add_splits(Tree& tree, const GrowingTree& growing, std::span<const std::int32_t> nodes,
                const TrainingSet& data) {
  std::array<const GrowingSplit*, chunk> splits;
  std::array<std::array<std::int32_t, 2>, chunk> rows;
  std::array<std::array<double, 2>, chunk> values;
  const std::size_t count = nodes.size();
  const auto is_open = [&](std::size_t i) { return splits[i]->below != GrowingSplit::no_row; };
  for (std::size_t i = 0; i < count; ++i) {
    splits[i] = &growing.splits[growing.nodes[nodes[i]].index];
    if (is_open(i)) rows[i] = {data.order[splits[i]->below], data.order[splits[i]->above]};
  }
  for (std::size_t i = 0; i < count && !data.table.is_sparse(); ++i) {
    if (!is_open(i)) continue;
    const Block& block = data.table.block_of(splits[i]->column);
    for (const std::int32_t row : rows[i])
      __builtin_prefetch(block.cells<float>().address(row, splits[i]->column - block.first_column));
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (!is_open(i)) continue;
    values[i] = {data.table.at(rows[i][0], splits[i]->column),
                 data.table.at(rows[i][1], splits[i]->column)};
  }
  for (std::size_t i = 0; i < count; ++i) {
    const GrowingSplit& split = *splits[i];
    add_split(tree, split.column,
              is_open(i) ? threshold_between(values[i][0], values[i][1]) : split.threshold,
              split.missing_left, growing.categories_of(split));
  }
}

// Most leaves have a few rows. A loop of fixed length sums them, and reads into a buffer's slack.
double weight_of(const Rows& rows) {
  constexpr std::int32_t few = 16;
  if (rows.weights != nullptr || rows.size > few) return rows.total_weight();
  std::int32_t total = 0;
#pragma GCC unroll 1
  for (std::int32_t i = 0; i < few; ++i) total += rows.counts[i] & ((i - rows.size) >> 31);
  return total;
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
  const double weight = weight_of(rows);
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

std::span<const double> recorded_values(const GrowingTree& growing, std::int32_t node,
                                        const Task& task) {
  const std::size_t width = task.width();
  return std::span(growing.values).subspan(node * width, width);
}

// Takes up to a chunk of leaves and splits, in preorder.
void add_nodes(Tree& tree, const GrowingTree& growing, std::span<const std::int32_t> nodes,
               const Rows& rows, const BuildContext& context, WorkMeter& meter) {
  std::array<std::int32_t, chunk> splits;
  std::array<std::int32_t, chunk> leaves;
  std::array<std::size_t, chunk> places;  // of the splits
  std::size_t split_count = 0;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const GrowingNode& node = growing.nodes[nodes[i]];
    __builtin_prefetch(growing.splits.data() + node.index);
    if (context.data.classes == 0)
      __builtin_prefetch(context.data.targets_at(rows.positions[node.begin]).data());
    splits[split_count] = leaves[i - split_count] = nodes[i];
    places[split_count] = i;
    split_count += node.kind == GrowingNode::Kind::split ? 1 : 0;
  }
  for (const std::int32_t index : std::span(leaves).first(nodes.size() - split_count)) {
    const GrowingNode& node = growing.nodes[index];
    meter.count((std::int64_t{node.size} * context.task.outputs) + context.task.width());
    const Rows part = rows.slice(node.begin, node.size);
    if (growing.values.empty()) {
      add_leaf_of_rows(tree, part, context);
    } else {
      add_leaf(tree, context.task, part.size, part.total_weight(),
               recorded_values(growing, index, context.task), 0);
    }
  }
  add_splits(tree, growing, std::span(splits).first(split_count), context.data);
  // Only the columns list both kinds. Each split's moves forward to its place among the leaves.
  const std::span<std::int32_t> columns = std::span(tree.columns).last(nodes.size());
  for (std::size_t i = 0; i < split_count; ++i)
    std::swap(columns[places[i]], columns[nodes.size() - split_count + i]);

  if (growing.values.empty()) return;
  for (const std::int32_t index : nodes) {
    const std::span<const double> values = recorded_values(growing, index, context.task);
    tree.node_values.insert(tree.node_values.end(), values.begin(), values.end());
    tree.node_impurities.push_back(growing.impurities[index]);
  }
}

}  // namespace

Tree finish(const GrowingTree& growing, const Rows& rows, const BuildContext& context) {
  Tree tree = with_room_for(growing.splits.size(), context.data);
  WorkMeter meter(context);
  const std::vector<std::int32_t> order = preorder_of(growing);
  const auto is_subtree = [&](std::int32_t node) {
    return growing.nodes[node].kind == GrowingNode::Kind::subtree;
  };
  for (auto next = order.begin(); next != order.end();) {
    if (is_subtree(*next)) {
      const Tree& subtree = growing.subtrees[growing.nodes[*next++].index];
      for_each_array([&](const char* /*name*/, auto array_of) {
        const auto& part = array_of(subtree);
        array_of(tree).insert(array_of(tree).end(), part.begin(), part.end());
      });
      continue;
    }
    const auto end =
        std::find_if(next, next + std::min<std::ptrdiff_t>(chunk, order.end() - next), is_subtree);
    add_nodes(tree, growing, {next, end}, rows, context, meter);
    next = end;
  }
  for_each_array([&](const char* /*name*/, auto array_of) { array_of(tree).shrink_to_fit(); });
  return tree;
}

}  // namespace hornbeam
