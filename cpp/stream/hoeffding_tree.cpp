#include "stream/hoeffding_tree.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "stream/archive.hpp"

namespace hornbeam {
namespace {

// Resting leaves get another chance after this many rows for each leaf, and at least the other.
constexpr std::int64_t review_rows_per_leaf = 20;
constexpr std::int64_t min_review_rows = 50'000;

// A review leaves room to grow, so that the next is not due at once.
constexpr double fraction_after_review = 0.85;

}  // namespace

template <class LeafType>
BasicHoeffdingTree<LeafType>::BasicHoeffdingTree(const StreamSettings& settings, Random random)
    : random_(random), nodes_(1), leaves_(1) {
  leaves_[0].activate(settings, random_);
  leaf_bytes_ = leaves_[0].bytes();
}

template <class LeafType>
void BasicHoeffdingTree<LeafType>::learn(const Context& context, const ExampleOf<Row>& example,
                                         double* out) {
  const std::size_t node = find(example.values);
  LeafType& leaf = leaves_[nodes_[node].child];
  leaf_bytes_ += leaf.learn(context, example, out);
  if (leaf.is_due(context.settings)) try_split(context, node);
  ++rows_since_review_;
  const bool is_time =
      has_resting_ &&
      rows_since_review_ >=
          std::max<std::int64_t>(min_review_rows, review_rows_per_leaf * std::ssize(leaves_));
  if (is_time || static_cast<double>(bytes()) > context.settings.max_bytes)
    review(context.settings);
}

template <class LeafType>
void BasicHoeffdingTree<LeafType>::add_column(const StreamSettings& settings) {
  leaf_bytes_ = 0;
  for (LeafType& leaf : leaves_) {
    if (leaf.is_active()) leaf.add_column(settings, random_);
    leaf_bytes_ += leaf.bytes();
  }
  if (static_cast<double>(bytes()) > settings.max_bytes) review(settings);
}

template <class LeafType>
void BasicHoeffdingTree<LeafType>::try_split(const Context& context, std::size_t node) {
  const StreamSettings& settings = context.settings;
  const std::int32_t place = nodes_[node].child;
  const std::size_t before = leaves_[place].bytes();
  StreamSplit split = leaves_[place].propose(context);
  leaf_bytes_ += leaves_[place].bytes() - before;
  if (split.test.column < 0 || static_cast<double>(node_bytes()) > settings.max_bytes / 2) return;
  LeafType left = leaves_[place].child(settings, split, true);
  LeafType right = leaves_[place].child(settings, split, false);
  left.activate(settings, random_);
  right.activate(settings, random_);
  const std::size_t added = left.bytes() + right.bytes() - leaves_[place].bytes();
  const auto first = static_cast<std::int32_t>(nodes_.size());
  // All that can fail comes before the tree changes.
  leaves_.push_back(std::move(right));
  nodes_.resize(first + 2);
  nodes_[first].child = place;
  nodes_[first + 1].child = static_cast<std::int32_t>(leaves_.size() - 1);
  leaves_[place] = std::move(left);
  leaf_bytes_ += added;
  category_bytes_ += 2 * split.test.categories.size() * sizeof(std::int32_t);
  nodes_[node] = {std::move(split.test), first};
}

template <class LeafType>
void BasicHoeffdingTree<LeafType>::review(const StreamSettings& settings) {
  std::vector<std::pair<double, std::size_t>> ranked(leaves_.size());
  double room = (fraction_after_review * settings.max_bytes) - static_cast<double>(node_bytes());
  const auto resting_bytes = [](const LeafType& leaf) {
    return LeafType::resting_bytes(leaf.totals().size());
  };
  for (std::size_t i = 0; i < leaves_.size(); ++i) {
    ranked[i] = {-leaves_[i].promise(settings), i};
    room -= static_cast<double>(resting_bytes(leaves_[i]));
  }
  std::ranges::sort(ranked);
  has_resting_ = false;
  rows_since_review_ = 0;
  leaf_bytes_ = 0;
  for (const auto& [rank, index] : ranked) {
    LeafType& leaf = leaves_[index];
    room -= static_cast<double>(leaf.is_active()
                                    ? leaf.bytes() - resting_bytes(leaf)
                                    : LeafType::bytes_to_activate(settings, leaf.totals().size()));
    if (room < 0 && leaf.is_active()) leaf.rest();
    if (room >= 0 && !leaf.is_active()) leaf.activate(settings, random_);
    has_resting_ = has_resting_ || !leaf.is_active();
    leaf_bytes_ += leaf.bytes();
  }
}

template <class LeafType>
Tree BasicHoeffdingTree<LeafType>::to_batch_tree(const Task& task,
                                                 std::span<const std::int32_t> places) const {
  Tree tree;
  for (std::vector<std::int32_t> open{0}; !open.empty();) {
    const Node& node = nodes_[open.back()];
    open.pop_back();
    if (const StreamTest& test = node.test; test.column >= 0) {
      add_split(tree, test.column, test.threshold, test.missing_left, test.categories);
      open.insert(open.end(), {node.child + 1, node.child});
      continue;
    }
    const LeafType& leaf = leaves_[node.child];
    const std::span<const double> sums = leaf.totals();
    std::vector<double> values(task.width());
    double weight = std::accumulate(sums.begin(), sums.end(), 0.0);
    double variance = 0;
    for (std::size_t k = 0; task.classes > 0 && k < sums.size(); ++k)
      values[places[k]] = sums[k] / weight;
    if (task.classes == 0) {
      weight = sums[target_weight];
      const double mean = sums[target_sum] / weight;
      values[0] = leaf.centre() + mean;
      variance = std::max((sums[target_squares] / weight) - (mean * mean), 0.0);
    }
    const auto rows = static_cast<std::int32_t>(weight > 1 ? std::min(std::round(weight), 2e9) : 1);
    add_leaf(tree, task, rows, weight, values, std::sqrt(variance));
  }
  hornbeam::check(tree, task);
  return tree;
}

template <class LeafType>
void BasicHoeffdingTree<LeafType>::check(const Context& context) {
  require_intact(nodes_.size() + 1 == 2 * leaves_.size());
  std::vector<bool> has_parent(nodes_.size());
  for (std::int32_t i = 0; i < std::ssize(nodes_); ++i) {
    const auto& [test, child] = nodes_[i];
    require_intact(test.column >= -1 && test.column < context.settings.columns && child >= 0);
    require_intact(test.column < 0 ? child < std::ssize(leaves_)
                                   : child > i && child < std::ssize(nodes_) - 1);
    require_intact(std::ranges::is_sorted(test.categories) &&
                   (test.categories.empty() ||
                    (test.categories.front() >= 0 && test.categories.back() < (1 << 30))));
    for (std::int32_t side = 0; test.column >= 0 && side < 2; ++side) {
      require_intact(!has_parent[child + side]);
      has_parent[child + side] = true;
    }
    category_bytes_ += 2 * test.categories.size() * sizeof(std::int32_t);
  }
  for (LeafType& leaf : leaves_) {
    leaf.check(context.settings, context.width);
    leaf_bytes_ += leaf.bytes();
  }
}

template class BasicHoeffdingTree<Leaf>;
template class BasicHoeffdingTree<SparseLeaf>;

}  // namespace hornbeam
