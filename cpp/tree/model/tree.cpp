#include "tree/model/tree.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/require.hpp"
#include "data/training_set.hpp"

namespace hornbeam {
namespace {

template <class T, class Predicate>
bool sized_and_all(const std::vector<T>& values, std::size_t size, Predicate predicate) {
  return values.size() == size && std::all_of(values.begin(), values.end(), predicate);
}

// Returns the split's branches, and takes its list off the front of `counts` and `categories`.
std::int32_t check_categories(std::span<const std::int32_t>& counts,
                              std::span<const std::int32_t>& categories, std::int32_t column,
                              const Task& task) {
  require(!counts.empty() && counts[0] > 0 && counts[0] <= std::ssize(categories),
          "Damaged model: a split's categories are missing.");
  const auto listed = categories.first(counts[0]);
  require(listed.front() >= 0 && listed.back() < task.categories[column] &&
              std::ranges::adjacent_find(listed, std::greater_equal{}) == listed.end(),
          "Damaged model: a split's categories are invalid.");
  counts = counts.subspan(1);
  categories = categories.subspan(listed.size());
  return task.branches(column, static_cast<std::int32_t>(listed.size()));
}

void check_splits(const Tree& tree, const Task& task) {
  require(std::max(tree.columns.size(), tree.categories.size()) < 2 * TrainingSet::max_rows,
          "Damaged model: too many nodes.");
  std::span<const std::int32_t> counts = tree.category_counts;
  std::span<const std::int32_t> categories = tree.categories;
  std::int64_t unfilled = 1;
  std::size_t splits = 0;
  for (const std::int32_t column : tree.columns) {
    require(column >= Tree::leaf && column < task.columns,
            "Damaged model: a column index is out of range.");
    require(unfilled-- > 0, "Damaged model: a tree has nodes past its end.");
    if (column == Tree::leaf) continue;
    unfilled +=
        task.categories_of(column) > 0 ? check_categories(counts, categories, column, task) : 2;
    ++splits;
  }
  require(unfilled == 0, "Damaged model: a tree is incomplete.");
  require(counts.empty() && categories.empty(),
          "Damaged model: it lists categories that no split tests.");
  require(sized_and_all(tree.thresholds, splits, [](double x) { return !std::isnan(x); }),
          "Damaged model: thresholds are missing or invalid.");
  require(sized_and_all(tree.missing_left, splits, [](std::uint8_t flag) { return flag <= 1; }),
          "Damaged model: the sides for missing values are missing or invalid.");
}

void check_leaves(const Leaves& leaves, std::size_t count, const Task& task) {
  const auto is_size = [&](double x) {
    return (x > 0 || (x == 0 && task.multiway)) && x < INFINITY;
  };
  require(
      sized_and_all(leaves.rows, count, is_size) && sized_and_all(leaves.weights, count, is_size),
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
          "Damaged model: class fractions are missing or invalid.");

  const std::size_t means = task.classes > 0 ? 0 : count;
  require(
      sized_and_all(leaves.means, means * task.outputs,
                    [](double x) { return std::isfinite(x); }) &&
          sized_and_all(leaves.deviations, means, [](double x) { return x >= 0 && x < INFINITY; }),
      "Damaged model: leaf means are missing or invalid.");
}

void check_records(const Tree& tree, const Task& task) {
  const std::size_t nodes = tree.node_impurities.empty() ? 0 : tree.columns.size();
  const auto is_value = [&](double x) {
    return task.classes > 0 ? x >= 0 && x <= 1 : std::isfinite(x);
  };
  require(sized_and_all(tree.node_impurities, nodes, [](double x) { return x >= 0; }) &&
              sized_and_all(tree.node_values, nodes * task.width(), is_value),
          "Damaged model: node values are missing or invalid.");
}

}  // namespace

void add_split(Tree& tree, std::int32_t column, double threshold, bool missing_left,
               std::span<const std::int32_t> categories) {
  tree.columns.push_back(column);
  tree.thresholds.push_back(threshold);
  tree.missing_left.push_back(missing_left ? 1 : 0);
  if (categories.empty()) return;
  tree.category_counts.push_back(static_cast<std::int32_t>(categories.size()));
  tree.categories.insert(tree.categories.end(), categories.begin(), categories.end());
}

void add_leaf(Tree& tree, const Task& task, std::int32_t rows, double weight,
              std::span<const double> values, double deviation) {
  Leaves& leaves = tree.leaves;
  tree.columns.push_back(Tree::leaf);
  leaves.rows.push_back(rows);
  leaves.weights.push_back(weight);
  if (task.classes == 0) {
    leaves.means.insert(leaves.means.end(), values.begin(), values.end());
    leaves.deviations.push_back(deviation);
    return;
  }
  const auto is_present = [](double fraction) { return fraction > 0; };
  const auto present = static_cast<std::int32_t>(std::ranges::count_if(values, is_present));
  if (present <= 1) {
    leaves.labels.push_back(
        static_cast<std::int32_t>(std::ranges::max_element(values) - values.begin()));
    return;
  }
  leaves.labels.push_back(-present);
  for (std::int32_t label = 0; label < task.classes; ++label) {
    if (!is_present(values[label])) continue;
    leaves.mixed_classes.push_back(label);
    leaves.mixed_shares.push_back(std::min(values[label], 1.0));
  }
}

void check(const Task& task) {
  require(task.columns > 0 && task.columns <= Table::max_columns,
          "The number of columns is out of range.");
  require(task.classes >= 0 && task.classes <= TrainingSet::max_classes,
          "The number of classes is out of range.");
  require(task.criterion <= Criterion::poisson &&
              (task.classes == 0) == (task.criterion >= Criterion::squared_error),
          "The criterion does not suit the kind of target.");
  require(
      task.outputs > 0 && task.outputs <= (task.classes > 0 ? task.classes : Table::max_columns),
      "The number of outputs is out of range.");
  require(!task.multiway || (task.classes > 0 && task.outputs == 1),
          "A multiway tree is a classifier with one output.");
  require(sized_and_all(task.categories, task.categories.empty() ? 0 : task.columns,
                        [](std::int32_t n) { return n >= 0 && n <= TrainingSet::max_categories; }),
          "The numbers of categories do not suit the columns.");
}

void check(const Tree& tree, const Task& task) {
  check_splits(tree, task);
  check_leaves(tree.leaves, tree.columns.size() - tree.thresholds.size(), task);
  check_records(tree, task);
}

}  // namespace hornbeam
