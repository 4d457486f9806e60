#include "tree/build/builder.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/parallel.hpp"
#include "tree/build/batch_splitter.hpp"
#include "tree/model/isolation.hpp"
#include "tree/prune/prune.hpp"

namespace hornbeam {
namespace {

// Nodes are split one at a time until each thread has about this many subtrees to even out on.
constexpr int subtrees_per_thread = 4;

void copy_rows(const Rows& from, const Rows& to) {
  std::copy_n(from.positions, from.size, to.positions);
  std::copy_n(from.counts, from.size, to.counts);
}

}  // namespace

TreeBuilder::TreeBuilder(const BuildContext& context, bool real_weights, int threads)
    : context_(context),
      real_weights_(real_weights),
      threads_(threads),
      splitter_(context.task.multiway ? make_multiway_splitter(context, threads)
                                      : make_binary_splitter(context, real_weights, threads)),
      helpers_(threads) {
  if (real_weights || !BatchSearch::suits(context)) return;
  batch_splitter_ = std::make_unique<BatchSplitter>(context, *splitter_);
  batch_.resize(batch_splitter_->capacity());
}

TreeBuilder::~TreeBuilder() = default;

Tree TreeBuilder::grow(const Rows& rows, std::span<const std::int32_t> columns, Random random) {
  Tree tree = grow_from({.random = random, .columns = {columns.begin(), columns.end()}}, rows,
                        rows.total_weight(), {});
  if (context_.settings.method == Method::isolating) return with_path_lengths(std::move(tree));
  const double alpha = context_.settings.ccp_alpha;
  if (alpha <= 0) return tree;
  return prune_by_complexity(*context_.job, LinkedTree(std::move(tree), context_.task), alpha);
}

Tree TreeBuilder::grow_from(OpenNode root, const Rows& rows, double tree_weight, Bounds bounds) {
  rows_ = rows;
  tree_weight_ = tree_weight;
  tree_.restart(rows.size);
  splitter_->start(tree_, rows, tree_weight, bounds);
  root.index = 0;
  if (may_split(0, root.depth)) stack_for(0).push() = std::move(root);
  if (context_.settings.max_leaf_nodes < TreeSettings::unlimited) {
    grow_best_first();
  } else {
    grow_depth_first();
  }
  return splitter_->finish(tree_);
}

void TreeBuilder::grow_depth_first() {
  // A multiway tree's rows belong to its splitter, which prunes the tree as a whole.
  const bool is_parallel = threads_ > 1 && !context_.task.multiway;
  const std::int32_t subtree_rows = is_parallel ? rows_.size / (subtrees_per_thread * threads_) : 0;
  std::vector<OpenNode> set_aside;
  for (OpenNode node; open_.size() > 0;) {
    open_.pop_into(node);
    if (tree_.nodes[node.index].size <= subtree_rows) {
      set_aside.push_back(node);
    } else if (split(node)) {
      open_children(node);
    }
    while (batch_splitter_ && small_.size() >= batch_.size()) grow_batch();
  }
  while (small_.size() > 0) grow_batch();
  grow_subtrees(set_aside);
}

void TreeBuilder::grow_batch() {
  const std::span<OpenNode> nodes = std::span(batch_).first(std::min(batch_.size(), small_.size()));
  for (OpenNode& node : nodes) small_.pop_into(node);
  batch_splitter_->split(tree_, rows_, nodes);
  // As open_children. Which children stay open is unpredictable, so they are listed first.
  Child* const firsts = children_.reserve(2 * nodes.size());
  Child* const lasts = firsts + nodes.size();
  std::size_t first_count = 0;
  std::size_t last_count = 0;
  for (OpenNode& node : nodes) {
    const GrowingNode& parent = tree_.nodes[node.index];
    if (parent.kind != GrowingNode::Kind::split) continue;
    const std::int32_t first_child = tree_.splits[parent.index].first_child;
    const int left = static_cast<int>(may_split(first_child, node.depth + 1));
    const int right = static_cast<int>(may_split(first_child + 1, node.depth + 1));
    firsts[first_count] = {&node, first_child, 0};
    lasts[last_count] = {&node, first_child + right, right};
    first_count += left & right;
    last_count += left | right;
  }
  for (const Child& child : std::span(firsts, first_count))
    open(child).columns = child.parent->columns;
  for (const Child& child : std::span(lasts, last_count))
    open(child).columns.swap(child.parent->columns);
}

// Each open node is split on trial. The best split is kept, and those left at the end are undone.
void TreeBuilder::grow_best_first() {
  std::map<std::pair<double, std::int32_t>, OpenNode> trials;
  for (std::int32_t leaves = 1; leaves < context_.settings.max_leaf_nodes; ++leaves) {
    for (OpenNode node; open_.size() > 0;) {
      open_.pop_into(node);
      if (split(node)) trials[{-splitter_->root_decrease(), node.index}] = node;
    }
    if (trials.empty()) break;
    open_children(trials.begin()->second);
    trials.erase(trials.begin());
  }
  open_.clear();
  for (const auto& trial : trials) undo_split(trial.second.index);
}

// Merges the children's rows back into their order.
void TreeBuilder::undo_split(std::int32_t index) {
  GrowingNode& node = tree_.nodes[index];
  node.kind = GrowingNode::Kind::leaf;
  const Rows rows = rows_.slice(node.begin, node.size);
  const std::int32_t middle = tree_.nodes[tree_.splits[node.index].first_child].size;
  const Rows parts = spare_rows_.reserve(rows.size, nullptr);
  copy_rows(rows, parts);
  for (std::int32_t i = 0, left = 0, right = middle; i < rows.size; ++i) {
    const bool from_left =
        right == rows.size || (left < middle && parts.positions[left] < parts.positions[right]);
    const std::int32_t source = from_left ? left++ : right++;
    rows.positions[i] = parts.positions[source];
    rows.counts[i] = parts.counts[source];
  }
}

void TreeBuilder::grow_subtrees(std::vector<OpenNode>& roots) {
  std::sort(roots.begin(), roots.end(), [&](const OpenNode& a, const OpenNode& b) {
    return tree_.nodes[a.index].size > tree_.nodes[b.index].size;
  });
  tree_.subtrees.assign(roots.size(), {});
  parallel_for(*context_.job, roots.size(), threads_, [&](std::size_t task, int worker) {
    auto& helper = helpers_[worker];
    if (!helper) helper = std::make_unique<TreeBuilder>(context_, real_weights_, 1);
    const Bounds bounds = tree_.bounds_of(roots[task].index);
    GrowingNode& root = tree_.nodes[roots[task].index];
    // A copy, because the partition briefly overwrites the rows that follow a node's.
    const Rows shared = rows_.slice(root.begin, root.size);
    const Rows copy = helper->spare_rows_.reserve(root.size, rows_.weights);
    copy_rows(shared, copy);
    tree_.subtrees[task] = helper->grow_from(std::move(roots[task]), copy, tree_weight_, bounds);
    copy_rows(copy, shared);
    root.kind = GrowingNode::Kind::subtree;
    root.index = static_cast<std::int32_t>(task);
  });
}

bool TreeBuilder::may_split(std::int32_t index, std::int32_t depth) const {
  return depth < context_.settings.max_depth && splitter_->may_split(tree_.nodes[index]);
}

bool TreeBuilder::split(OpenNode& node) {
  splitter_->split(tree_, node);
  return tree_.nodes[node.index].kind == GrowingNode::Kind::split;
}

// The last child is split first, and takes over its parent's list of columns.
void TreeBuilder::open_children(OpenNode& parent) {
  const GrowingSplit& split = tree_.splits[tree_.nodes[parent.index].index];
  const std::int32_t branches = context_.task.branches(split.column, split.category_count);
  OpenNode* last = nullptr;
  for (std::int32_t branch = 0; branch < branches; ++branch) {
    if (!may_split(split.first_child + branch, parent.depth + 1)) continue;
    if (last != nullptr) last->columns = parent.columns;
    last = &open({&parent, split.first_child + branch, branch});
  }
  if (last != nullptr) last->columns.swap(parent.columns);
}

// Leaves its columns to the caller.
OpenNode& TreeBuilder::open(Child child) {
  OpenNode& node = stack_for(child.index).push();
  node.index = child.index;
  node.depth = child.parent->depth + 1;
  node.has_stuck_root = child.parent->has_stuck_root;
  node.random = child.parent->random.branch(child.branch);
  return node;
}

NodeStack& TreeBuilder::stack_for(std::int32_t index) {
  return batch_splitter_ && tree_.nodes[index].size <= max_batched_rows ? small_ : open_;
}

}  // namespace hornbeam
