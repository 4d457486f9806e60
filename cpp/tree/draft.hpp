// A tree while it grows: linked nodes, made in any order, with splits still in terms of ranks.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "data/training_set.hpp"
#include "tree/sample.hpp"
#include "tree/tree.hpp"

namespace hornbeam {

struct DraftNode {
  enum class Kind : std::uint8_t { leaf, threshold, subtree };

  std::int32_t begin;  // its rows
  std::int32_t size;
  Kind kind = Kind::leaf;
  bool missing_left = false;
  std::int32_t column = 0;
  Key below = 0;  // the ranks on either side of the threshold
  Key above = 0;
  std::int32_t link = 0;  // the first of its adjacent children, or the index of its subtree
};

// The finished form of the draft whose root is node 0. `rows` are as growing left them, and
// `subtrees` are the parts that were grown separately.
Tree finish(std::span<const DraftNode> draft, const Rows& rows, const TrainingSet& data,
            std::span<const Tree> subtrees);

}  // namespace hornbeam
