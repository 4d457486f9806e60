#include "boosting/grower.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "boosting/leaves.hpp"

namespace hornbeam::boosting {
namespace {

// A node's units are too coarse if its gain is within this many times a row's rounding variance,
// or its mean hessian is under this many units. It gets finer ones if those add this many bits.
constexpr double min_precise_gain = 1024;
constexpr double min_precise_hessian = 32;
constexpr int min_added_bits = 4;

// Cells that repay giving a thread a shard of rows.
constexpr double cells_per_shard = 100'000;

std::int32_t count_shards(const BinnedTable& table, int threads) {
  return static_cast<std::int32_t>(std::clamp<double>(
      table.rows * std::min(table.cells_per_row, 32.0) / cells_per_shard, 1, threads));
}

void add_split_to(Tree& tree, const Feature& feature, const Split& split) {
  if (feature.bin_of_category.empty()) {
    const std::vector<double>& edges = feature.edges.edges();
    const double threshold =
        split.last_left_bin < std::ssize(edges) ? edges[split.last_left_bin] : INFINITY;
    return add_split(tree, feature.column, threshold, split.goes_left[feature.bins] != 0, {});
  }
  const std::int32_t missing_side = split.goes_left[feature.bin_of_category.back()];
  std::vector<std::int32_t> others(feature.bin_of_category.size());
  std::size_t count = 0;
  for (std::int32_t category = 0; category < std::ssize(others); ++category) {
    others[count] = category;
    count += split.goes_left[feature.bin_of_category[category]] ^ missing_side;
  }
  add_split(tree, feature.column, 0, missing_side != 0, std::span(others).first(count));
}

}  // namespace

HistogramGrower::HistogramGrower(const BinnedTable& table, const Settings& settings,
                                 const Objective& objective, int threads)
    : table_(table),
      settings_(settings),
      objective_(objective),
      threads_(threads),
      gradients_(table.rows),
      partition_(objective, count_shards(table, threads)),
      search_(table, settings, partition_, gradients_, threads),
      pool_(table),
      nodes_(1) {}

GrownTree HistogramGrower::grow(Job& job, std::int32_t round, std::int32_t output) {
  start(job, round, output);
  for (std::int32_t leaves = 1; leaves < settings_.max_leaf_nodes && !open_.empty();) {
    const std::int32_t number = -open_.top().second;
    open_.pop();
    if (refine(job, number)) continue;
    if (nodes_[number].gain > 0) split(job, number, ++leaves == settings_.max_leaf_nodes);
    release(nodes_[number]);
    if (leaves % 16 == 0) job.checkpoint();
  }
  for (; !open_.empty(); open_.pop()) release(nodes_[-open_.top().second]);
  const LeafRows leaves{std::span(nodes_).first(size_), partition_, search_};
  leaves.set_values(job, settings_, objective_, gradients_, threads_);
  leaves.add_to_scores(job, objective_.scores(output));
  return describe();
}

void HistogramGrower::start(Job& job, std::int32_t round, std::int32_t output) {
  const Random of_round = Random(settings_.seed).branch(round);
  gradients_.start((static_cast<std::uint64_t>(round) * objective_.outputs()) + output);
  size_ = 1;
  partition_.reserve(1);
  const auto rows_in = [&](std::int32_t shard) {
    return partition_.first_row(shard + 1) - partition_.first_row(shard);
  };
  std::vector<GradientPair> largest(partition_.shards());
  search_.for_each_shard(job, table_.rows, [&](std::int32_t shard) {
    partition_.start(shard, settings_.subsample, of_round.branch(0));
    largest[shard] =
        gradients_.compute(objective_, output, partition_.first_row(shard), rows_in(shard));
  });
  Node& root = nodes_[0];
  root.scale = Scale::to_fit(
      std::accumulate(largest.begin(), largest.end(), GradientPair{}, larger_of), table_.rows);
  std::vector<BinSums> totals(partition_.shards());
  search_.for_each_shard(job, table_.rows, [&](std::int32_t shard) {
    gradients_.quantise(partition_.first_row(shard), rows_in(shard), root.scale);
    totals[shard] = gradients_.total(partition_.sampled(0)[shard]);
  });
  root.total = {};
  for (const BinSums& total : totals) root.total = root.total + total;
  root.bounds = {-settings_.max_delta_step, settings_.max_delta_step};
  root.random = of_round.branch(output + 1);
  root.left = 0;
  root.has_finest_scale = false;
  root.live.resize(table_.features.size());
  std::ranges::transform(table_.features, root.live.begin(), [&](const Feature& feature) {
    return feature.output == Feature::every_output || feature.output == output;
  });
  root.interaction_groups.resize(settings_.interaction_groups.size());
  std::iota(root.interaction_groups.begin(), root.interaction_groups.end(), 0);
  if (may_split(root)) search_alone(job, 0, 0, [](std::int32_t) {});
}

bool HistogramGrower::may_split(const Node& node) const {
  return node.depth < settings_.max_depth && node.total.count / 2 >= settings_.min_samples_leaf;
}

void HistogramGrower::release(Node& node) {
  pool_.give_back(std::exchange(node.histogram, nullptr));
}

void HistogramGrower::enqueue(std::int32_t number) {
  if (may_split(nodes_[number])) open_.emplace(nodes_[number].root_of_gain, -number);
  if (!may_split(nodes_[number]) || pool_.is_over_budget()) release(nodes_[number]);
}

void HistogramGrower::search_alone(Job& job, std::int32_t number, std::int32_t prepared_rows,
                                   const std::function<void(std::int32_t)>& prepare) {
  Node& node = nodes_[number];
  if (node.histogram == nullptr) node.histogram = pool_.take();
  search_.run(job, {number, &node, nullptr, node.live}, prepared_rows, prepare);
  enqueue(number);
}

// Returns whether the node got finer units, and with them a new place in the queue.
bool HistogramGrower::refine(Job& job, std::int32_t number) {
  Node& node = nodes_[number];
  const double mean_hessian = static_cast<double>(node.total.hessian) / node.total.count;
  const bool is_precise =
      node.gain * mean_hessian >= min_precise_gain && mean_hessian >= min_precise_hessian;
  if (is_precise || std::exchange(node.has_finest_scale, true)) return false;
  const auto lists = partition_.sampled(number);
  GradientPair largest{};
  for (const RowList rows : lists) largest = larger_of(largest, gradients_.largest(rows));
  const Scale finer = Scale::to_fit(largest, node.total.count);
  if (std::max(finer.gradient - node.scale.gradient, finer.hessian - node.scale.hessian) <
      min_added_bits)
    return false;
  node.scale = finer;
  search_.for_each_shard(job, node.total.count,
                         [&](std::int32_t shard) { gradients_.quantise(lists[shard], finer); });
  node.total = {};
  for (const RowList rows : lists) node.total = node.total + gradients_.total(rows);
  search_alone(job, number, 0, [](std::int32_t) {});
  return true;
}

void HistogramGrower::restrict_interactions(Node& node, std::int32_t column) const {
  std::erase_if(node.interaction_groups, [&](std::int32_t group) {
    return std::ranges::count(settings_.interaction_groups[group], column) == 0;
  });
  std::vector<std::uint8_t> is_allowed(table_.columns);
  for (const std::int32_t group : node.interaction_groups) {
    for (const std::int32_t member : settings_.interaction_groups[group]) is_allowed[member] = 1;
  }
  for (std::size_t f = 0; f < node.live.size(); ++f)
    node.live[f] &= is_allowed[table_.features[f].column];
}

void HistogramGrower::make_children(std::int32_t number) {
  size_ += 2;
  if (std::ssize(nodes_) < size_) nodes_.resize(size_);
  partition_.reserve(size_);
  Node& parent = nodes_[number];
  const std::int32_t column = table_.features[parent.split.feature].column;
  if (!settings_.interaction_groups.empty()) restrict_interactions(parent, column);
  parent.left = size_ - 2;
  Node& left = nodes_[parent.left];
  Node& right = nodes_[parent.left + 1];
  for (Node* child : {&left, &right}) {
    child->total = child == &left ? parent.split.left : parent.total - parent.split.left;
    child->scale = parent.scale;
    child->bounds = parent.bounds;
    child->depth = parent.depth + 1;
    child->live = parent.live;
    if (!may_split(*child)) std::ranges::fill(child->live, 0);
    child->interaction_groups = parent.interaction_groups;
    child->has_finest_scale = false;
    child->random = parent.random.branch(child == &left ? 0 : 1);
    child->left = 0;
  }
  parent.direction = settings_.monotonic_cst.empty() ? 0 : settings_.monotonic_cst[column];
  if (parent.direction == 0) return;
  const auto step_of = [&](const Node& child) {
    return newton_step({std::ldexp(child.total.gradient, -child.scale.gradient),
                        std::ldexp(child.total.hessian, -child.scale.hessian)},
                       settings_, child.bounds);
  };
  separate_bounds(parent.direction, std::midpoint(step_of(left), step_of(right)), left, right);
}

void HistogramGrower::split(Job& job, std::int32_t number, bool is_last) {
  make_children(number);
  Node& parent = nodes_[number];
  const std::function<void(std::int32_t)> divide = [this, number](std::int32_t shard) {
    const Node& node = nodes_[number];
    partition_.split(shard, number, node.left, table_.features[node.split.feature], node.split);
  };
  const bool is_left_smaller = parent.split.left.count <= parent.total.count / 2;
  const std::int32_t smaller = parent.left + (is_left_smaller ? 0 : 1);
  const std::int32_t larger = parent.left + (is_left_smaller ? 1 : 0);
  if (is_last || !may_split(nodes_[larger]))
    return search_.for_each_shard(job, parent.total.count, divide);
  if (parent.histogram == nullptr) {
    search_alone(job, smaller, parent.total.count, divide);
    return search_alone(job, larger, 0, [](std::int32_t) {});
  }
  nodes_[smaller].histogram = pool_.take();
  nodes_[larger].histogram = std::exchange(parent.histogram, nullptr);
  search_.run(job, {smaller, &nodes_[smaller], &nodes_[larger], parent.live}, parent.total.count,
              divide);
  enqueue(smaller);
  enqueue(larger);
}

GrownTree HistogramGrower::describe() const {
  GrownTree grown;
  const Task task{.columns = table_.columns, .criterion = Criterion::squared_error};
  for (std::vector<std::int32_t> pending{0}; !pending.empty();) {
    const Node& node = nodes_[pending.back()];
    pending.pop_back();
    if (node.left == 0) {
      const std::int32_t rows = std::max(node.total.count, 1);  // a tiny sample may be empty
      add_leaf(grown.tree, task, rows, rows, {&node.value, 1}, 0);
      continue;
    }
    const Feature& feature = table_.features[node.split.feature];
    add_split_to(grown.tree, feature, node.split);
    grown.gains.push_back({feature.column, node.root_of_gain});
    pending.insert(pending.end(), {node.left + 1, node.left});
  }
  return grown;
}

}  // namespace hornbeam::boosting
