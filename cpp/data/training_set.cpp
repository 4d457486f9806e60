#include "data/training_set.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "core/require.hpp"
#include "data/sorter.hpp"

namespace hornbeam {
namespace {

void check_shape(const Table& table, std::size_t targets) {
  require(table.rows > 0 && table.columns > 0, "X needs at least one row and one column.");
  require(table.rows <= TrainingSet::max_rows, "Trees take at most 1,000,000,000 rows.");
  require(static_cast<std::int64_t>(targets) == table.rows, "X and y differ in length.");
}

}  // namespace

TrainingSet::TrainingSet(Job& job, Table source, std::span<const std::int32_t> row_labels,
                         std::int32_t class_count)
    : table(std::move(source)), classes(class_count) {
  check_shape(table, row_labels.size());
  require(classes > 0 && classes <= max_classes,
          "Trees take at most 16,384 classes. If y is a quantity, use a regressor.");
  class_ends.resize(classes);
  for (const std::int32_t label : row_labels) {
    require(label >= 0 && label < classes, "A class index is out of range.");
    ++class_ends[label];
  }
  std::exclusive_scan(class_ends.begin(), class_ends.end(), class_ends.begin(), 0);
  order.resize(row_labels.size());
  labels.resize(row_labels.size());
  for (std::int32_t row = 0; row < size(); ++row) {
    const std::int32_t position = class_ends[row_labels[row]]++;
    order[position] = row;
    labels[position] = static_cast<std::uint16_t>(row_labels[row]);
  }
  columns = rank_columns(job, table, order);
}

TrainingSet::TrainingSet(Job& job, Table source, std::span<const double> row_targets)
    : table(std::move(source)) {
  check_shape(table, row_targets.size());
  order.reserve(row_targets.size());
  targets.reserve(row_targets.size());
  for (Sorter sorter; const Sorter::Item& item : sorter.sort(job, row_targets)) {
    order.push_back(item.index);
    targets.push_back(row_targets[item.index]);
  }
  require(std::abs(targets.front()) <= max_target && std::abs(targets.back()) <= max_target,
          "Input y contains NaN, infinity or a value too large (over 1e290 in size).");
  columns = rank_columns(job, table, order);
}

}  // namespace hornbeam
