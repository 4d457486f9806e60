// A tree while it grows: linked nodes, made in any order, with splits still in terms of rows.
#pragma once

#include <cstdint>
#include <vector>

#include "data/training_set.hpp"
#include "tree/sample.hpp"
#include "tree/tree.hpp"

namespace hornbeam {

// A row goes left if its value is at most that of the row `below`.
struct DraftSplit {
  std::int32_t column;
  std::int32_t below;  // the positions of rows on either side of the threshold
  std::int32_t above;
  std::int32_t first_child;  // children are adjacent
  bool missing_left;
};

struct DraftNode {
  enum class Kind : std::uint8_t { leaf, split, subtree };

  std::int32_t begin;  // its rows
  std::int32_t size;
  Kind kind = Kind::leaf;
  std::int32_t index = 0;  // of its split or subtree
};

struct Draft {
  std::vector<DraftNode> nodes;  // the root is first
  std::vector<DraftSplit> splits;
  std::vector<Tree> subtrees;  // parts that were grown separately
};

// `rows` are in the order in which growing left them.
Tree finish(const Draft& draft, const Rows& rows, const TrainingSet& data);

}  // namespace hornbeam
