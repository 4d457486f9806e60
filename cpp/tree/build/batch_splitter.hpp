// Splits many small nodes at a time, with a BatchSearch.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tree/build/node_divider.hpp"
#include "tree/build/splitter.hpp"
#include "tree/split/batch_search.hpp"
#include "tree/split/column_draw.hpp"

namespace hornbeam {

class BatchSplitter {
 public:
  // `other` takes the nodes that a batch cannot.
  BatchSplitter(const BuildContext& context, Splitter& other);

  // How many nodes are best split together.
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

  // As Splitter::split, for each node. `rows` are the whole growing tree's.
  void split(GrowingTree& growing, const Rows& rows, std::span<OpenNode> nodes);

 private:
  void sort_by_size(const GrowingTree& growing, std::span<OpenNode> nodes);
  void divide(GrowingTree& growing, std::int32_t index, const BatchSearch::Node& node);

  const BuildContext& context_;
  Splitter& other_;
  std::size_t capacity_;
  WorkMeter meter_;
  BatchSearch search_;
  ColumnDraw draw_;
  NodeColumns columns_;
  CategorySides sides_;
  NodeDivider divider_;
  std::vector<OpenNode*> by_size_;
  Buffer<BatchSearch::Node> searched_;  // as by_size_
  Buffer<Key> keys_{max_batched_rows};
};

}  // namespace hornbeam
