// A table and its target, prepared once for any number of trees.
//
// Rows are stored in order of target, and a row's *position* is its place in that order. A stable
// partition keeps every node in that order too. So each class is one run of rows, no hot loop
// looks up a label, and a node is pure when its first and last targets are equal.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "core/table.hpp"
#include "data/ranked_columns.hpp"

namespace hornbeam {

struct TrainingSet {
  // Leaves room to index twice the rows, and a vector more, in an int32.
  static constexpr std::int64_t max_rows = 1'000'000'000;
  // Scoring a cut costs a step per class in the node.
  static constexpr std::int32_t max_classes = 16'384;
  // Differences of targets, and sums over trees, stay finite.
  static constexpr double max_target = 1e290;

  TrainingSet(Job& job, Table source, std::span<const std::int32_t> row_labels,
              std::int32_t class_count);
  TrainingSet(Job& job, Table source, std::span<const double> row_targets);
  TrainingSet(TrainingSet&&) = default;  // and so no copies

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(order.size()); }

  [[nodiscard]] bool same_target(std::int32_t a, std::int32_t b) const {
    return classes > 0 ? labels[a] == labels[b] : targets[a] == targets[b];
  }

  // Must outlive this. Thresholds are read from it: a list of each column's distinct values would
  // be as large as the ranks.
  Table table;
  std::int32_t classes = 0;              // 0 for regression
  std::vector<std::int32_t> order;       // by position: the table's row
  std::vector<std::uint16_t> labels;     // by position
  std::vector<std::int32_t> class_ends;  // by class: the position after its last row
  std::vector<double> targets;           // by position
  std::vector<RankedColumn> columns;
};

}  // namespace hornbeam
