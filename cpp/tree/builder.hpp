// Grows a tree from a list of open nodes, never recursing on depth.
//
// An open node carries all that decides its subtree: its rows, its own random stream and the
// columns not yet known to be constant. So nodes can be split in any order, on any thread, and the
// tree comes out the same.
#pragma once

#include <memory>

#include "core/job.hpp"
#include "core/random.hpp"
#include "data/ranked_rows.hpp"
#include "data/training_set.hpp"
#include "tree/sample.hpp"
#include "tree/settings.hpp"
#include "tree/tree.hpp"

namespace hornbeam {

// Keeps its working memory from one tree to the next.
class TreeBuilder {
 public:
  virtual ~TreeBuilder() = default;

  // Reorders `rows`.
  virtual Tree grow(const Rows& rows, Random random) = 0;
};

// `by_row` may be null. `real_weights` says whether the rows will come with weights rather than
// counts. With several threads, large nodes share out their columns, and then the subtrees below
// are shared out.
std::unique_ptr<TreeBuilder> make_builder(Job& job, const TrainingSet& data,
                                          const RankedRows* by_row, const TreeSettings& settings,
                                          bool real_weights, int threads);

}  // namespace hornbeam
