#pragma once

#include <cstdint>
#include <span>

#include "core/require.hpp"
#include "core/table.hpp"
#include "serving/forest.hpp"

namespace hornbeam {

// A forest, and how its trees combine. A row's *scores* start from `base`, and each tree in turn
// adds its weight times its leaf's values. Python applies the link function.
//
// If `base` is several times as wide as a leaf, the trees take turns, as in boosting for several
// classes: each adds to the scores that follow those of the tree before it.
struct Ensemble {
  const Forest& forest;
  std::span<const double> weights{};  // by tree; empty if all are 1
  std::span<const double> base{};     // empty if it is a leaf's width of zeros
  bool averages = false;              // whether the sums are divided by the number of trees
  bool votes = false;                 // whether a leaf's values are a 1 for its heaviest class
  bool allows_infinity = false;       // in a row; otherwise that is an error

  [[nodiscard]] std::size_t width() const {
    return base.empty() ? static_cast<std::size_t>(forest.task.width()) : base.size();
  }

  [[nodiscard]] double weight_of(std::size_t tree) const {
    return weights.empty() ? 1 : weights[tree];
  }

  [[nodiscard]] std::size_t first_score_of(std::size_t tree) const {
    return base.empty() ? 0 : tree * forest.task.width() % base.size();
  }
};

// Throws unless the ensemble's parts agree, and its trees can read the table.
inline void check(const Ensemble& ensemble, const Table& table) {
  const Task& task = ensemble.forest.task;
  require(ensemble.weights.empty() || ensemble.weights.size() == ensemble.forest.size(),
          "The trees and their weights differ in number.");
  require(ensemble.width() % task.width() == 0 && (task.classes == 0 || ensemble.base.empty()),
          "The base score does not match the trees' leaves.");
  require(!ensemble.votes || (task.classes > 0 && task.outputs == 1),
          "voting=\"hard\" needs a target of one column.");
  require(table.columns == task.columns, "X has the wrong number of columns.");
  require(!table.is_sparse() || task.categories.empty(), "Categorical columns need a dense table.");
}

}  // namespace hornbeam
