#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "core/lazy.hpp"
#include "serving/multiway_tree.hpp"
#include "serving/packed_tree.hpp"
#include "tree/model/linked_tree.hpp"
#include "tree/model/tree.hpp"

namespace hornbeam {

class SweptForest;

// One or more trees. They never change, so forests can share them.
struct Forest {
  Task task;
  // The task says which of these two holds the trees. The other is empty.
  std::vector<std::shared_ptr<const PackedTree>> trees{};
  std::vector<std::shared_ptr<const MultiwayTree>> multiway_trees{};
  Lazy<SweptForest> swept{};

  // A forest of `count` trees, each of which is yet to be `set`.
  static Forest with_room(const Task& task, std::size_t count) {
    return {task, decltype(trees)(task.multiway ? 0 : count),
            decltype(multiway_trees)(task.multiway ? count : 0)};
  }

  void set(std::size_t index, Tree tree) {
    if (task.multiway) {
      multiway_trees[index] = std::make_shared<const MultiwayTree>(std::move(tree), task);
    } else {
      trees[index] = std::make_shared<const PackedTree>(std::move(tree), task);
    }
  }

  [[nodiscard]] std::size_t size() const { return trees.size() + multiway_trees.size(); }

  [[nodiscard]] std::size_t nodes_in(std::size_t index) const {
    return task.multiway ? multiway_trees[index]->tree.nodes.size() : trees[index]->size();
  }

  [[nodiscard]] Tree plain(std::size_t index) const {
    return task.multiway ? multiway_trees[index]->tree.tree : trees[index]->unpack();
  }

  // Must not outlive the forest.
  [[nodiscard]] LinkedTree linked(std::size_t index) const { return {plain(index), task}; }
};

}  // namespace hornbeam
