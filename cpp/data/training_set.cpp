#include "data/training_set.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "data/sorter.hpp"

namespace hornbeam {
namespace {

// Cells that a thread looks through for infinities at a time.
constexpr std::int64_t checked_cells = 1 << 19;

}  // namespace

TrainingSet::TrainingSet(Job& job, Table source, ColumnPlan column_plan,
                         std::span<const std::int32_t> row_labels,
                         std::span<const std::int32_t> classes_by_output)
    : table(std::move(source)),
      plan(std::move(column_plan)),
      outputs(static_cast<std::int32_t>(classes_by_output.size())) {
  check_shape(row_labels.size());
  for (const std::int32_t count : classes_by_output) {
    require(count > 0 && count <= max_classes - classes,
            "Trees take at most 16,384 classes. If y is continuous, use a regressor.");
    classes += count;
  }
  const auto label_of = [&](std::size_t row, std::int32_t output) {
    const std::int32_t label = row_labels[(row * outputs) + output];
    require(label >= 0 && label < classes_by_output[output], "A class index is out of range.");
    return label;
  };
  order.resize(table.rows);
  labels.resize(row_labels.size());
  class_ends.resize(classes_by_output[0]);
  for (std::int32_t row = 0; row < size(); ++row) ++class_ends[label_of(row, 0)];
  std::exclusive_scan(class_ends.begin(), class_ends.end(), class_ends.begin(), 0);
  for (std::int32_t row = 0; row < size(); ++row) {
    checkpoint_at(job, row);
    const std::size_t position = class_ends[label_of(row, 0)]++;
    order[position] = row;
    for (std::int32_t output = 0, first = 0; output < outputs;
         first += classes_by_output[output++]) {
      labels[(position * outputs) + output] =
          static_cast<std::uint16_t>(first + label_of(row, output));
    }
  }
  rank(job);
}

TrainingSet::TrainingSet(Job& job, Table source, ColumnPlan column_plan,
                         std::span<const double> row_targets, std::int32_t output_count)
    : table(std::move(source)), plan(std::move(column_plan)), outputs(output_count) {
  check_shape(row_targets.size());
  require(std::ranges::all_of(row_targets, [](double y) { return std::abs(y) <= max_target; }),
          "Input y contains NaN, infinity or a value too large (over 1e290 in size).");
  order.resize(table.rows);
  targets.resize(row_targets.size());
  for (std::size_t row = 0; row < order.size(); ++row) targets[row] = row_targets[row * outputs];
  const std::span<const double> first_output(targets.data(), order.size());
  if (std::ranges::is_sorted(first_output)) {
    std::iota(order.begin(), order.end(), 0);
  } else {
    std::ranges::transform(Sorter().sort(job, first_output), order.begin(), &Sorter::Item::index);
  }
  for (std::size_t position = 0, cell = 0; position < order.size(); ++position) {
    checkpoint_at(job, position);
    const double* of_row = row_targets.data() + (std::ptrdiff_t{order[position]} * outputs);
    for (std::int32_t output = 0; output < outputs; ++output) targets[cell++] = of_row[output];
  }
  rank(job);
}

TrainingSet::TrainingSet(Job& job, Table source, ColumnPlan column_plan,
                         std::span<const std::int32_t> rows)
    : table(std::move(source)),
      plan(std::move(column_plan)),
      outputs(1),
      order(rows.begin(), rows.end()),
      targets(rows.begin(), rows.end()) {
  check_shape(table.rows);
  require(!rows.empty() && rows.front() >= 0 && rows.back() < table.rows &&
              std::ranges::adjacent_find(rows, std::greater_equal{}) == rows.end(),
          "The rows must rise, and lie within the table.");
  // Isolating reads so few cells that a copy would not pay.
  if (size() == table.rows && plan.categories.empty() && !table.is_sparse())
    columns = view_columns(table);
  if (size() < table.rows || !columns.empty()) {
    const std::int64_t step = 1 + (checked_cells / table.columns);
    parallel_for(job, (table.rows + step - 1) / step,
                 job.threads_for(static_cast<double>(table.rows) * table.columns, checked_cells),
                 [&](std::int64_t task, int /*worker*/) {
                   refuse_infinities(table, task * step,
                                     std::min(step, table.rows - (task * step)));
                 });
  }
  if (columns.empty()) rank(job);
}

void TrainingSet::check_shape(std::size_t target_count) const {
  require(table.rows > 0 && table.columns > 0, "X needs at least one row and one column.");
  require(table.rows <= max_rows, "Trees take at most 1,000,000,000 rows.");
  require(outputs > 0 && static_cast<std::int64_t>(target_count) == table.rows * outputs,
          "X and y differ in length.");
  require(plan.categories.empty() ||
              (std::ssize(plan.categories) == table.columns && !table.is_sparse()),
          "Categorical columns need a dense table, and a number of categories for each column.");
  require(std::ranges::all_of(plan.categories,
                              [](std::int32_t n) { return n >= 0 && n <= max_categories; }),
          "A categorical column may have at most 8,000,000 categories.");
}

void TrainingSet::rank(Job& job) {
  if (table.is_sparse()) {
    sparse = SparseRanks(job, table, order, plan.keep);
  } else {
    columns = rank_columns(job, table, order, plan);
  }
}

std::vector<std::int32_t> TrainingSet::columns_with_missing() const {
  std::vector<std::int32_t> found;
  for (std::int32_t column = 0; column < table.columns; ++column) {
    const auto is_missing = [&](const Entry& entry) { return entry.key == sparse.missing(column); };
    if (table.is_sparse() ? std::ranges::any_of(sparse.column(column), is_missing)
                          : columns[column].has_missing) {
      found.push_back(column);
    }
  }
  return found;
}

bool TrainingSet::all_outputs_agree(const std::int32_t* positions, std::int32_t count) const {
  return std::all_of(positions + 1, positions + count, [&](std::int32_t position) {
    return classes > 0 ? std::ranges::equal(labels_at(position), labels_at(positions[0]))
                       : std::ranges::equal(targets_at(position), targets_at(positions[0]));
  });
}

}  // namespace hornbeam
