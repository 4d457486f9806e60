#include "tree/builder.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "core/parallel.hpp"
#include "tree/column_draw.hpp"
#include "tree/draft.hpp"
#include "tree/node_sums.hpp"
#include "tree/split_search.hpp"

namespace hornbeam {
namespace {

// Rows times columns, in a node, that repay starting a thread.
constexpr double cells_per_thread = 8192;

// Nodes are split one at a time until each thread has about this many subtrees to even out on.
constexpr int subtrees_per_thread = 4;

struct OpenNode {
  std::int32_t index = 0;  // in the draft
  std::int32_t depth = 0;
  Random random;
  std::vector<std::int32_t> columns;
};

// A stack that keeps its entries' memory.
class OpenNodes {
 public:
  [[nodiscard]] bool empty() const { return size_ == 0; }

  OpenNode& push() {
    if (size_ == nodes_.size()) nodes_.emplace_back();
    return nodes_[size_++];
  }

  void pop_into(OpenNode& node) {
    OpenNode& top = nodes_[--size_];
    node.index = top.index;
    node.depth = top.depth;
    node.random = top.random;
    node.columns.swap(top.columns);
  }

 private:
  std::vector<OpenNode> nodes_;
  std::size_t size_ = 0;
};

template <class Sum>
class Builder final : public TreeBuilder {
 public:
  Builder(Job& job, const TrainingSet& data, const RankedRows* by_row, const TreeSettings& settings,
          int threads)
      : job_(job),
        data_(data),
        by_row_(by_row),
        settings_(settings),
        threads_(threads),
        sums_(data, settings) {
    for (int i = 0; i < threads; ++i) searches_.emplace_back(job, settings.strategy);
  }

  Tree grow(const Rows& rows, Random random) override {
    OpenNode root{.random = random, .columns = std::vector<std::int32_t>(data_.columns.size())};
    std::iota(root.columns.begin(), root.columns.end(), 0);
    return grow_from(std::move(root), rows, rows.total_weight());
  }

 private:
  Tree grow_from(OpenNode node, const Rows& rows, double tree_weight) {
    rows_ = rows;
    tree_weight_ = tree_weight;
    draft_.nodes.assign(1, {.begin = 0, .size = rows.size});
    draft_.splits.clear();
    node.index = 0;
    if (may_split(rows, node.depth)) open_.push() = node;

    const std::int32_t subtree_rows =
        threads_ > 1 ? rows.size / (subtrees_per_thread * threads_) : 0;
    std::vector<OpenNode> set_aside;
    while (!open_.empty()) {
      open_.pop_into(node);
      if (draft_.nodes[node.index].size <= subtree_rows) {
        set_aside.push_back(node);
      } else {
        split(node);
      }
    }
    draft_.subtrees = grow_subtrees(set_aside);
    return finish(draft_, rows, data_);
  }

  std::vector<Tree> grow_subtrees(std::vector<OpenNode>& roots) {
    std::sort(roots.begin(), roots.end(), [&](const OpenNode& a, const OpenNode& b) {
      return draft_.nodes[a.index].size > draft_.nodes[b.index].size;
    });
    std::vector<Tree> subtrees(roots.size());
    std::vector<std::unique_ptr<Builder>> helpers(threads_);
    parallel_for(job_, roots.size(), threads_, [&](std::size_t task, int worker) {
      auto& helper = helpers[worker];
      if (!helper) helper = std::make_unique<Builder>(job_, data_, by_row_, settings_, 1);
      DraftNode& root = draft_.nodes[roots[task].index];
      // A copy, because the partition briefly overwrites the rows that follow a node's.
      const Rows own = helper->own_rows_.reserve(root.size, rows_.weights);
      std::copy_n(rows_.positions + root.begin, root.size, own.positions);
      std::copy_n(rows_.counts + root.begin, root.size, own.counts);
      subtrees[task] = helper->grow_from(std::move(roots[task]), own, tree_weight_);
      root.kind = DraftNode::Kind::subtree;
      root.index = static_cast<std::int32_t>(task);
    });
    return subtrees;
  }

  [[nodiscard]] bool may_split(const Rows& rows, std::int32_t depth) const {
    return depth < settings_.max_depth && rows.size >= settings_.min_samples_split &&
           rows.size / 2 >= settings_.min_samples_leaf &&
           !data_.same_target(rows.positions[0], rows.positions[rows.size - 1]);
  }

  void split(OpenNode& node) {
    const DraftNode parent = draft_.nodes[node.index];
    const Rows rows = rows_.slice(parent.begin, parent.size);
    sums_.load(rows, tree_weight_);
    if (sums_.scoring().weight < 2 * sums_.scoring().min_weight) return;
    const Cut cut = find_cut(node, rows);
    if (!cut.found() || !decreases_enough(cut)) return;

    const auto left = static_cast<std::int32_t>(draft_.nodes.size());
    draft_.nodes[node.index].kind = DraftNode::Kind::split;
    draft_.nodes[node.index].index = static_cast<std::int32_t>(draft_.splits.size());
    const std::int32_t left_rows = apply(cut, node.columns[cut.draw()], rows, left);
    draft_.nodes.push_back({.begin = parent.begin, .size = left_rows});
    draft_.nodes.push_back({.begin = parent.begin + left_rows, .size = parent.size - left_rows});
    draw_.drop_constant(node.columns);
    open_children(node, left);
  }

  void open_children(OpenNode& parent, std::int32_t left) {
    const std::int32_t depth = parent.depth + 1;
    const auto stays_open = [&](std::int32_t index) {
      return may_split(rows_.slice(draft_.nodes[index].begin, draft_.nodes[index].size), depth);
    };
    const auto open_child = [&](std::int32_t side) -> std::vector<std::int32_t>& {
      OpenNode& child = open_.push();
      child.index = left + side;
      child.depth = depth;
      child.random = parent.random.branch(side);
      return child.columns;
    };
    const bool left_open = stays_open(left);
    const bool right_open = stays_open(left + 1);
    if (left_open && right_open) open_child(1) = parent.columns;
    if (left_open || right_open) open_child(left_open ? 0 : 1).swap(parent.columns);
  }

  Cut find_cut(OpenNode& node, const Rows& rows) {
    // Every column that tells two rows apart splits them alike, and the first would win.
    const auto available = static_cast<std::int32_t>(node.columns.size());
    const std::int32_t wanted = rows.size == 2 ? 1 : std::min(settings_.max_features, available);
    const std::int64_t cells = std::int64_t{rows.size} * wanted;
    const int threads =
        std::min(threads_, job_.threads_for(static_cast<double>(cells), cells_per_thread));

    const auto offer = [&](int worker, std::int32_t draw) {
      return searches_[worker].offer(ranks_of(node.columns[draw], rows), draw) ? 1 : 0;
    };
    for (int worker = 0; worker < threads; ++worker) searches_[worker].begin(sums_);
    draw_.draw(node.columns, wanted, node.random,
               [&](std::int32_t begin, std::int32_t end, std::uint8_t* varies) {
                 if (threads == 1) {
                   for (std::int32_t draw = begin; draw < end; ++draw)
                     varies[draw] = offer(0, draw);
                   return;
                 }
                 parallel_for(job_, end - begin, threads, [&](std::size_t task, int worker) {
                   varies[begin + task] = offer(worker, begin + static_cast<std::int32_t>(task));
                 });
               });
    parallel_for(job_, threads, threads,
                 [&](std::size_t task, int /*worker*/) { searches_[task].flush(); });
    Cut best = searches_[0].best();
    for (int worker = 1; worker < threads; ++worker) {
      if (searches_[worker].best().beats(best)) best = searches_[worker].best();
    }
    return best;
  }

  [[nodiscard]] const ColumnRanks& ranks_of(std::int32_t column, const Rows& rows) const {
    const bool by_row = by_row_ != nullptr && by_row_->suits(rows.size);
    return by_row ? by_row_->view(column) : data_.columns[column].view;
  }

  [[nodiscard]] bool decreases_enough(const Cut& cut) const {
    // The tolerance lets through a decrease that equals the limit but for rounding.
    return settings_.min_impurity_decrease <= 0 ||
           sums_.decrease(cut.score) >= settings_.min_impurity_decrease * (1 - 1e-12);
  }

  // Partitions the rows, records the split, and returns how many rows went left.
  std::int32_t apply(const Cut& cut, std::int32_t column, const Rows& rows,
                     std::int32_t first_child) {
    const ColumnRanks& ranks = ranks_of(column, rows);
    const Key* keys = searches_[0].kept_ranks(cut.draw());
    bool has_missing = false;
    if (keys == nullptr) {
      keys = keys_.reserve(rows.size);
      has_missing =
          kernels_.gather(ranks, rows.positions, rows.size, keys_.data()).high == ranks.missing;
    }
    const Key left_from = cut.missing_left() ? ranks.missing : std::numeric_limits<Key>::max();
    const Partition parts =
        kernels_.partition(keys, rows.size, cut.key, left_from, rows.positions, rows.counts,
                           scratch_.reserve(std::size_t{2} * (rows.size + max_lanes)));
    // With no missing value to learn from, one goes with the most rows, as in scikit-learn.
    const bool missing_left = has_missing ? cut.missing_left() : 2 * parts.left_rows > rows.size;
    draft_.splits.push_back({column, parts.below, parts.above, first_child, missing_left});
    return parts.left_rows;
  }

  Job& job_;
  const TrainingSet& data_;
  const RankedRows* by_row_;
  const TreeSettings& settings_;
  const RowKernels& kernels_ = kernels().rows;
  int threads_;

  Rows rows_{};
  double tree_weight_ = 0;
  Draft draft_;
  OpenNodes open_;

  NodeSums<Sum> sums_;
  ColumnDraw draw_;
  std::vector<SplitSearch<Sum>> searches_;  // by worker
  RowStorage own_rows_;
  Buffer<Key> keys_;
  Buffer<std::int32_t> scratch_;
};

}  // namespace

std::unique_ptr<TreeBuilder> make_builder(Job& job, const TrainingSet& data,
                                          const RankedRows* by_row, const TreeSettings& settings,
                                          bool real_weights, int threads) {
  if (data.classes > 0 && !real_weights) {
    return std::make_unique<Builder<std::int32_t>>(job, data, by_row, settings, threads);
  }
  return std::make_unique<Builder<std::int64_t>>(job, data, by_row, settings, threads);
}

}  // namespace hornbeam
