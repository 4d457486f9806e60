// The part of the builder that differs between kinds of tree: how a node is divided.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/random.hpp"
#include "tree/build/draft.hpp"
#include "tree/build/growth.hpp"
#include "tree/build/sample.hpp"

namespace hornbeam {

// With its rows, this is all that decides a node's subtree.
struct OpenNode {
  std::int32_t index = 0;  // in the draft
  std::int32_t depth = 0;
  Random random;
  std::vector<std::int32_t> columns;  // those not yet known to be constant
};

// Keeps its working memory from one tree to the next.
class Splitter {
 public:
  virtual ~Splitter() = default;

  // Starts on the draft's root. `tree_weight` is that of the whole tree, of which it may be a part.
  virtual void plant(Draft& draft, const Rows& rows, double tree_weight, Bounds bounds) = 0;

  // A quick test, which spares most leaves a search.
  [[nodiscard]] virtual bool may_split(const DraftNode& node) const = 0;

  // Adds the node's split and its children to the draft, unless it is to be a leaf.
  virtual void split(Draft& draft, OpenNode& node) = 0;

  // The square root of the last split's fall in impurity times its node's share of the tree's
  // weight. The fall itself overflows or vanishes where targets are huge or tiny.
  [[nodiscard]] virtual double root_decrease() const = 0;

  virtual Tree finish(Draft& draft) = 0;
};

// Rows times columns, in a node, that repay starting a thread.
constexpr double node_cells_per_thread = 8192;

// `real_weights` says whether the rows will come with weights rather than counts. With several
// threads, large nodes share out their columns.
std::unique_ptr<Splitter> make_binary_splitter(const Growth& growth, bool real_weights,
                                               int threads);
std::unique_ptr<Splitter> make_multiway_splitter(const Growth& growth, int threads);

}  // namespace hornbeam
