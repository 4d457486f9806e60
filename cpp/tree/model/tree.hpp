// A fitted tree as plain arrays: what the builder returns, and what is saved.
//
// Nodes are listed in preorder (a split, then each of its subtrees), so there are no child indices
// to go wrong. As a rule only leaves carry statistics; those of splits follow from them.
//
// A split on a categorical column lists some of its categories. In a binary tree, those go the
// other way from a missing value, and all others go with it. In a multiway tree, each has a branch,
// and the others, if there are any, share a last one; a missing value goes down all branches.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "core/table.hpp"
#include "kernels/split_types.hpp"

namespace hornbeam {

// What a tree was fitted to.
struct Task {
  std::int32_t columns = 0;
  std::int32_t classes = 0;  // of all outputs; 0 for regression
  Criterion criterion = Criterion::gini;
  std::int32_t outputs = 1;
  bool multiway = false;
  std::vector<std::int32_t> categories{};  // by column, 0 if it is numeric; empty if all are

  bool operator==(const Task&) const = default;

  // The numbers that a leaf predicts.
  [[nodiscard]] std::int32_t width() const { return classes > 0 ? classes : outputs; }

  [[nodiscard]] std::int32_t categories_of(std::int32_t column) const {
    return categories.empty() ? 0 : categories[column];
  }

  // Of a split on `column` that lists this many categories.
  [[nodiscard]] std::int32_t branches(std::int32_t column, std::int32_t listed) const {
    if (!multiway || categories_of(column) == 0) return 2;
    return listed < categories[column] ? listed + 1 : listed;
  }
};

// A multiway tree's leaf may be empty. It then has its parent's class fractions.
struct Leaves {
  std::vector<std::int32_t> rows;
  std::vector<double> weights;

  // Classification. A pure leaf's label is its class. A mixed leaf's is minus its number of
  // classes, and it has that many entries in the next two arrays, in order of class. With several
  // outputs every leaf is mixed, and each output's fractions add up to 1.
  std::vector<std::int32_t> labels;
  std::vector<std::int32_t> mixed_classes;
  std::vector<double> mixed_shares;

  // Regression.
  std::vector<double> means;       // by leaf and output
  std::vector<double> deviations;  // the root of the outputs' mean variance
};

struct Tree {
  static constexpr std::int32_t leaf = -1;

  std::vector<std::int32_t> columns;          // by node, or `leaf`
  std::vector<double> thresholds;             // by split: a value at or under it goes left
  std::vector<std::uint8_t> missing_left;     // by split
  std::vector<std::int32_t> category_counts;  // by split on a categorical column
  std::vector<std::int32_t> categories;       // those splits' lists, each in rising order
  Leaves leaves;

  // By node, and only where they do not follow from the leaves, as a median does not.
  std::vector<double> node_values;
  std::vector<double> node_impurities;
};

// Calls visit(name, array_of) for each of a tree's arrays, where array_of(tree) gives the array.
template <class Visit>
void for_each_array(const Visit& visit) {
  visit("columns", [](auto& tree) -> auto& { return tree.columns; });
  visit("thresholds", [](auto& tree) -> auto& { return tree.thresholds; });
  visit("missing_left", [](auto& tree) -> auto& { return tree.missing_left; });
  visit("level_counts", [](auto& tree) -> auto& { return tree.category_counts; });
  visit("levels", [](auto& tree) -> auto& { return tree.categories; });
  visit("rows", [](auto& tree) -> auto& { return tree.leaves.rows; });
  visit("weights", [](auto& tree) -> auto& { return tree.leaves.weights; });
  visit("labels", [](auto& tree) -> auto& { return tree.leaves.labels; });
  visit("mixed_classes", [](auto& tree) -> auto& { return tree.leaves.mixed_classes; });
  visit("mixed_shares", [](auto& tree) -> auto& { return tree.leaves.mixed_shares; });
  visit("means", [](auto& tree) -> auto& { return tree.leaves.means; });
  visit("deviations", [](auto& tree) -> auto& { return tree.leaves.deviations; });
  visit("node_values", [](auto& tree) -> auto& { return tree.node_values; });
  visit("node_impurities", [](auto& tree) -> auto& { return tree.node_impurities; });
}

// The place of `category` in a split's list, or the list's size if it is not there.
inline std::int32_t place_among(std::span<const std::int32_t> categories, std::int32_t category) {
  const auto found = std::lower_bound(categories.begin(), categories.end(), category);
  return static_cast<std::int32_t>(found != categories.end() && *found == category
                                       ? found - categories.begin()
                                       : std::ssize(categories));
}

// A binary tree's test. `categories` is empty for a numeric column.
inline bool goes_left(double value, double threshold, bool missing_left,
                      std::span<const std::int32_t> categories) {
  if (categories.empty()) return std::isnan(value) ? missing_left : value <= threshold;
  return missing_left != (place_among(categories, category_of(value, categories.back() + 1)) <
                          std::ssize(categories));
}

// `categories` is empty for a numeric column.
void add_split(Tree& tree, std::int32_t column, double threshold, bool missing_left,
               std::span<const std::int32_t> categories);

// `values` are the task's width of class fractions or means.
void add_leaf(Tree& tree, const Task& task, std::int32_t rows, double weight,
              std::span<const double> values, double deviation);

// These throw unless a fit could have produced their argument's indices, shapes and ranges.
void check(const Task& task);
void check(const Tree& tree, const Task& task);

}  // namespace hornbeam
