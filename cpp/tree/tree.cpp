#include "tree/tree.hpp"

#include <algorithm>
#include <cmath>

#include "core/require.hpp"
#include "data/training_set.hpp"

namespace hornbeam {
namespace {

template <class T, class Predicate>
bool sized_and_all(const std::vector<T>& values, std::size_t size, Predicate predicate) {
  return values.size() == size && std::all_of(values.begin(), values.end(), predicate);
}

void check_splits(const Tree& tree, const Task& task) {
  require(tree.columns.size() < 2 * TrainingSet::max_rows, "Damaged model: too many nodes.");
  std::int64_t unfilled = 1;
  for (const std::int32_t column : tree.columns) {
    require(column >= Tree::leaf && column < task.columns,
            "Damaged model: a column index is out of range.");
    require(unfilled > 0, "Damaged model: a tree has nodes past its end.");
    unfilled += column == Tree::leaf ? -1 : 1;
  }
  require(unfilled == 0, "Damaged model: a tree is incomplete.");
  const std::size_t splits = tree.columns.size() / 2;
  require(sized_and_all(tree.thresholds, splits, [](double x) { return x > -INFINITY; }),
          "Damaged model: thresholds are missing or invalid.");
  require(sized_and_all(tree.missing_left, splits, [](std::uint8_t flag) { return flag <= 1; }),
          "Damaged model: the sides for missing values are missing or invalid.");
}

void check_leaves(const Leaves& leaves, std::size_t count, const Task& task) {
  require(sized_and_all(leaves.rows, count, [](std::int32_t rows) { return rows > 0; }) &&
              sized_and_all(leaves.weights, count, [](double x) { return x > 0 && x < INFINITY; }),
          "Damaged model: leaf sizes are missing or invalid.");

  const auto is_class = [&](std::int32_t label) { return label >= 0 && label < task.classes; };
  std::size_t entries = 0;
  for (const std::int32_t label : leaves.labels) {
    require(label >= -task.classes && label < task.classes,
            "Damaged model: a leaf's class is out of range.");
    entries += std::max(0, -label);
  }
  require(leaves.labels.size() == (task.classes > 0 ? count : 0) &&
              entries < 2 * TrainingSet::max_rows &&
              sized_and_all(leaves.mixed_classes, entries, is_class) &&
              sized_and_all(
                  leaves.mixed_shares, entries, [](double x) { return x >= 0 && x <= 1; }),
          "Damaged model: class shares are missing or invalid.");

  const std::size_t means = task.classes > 0 ? 0 : count;
  require(
      sized_and_all(leaves.means, means, [](double x) { return std::isfinite(x); }) &&
          sized_and_all(leaves.deviations, means, [](double x) { return x >= 0 && x < INFINITY; }),
      "Damaged model: leaf means are missing or invalid.");
}

}  // namespace

void check(const Task& task) {
  require(task.columns > 0 && task.columns <= Table::max_columns,
          "The number of columns is out of range.");
  require(task.classes >= 0 && task.classes <= TrainingSet::max_classes,
          "The number of classes is out of range.");
  require(task.criterion <= Criterion::squared_error &&
              (task.classes == 0) == (task.criterion == Criterion::squared_error),
          "The criterion does not suit the kind of target.");
}

void check(const Tree& tree, const Task& task) {
  check_splits(tree, task);
  check_leaves(tree.leaves, tree.thresholds.size() + 1, task);
}

}  // namespace hornbeam
