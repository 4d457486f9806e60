// A multiway tree may send a row down several branches at once, which walkers cannot follow. So it
// is not packed. Each split has a table of links instead, with one for each outcome of its test.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/table.hpp"
#include "tree/model/linked_tree.hpp"
#include "tree/model/tree.hpp"

namespace hornbeam {

class MultiwayTree {
 public:
  MultiwayTree(Tree plain, Task tree_task);

  // Takes each row from `first_row` on to its leaf, or to the first split that divides it.
  void descend(const Table& table, std::int64_t first_row, std::span<std::int32_t> stops) const;

  // A leaf's heaviest class; among equals, the first. Negative for a split.
  [[nodiscard]] std::int32_t majority_of(std::int32_t node) const { return majorities_[node]; }

  Task task;
  LinkedTree tree;

 private:
  struct Split {
    double threshold;
    std::int32_t column;
    std::int32_t categories;  // 0 for a number; negative if there are too many to have a link each
    std::size_t first_link;
  };

  void add_links(std::int32_t index);
  [[nodiscard]] std::int32_t link_for(std::int32_t index, double value) const;
  [[nodiscard]] std::int32_t follow(std::int32_t index, double value) const;

  std::vector<Split> splits_;             // by node
  std::vector<std::int32_t> links_;       // the next split's node, or the complement of a stop
  std::vector<std::int32_t> majorities_;  // by node
};

}  // namespace hornbeam
