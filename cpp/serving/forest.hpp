#pragma once

#include <memory>
#include <vector>

#include "serving/packed_tree.hpp"
#include "tree/model/linked_tree.hpp"
#include "tree/model/tree.hpp"

namespace hornbeam {

// One or more trees. They never change, so forests can share them.
struct Forest {
  Task task;
  std::vector<std::shared_ptr<const PackedTree>> trees;

  // Must not outlive the forest.
  [[nodiscard]] LinkedTree linked(std::size_t tree) const { return {trees[tree]->unpack(), task}; }
};

}  // namespace hornbeam
