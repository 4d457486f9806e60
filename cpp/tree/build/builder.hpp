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

// Keeps its working memory from one tree to the next.
class TreeBuilder {
 public:
  // `real_weights` says whether the rows will come with weights rather than counts. With several
  // threads, large nodes share out their columns, and then the subtrees below are shared out.
  TreeBuilder(const BuildContext& context, bool real_weights, int threads);

  // Only `columns` may be split on. A binary tree leaves `rows` in the order of its leaves.
  Tree grow(const Rows& rows, std::span<const std::int32_t> columns, Random random);

 private:
  Tree grow_from(OpenNode root, const Rows& rows, double tree_weight, Bounds bounds);
  void grow_depth_first();
  void grow_best_first();
  void grow_subtrees(std::vector<OpenNode>& roots);
  void undo_split(std::int32_t index);

  [[nodiscard]] bool may_split(std::int32_t index, std::int32_t depth) const;
  bool split(OpenNode& node);
  void open_children(OpenNode& parent);

  // The open nodes are a stack that keeps its entries' memory.
  OpenNode& push();

  const BuildContext& context_;
  bool real_weights_;
  int threads_;
  std::unique_ptr<Splitter> splitter_;
  std::vector<std::unique_ptr<TreeBuilder>> helpers_;  // by worker

  Rows rows_{};
  double tree_weight_ = 0;
  GrowingTree tree_;
  std::vector<OpenNode> open_;
  std::size_t open_count_ = 0;
  RowStorage spare_rows_;
};

}  // namespace hornbeam
