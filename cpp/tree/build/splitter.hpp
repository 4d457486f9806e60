// The part of the builder that differs between kinds of tree: how a node is divided.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/parallel.hpp"
#include "core/random.hpp"
#include "tree/model/growing_tree.hpp"
#include "tree/split/context.hpp"

namespace hornbeam {

// With its rows, this is all that decides a node's subtree.
struct OpenNode {
  std::int32_t index = 0;  // in the growing tree
  std::int32_t depth = 0;
  bool has_stuck_root = false;  // whether no split of the tree's root clearly beat chance
  Random random;
  std::vector<std::int32_t> columns;  // those not yet known to be constant
};

// How many columns that vary in the node are to compete.
inline std::int32_t columns_wanted(const TreeSettings& settings, const OpenNode& node,
                                   std::int32_t rows) {
  // Every column that tells two rows apart splits them alike, and the first would win.
  if (rows == 2 && settings.monotonic_cst.empty()) return 1;
  return std::min(settings.max_features, static_cast<std::int32_t>(node.columns.size()));
}

// Keeps its working memory from one tree to the next.
class Splitter {
 public:
  virtual ~Splitter() = default;

  // Starts on the root. `tree_weight` is that of the whole tree, of which this may be a subtree.
  virtual void start(GrowingTree& growing, const Rows& rows, double tree_weight, Bounds bounds) = 0;

  // A quick test, which spares most leaves a search.
  [[nodiscard]] virtual bool may_split(const GrowingNode& node) const = 0;

  // Adds the node's split and its children to the growing tree, unless it is to be a leaf.
  virtual void split(GrowingTree& growing, OpenNode& node) = 0;

  // The square root of the last split's fall in impurity times its node's fraction of the tree's
  // weight. The fall itself overflows or vanishes where targets are huge or tiny.
  [[nodiscard]] virtual double root_decrease() const { return 0; }

  virtual Tree finish(GrowingTree& growing) = 0;
};

// For a binary tree. `rows` are in the order in which growing left them.
Tree finish(const GrowingTree& growing, const Rows& rows, const BuildContext& context);

// Rows times columns, in a node, that repay starting a thread.
constexpr double node_cells_per_thread = 8192;

// Calls visit(index, worker) for each index from `begin` to `end` in a node's list of columns.
template <class Visit>
void for_each_column(Job& job, std::int64_t begin, std::int64_t end, int threads,
                     const Visit& visit) {
  const std::int64_t tasks = std::min<std::int64_t>(end - begin, threads > 1 ? 32 * threads : 1);
  const auto visit_range = [&](std::int64_t first, std::int64_t last, int worker) {
    for (auto i = static_cast<std::int32_t>(first); i < last; ++i) visit(i, worker);
  };
  if (tasks <= 1) return visit_range(begin, end, 0);
  parallel_for(job, tasks, threads, [&, size = end - begin](std::int64_t task, int worker) {
    visit_range(begin + (size * task / tasks), begin + (size * (task + 1) / tasks), worker);
  });
}

// `real_weights` says whether the rows will come with weights rather than counts. With several
// threads, large nodes share out their columns.
std::unique_ptr<Splitter> make_binary_splitter(const BuildContext& context, bool real_weights,
                                               int threads);
std::unique_ptr<Splitter> make_multiway_splitter(const BuildContext& context, int threads);

}  // namespace hornbeam
