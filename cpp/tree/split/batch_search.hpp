// Finds the best splits of many small nodes together.
//
// Most of a full tree's nodes have a few dozen rows or fewer. Searched one by one, they leave the
// processor waiting on short chains of dependent steps. Here each ordering of each node takes one
// lane of a batch (kernels/batch_types.hpp), which is sorted and scanned as a whole.
//
// A numeric column gets the split that SplitSearch would find, and a categorical one a split that
// is as good. Neither depends on which nodes share a batch.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "core/random.hpp"
#include "kernels/kernels.hpp"
#include "tree/split/candidate_split.hpp"
#include "tree/split/division.hpp"

namespace hornbeam {

class BatchSearch {
 public:
  struct Node {
    Rows rows;
    CandidateSplit best;
    std::int32_t column;  // of the best split

    Random random;
    std::size_t first_tried;  // its numeric orderings, in order of precedence
    std::size_t end_tried;
    std::int32_t classes;
    double impurity;  // as NodeSums::perfect_gain, or negative until it is needed
    double effective_rows;
    std::array<BatchItem, max_batched_rows> items;  // by row, without keys
    // A regressor's by row, and a classifier's by class.
    std::array<double, max_batched_rows> amounts;
    // If the best split is categorical: the rows' categories in rising order, each times two, plus
    // one if it goes right.
    std::array<Key, max_batched_rows> sides;
  };

  // Whether trees with these settings can be searched here, given rows with counts for weights.
  static bool suits(const BuildContext& context);

  explicit BatchSearch(const BuildContext& context);

  // Returns false if a row's count is too large. The node must last until `finish`.
  bool load(Node& node, const Rows& rows, Random random) const;

  // Takes the column that was drawn `draw`th, and returns whether it varies in the node. Batches
  // are fullest if nodes come in order of size. The node must be the last that was loaded.
  bool add_column(Node& node, std::int32_t column, std::int32_t draw);

  // Searches the orderings that are still waiting. Then sets each loaded node's best split.
  void finish(std::span<Node> nodes);

 private:
  struct Lane {
    Node* node;
    std::int32_t column;
    std::int32_t precedence;
  };

  struct Tried {
    double score;
    Key key;
    std::int32_t column;
    std::int32_t precedence;
  };

  struct Batch {
    OrderingBatch orderings{};
    std::int32_t used = 0;

    BatchItem* next_items() { return orderings.items + used; }
  };

  // These return the bits that are set in any row's count.
  std::int32_t load_classes(Node& node) const;
  std::int32_t load_targets(Node& node) const;
  [[nodiscard]] double penalty(Node& node, std::int32_t categories) const;
  [[nodiscard]] bool gather(const Node& node, std::int32_t column, BatchItem* items) const;
  void add_missing_first(Node& node, std::int32_t column, std::int32_t draw);
  void add_categories(Node& node, std::int32_t column, std::int32_t draw);
  void add(Batch& batch, Node& node, std::int32_t column, std::int32_t precedence);
  void search(Batch& batch);
  void take_categories(const OrderingBatch& orderings, std::span<const Lane> lanes) const;

  const BuildContext& context_;
  const BatchKernels& kernels_ = kernels().batches;
  Batch numeric_;
  Batch categorical_;
  std::vector<Tried> tried_;
  std::array<Lane, max_lanes> category_lanes_{};
};

}  // namespace hornbeam
