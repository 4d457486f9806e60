// A table and its target, prepared once for any number of trees.
//
// Rows are stored in order of their (first) target, and a row's *position* is its place in that
// order. A stable partition keeps every node in that order too. So with one output each class is
// one run of rows, no hot loop looks up a label, and a node is pure when its first and last targets
// are equal.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "core/table.hpp"
#include "data/ranked_columns.hpp"
#include "data/sparse_ranks.hpp"

namespace hornbeam {

struct TrainingSet {
  // Leaves room to index twice the rows, and a vector more, in an int32.
  static constexpr std::int64_t max_rows = 1'000'000'000;
  // Scoring a split costs a step per class in the node.
  static constexpr std::int32_t max_classes = 16'384;
  // Prediction has this many codes to spare, less a few.
  static constexpr std::int32_t max_categories = 8'000'000;
  // Differences of targets, and sums over trees, stay finite.
  static constexpr double max_target = 1e290;

  // Labels and targets are row by row, with an entry for each output.
  TrainingSet(Job& job, Table source, ColumnPlan column_plan,
              std::span<const std::int32_t> row_labels,
              std::span<const std::int32_t> classes_by_output);
  TrainingSet(Job& job, Table source, ColumnPlan column_plan, std::span<const double> row_targets,
              std::int32_t output_count);
  // Only some rows, in rising order, each with a target of its own: for isolating them.
  TrainingSet(Job& job, Table source, ColumnPlan column_plan, std::span<const std::int32_t> rows);
  TrainingSet(TrainingSet&&) = default;  // and so no copies

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(order.size()); }

  [[nodiscard]] std::span<const std::uint16_t> labels_at(std::size_t position) const {
    return {labels.data() + (position * outputs), static_cast<std::size_t>(outputs)};
  }

  [[nodiscard]] std::span<const double> targets_at(std::size_t position) const {
    return {targets.data() + (position * outputs), static_cast<std::size_t>(outputs)};
  }

  // Whether these rows, by rising position, all have the same target.
  [[nodiscard]] bool is_pure(const std::int32_t* positions, std::int32_t count) const {
    if (outputs > 1) return all_outputs_agree(positions, count);
    const std::int32_t first = positions[0];
    const std::int32_t last = positions[count - 1];
    return classes > 0 ? labels[first] == labels[last] : targets[first] == targets[last];
  }

  // A numeric column's distinct values, by rank, if the plan kept them.
  [[nodiscard]] const double* values_of(std::int32_t column) const {
    return table.is_sparse() ? sparse.values(column) : columns[column].values.data();
  }

  [[nodiscard]] Key missing_key(std::int32_t column) const {
    return table.is_sparse() ? sparse.missing(column) : columns[column].view.missing;
  }

  [[nodiscard]] std::vector<std::int32_t> columns_with_missing() const;

  // Must outlive this. Thresholds are read from it: a list of each column's distinct values would
  // be as large as the ranks.
  Table table;
  ColumnPlan plan;
  std::int32_t outputs;
  std::int32_t classes = 0;           // of all outputs, numbered in turn; 0 for regression
  std::vector<std::int32_t> order;    // by position: the table's row
  std::vector<std::uint16_t> labels;  // by position and output
  std::vector<std::int32_t>
      class_ends;                     // by class of the first output: the position after its rows
  std::vector<double> targets;        // by position and output
  std::vector<RankedColumn> columns;  // if the table is dense
  SparseRanks sparse;                 // if it is not

 private:
  void check_shape(std::size_t target_count) const;
  void rank(Job& job);
  [[nodiscard]] bool all_outputs_agree(const std::int32_t* positions, std::int32_t count) const;
};

}  // namespace hornbeam
