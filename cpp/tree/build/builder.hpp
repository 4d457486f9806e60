// Grows a tree from a list of open nodes, never recursing on depth.
//
// An open node carries all that decides its subtree: its rows, its own random stream and the
// columns not yet known to be constant. So nodes can be split in any order, on any thread, and the
// tree comes out the same.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/random.hpp"
#include "tree/build/splitter.hpp"

namespace hornbeam {

class BatchSplitter;

// Keeps its entries' memory.
class NodeStack {
 public:
  [[nodiscard]] std::size_t size() const { return size_; }

  OpenNode& push() {
    if (size_ == nodes_.size()) nodes_.emplace_back();
    return nodes_[size_++];
  }

  // Field by field, which is quicker than std::swap.
  void pop_into(OpenNode& node) {
    OpenNode& top = nodes_[--size_];
    node.index = top.index;
    node.depth = top.depth;
    node.has_stuck_root = top.has_stuck_root;
    node.random = top.random;
    node.columns.swap(top.columns);
  }

  void clear() { size_ = 0; }

 private:
  std::vector<OpenNode> nodes_;
  std::size_t size_ = 0;
};

// Keeps its working memory from one tree to the next.
class TreeBuilder {
 public:
  // `real_weights` says whether the rows will come with weights rather than counts. With several
  // threads, large nodes share out their columns, and then the subtrees below are shared out.
  TreeBuilder(const BuildContext& context, bool real_weights, int threads);
  ~TreeBuilder();

  // Only `columns` may be split on. A binary tree leaves `rows` in the order of its leaves.
  Tree grow(const Rows& rows, std::span<const std::int32_t> columns, Random random);

 private:
  struct Child {
    OpenNode* parent;
    std::int32_t index;
    std::int32_t branch;
  };

  Tree grow_from(OpenNode root, const Rows& rows, double tree_weight, Bounds bounds);
  void grow_depth_first();
  void grow_batch();
  void grow_best_first();
  void grow_subtrees(std::vector<OpenNode>& roots);
  void undo_split(std::int32_t index);

  [[nodiscard]] bool may_split(std::int32_t index, std::int32_t depth) const;
  bool split(OpenNode& node);
  void open_children(OpenNode& parent);
  OpenNode& open(Child child);
  NodeStack& stack_for(std::int32_t index);

  const BuildContext& context_;
  bool real_weights_;
  int threads_;
  std::unique_ptr<Splitter> splitter_;
  std::unique_ptr<BatchSplitter> batch_splitter_;      // null unless the settings suit one
  std::vector<std::unique_ptr<TreeBuilder>> helpers_;  // by worker

  Rows rows_{};
  double tree_weight_ = 0;
  GrowingTree tree_;
  NodeStack open_;
  NodeStack small_;  // open nodes that wait for a batch
  std::vector<OpenNode> batch_;
  Buffer<Child> children_;  // of a batch
  RowStorage spare_rows_;
};

}  // namespace hornbeam
