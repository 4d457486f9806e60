#include "tree/build/builder.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/parallel.hpp"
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

TreeBuilder::TreeBuilder(const Growth& growth, bool real_weights, int threads)
    : growth_(growth),
      real_weights_(real_weights),
      threads_(threads),
      splitter_(growth.task.multiway ? make_multiway_splitter(growth, threads)
                                     : make_binary_splitter(growth, real_weights, threads)),
      helpers_(threads) {}

Tree TreeBuilder::grow(const Rows& rows, std::span<const std::int32_t> columns, Random random) {
  Tree tree = grow_from({.random = random, .columns = {columns.begin(), columns.end()}}, rows,
                        rows.total_weight(), {});
  if (growth_.settings.method == Method::isolating) return with_path_lengths(std::move(tree));
  const double alpha = growth_.settings.ccp_alpha;
  if (alpha <= 0) return tree;
  return prune_by_complexity(*growth_.job, LinkedTree(std::move(tree), growth_.task), alpha);
}

Tree TreeBuilder::grow_from(OpenNode root, const Rows& rows, double tree_weight, Bounds bounds) {
  rows_ = rows;
  tree_weight_ = tree_weight;
  draft_.restart(rows.size);
  splitter_->plant(draft_, rows, tree_weight, bounds);
  root.index = 0;
  if (may_split(0, root.depth)) push() = std::move(root);
  if (growth_.settings.max_leaf_nodes < TreeSettings::unlimited) {
    grow_best_first();
  } else {
    grow_depth_first();
  }
  return splitter_->finish(draft_);
}

void TreeBuilder::grow_depth_first() {
  // A multiway tree's rows belong to its splitter, which prunes the tree as a whole.
  const bool shares_out = threads_ > 1 && !growth_.task.multiway;
  const std::int32_t subtree_rows = shares_out ? rows_.size / (subtrees_per_thread * threads_) : 0;
  std::vector<OpenNode> set_aside;
  for (OpenNode node; open_count_ > 0;) {
    pop_into(node);
    if (draft_.nodes[node.index].size <= subtree_rows) {
      set_aside.push_back(node);
    } else if (split(node)) {
      open_children(node);
    }
  }
  grow_subtrees(set_aside);
}

// Each open node is split on trial. The best split is kept, and those left at the end are undone.
void TreeBuilder::grow_best_first() {
  std::map<std::pair<double, std::int32_t>, OpenNode> trials;
  for (std::int32_t leaves = 1; leaves < growth_.settings.max_leaf_nodes; ++leaves) {
    for (OpenNode node; open_count_ > 0;) {
      pop_into(node);
      if (split(node)) trials[{-splitter_->root_decrease(), node.index}] = node;
    }
    if (trials.empty()) break;
    open_children(trials.begin()->second);
    trials.erase(trials.begin());
  }
  open_count_ = 0;
  for (const auto& trial : trials) undo_split(trial.second.index);
}

// Merges the children's rows back into their order.
void TreeBuilder::undo_split(std::int32_t index) {
  DraftNode& node = draft_.nodes[index];
  node.kind = DraftNode::Kind::leaf;
  const Rows rows = rows_.slice(node.begin, node.size);
  const std::int32_t middle = draft_.nodes[draft_.splits[node.index].first_child].size;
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
    return draft_.nodes[a.index].size > draft_.nodes[b.index].size;
  });
  draft_.subtrees.assign(roots.size(), {});
  parallel_for(*growth_.job, roots.size(), threads_, [&](std::size_t task, int worker) {
    auto& helper = helpers_[worker];
    if (!helper) helper = std::make_unique<TreeBuilder>(growth_, real_weights_, 1);
    const Bounds bounds = draft_.bounds_of(roots[task].index);
    DraftNode& root = draft_.nodes[roots[task].index];
    // A copy, because the partition briefly overwrites the rows that follow a node's.
    const Rows shared = rows_.slice(root.begin, root.size);
    const Rows own = helper->spare_rows_.reserve(root.size, rows_.weights);
    copy_rows(shared, own);
    draft_.subtrees[task] = helper->grow_from(std::move(roots[task]), own, tree_weight_, bounds);
    copy_rows(own, shared);
    root.kind = DraftNode::Kind::subtree;
    root.index = static_cast<std::int32_t>(task);
  });
}

bool TreeBuilder::may_split(std::int32_t index, std::int32_t depth) const {
  return depth < growth_.settings.max_depth && splitter_->may_split(draft_.nodes[index]);
}

bool TreeBuilder::split(OpenNode& node) {
  splitter_->split(draft_, node);
  return draft_.nodes[node.index].kind == DraftNode::Kind::split;
}

// The last child is split first, and takes over its parent's list of columns.
void TreeBuilder::open_children(OpenNode& parent) {
  const DraftSplit& split = draft_.splits[draft_.nodes[parent.index].index];
  const std::int32_t branches = growth_.task.branches(split.column, split.category_count);
  const std::size_t first_opened = open_count_;
  for (std::int32_t branch = 0; branch < branches; ++branch) {
    if (!may_split(split.first_child + branch, parent.depth + 1)) continue;
    if (open_count_ > first_opened) open_[open_count_ - 1].columns = parent.columns;
    OpenNode& child = push();
    child.index = split.first_child + branch;
    child.depth = parent.depth + 1;
    child.random = parent.random.branch(branch);
  }
  if (open_count_ > first_opened) open_[open_count_ - 1].columns.swap(parent.columns);
}

OpenNode& TreeBuilder::push() {
  if (open_count_ == open_.size()) open_.emplace_back();
  return open_[open_count_++];
}

void TreeBuilder::pop_into(OpenNode& node) {
  OpenNode& top = open_[--open_count_];
  node.index = top.index;
  node.depth = top.depth;
  node.random = top.random;
  node.columns.swap(top.columns);
}

}  // namespace hornbeam
