#include "stream/first_rows.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace hornbeam {
namespace {

// With more values than this, dense leaves are several times faster and about as accurate.
constexpr double max_density = 0.15;
// Of a row, so that a long one does not decide alone. A full one does, which costs dense tables
// nothing.
constexpr double spare_density = 0.6;

// The stored form has no NaN, and a row has no infinity.
constexpr double stored_missing = std::numeric_limits<double>::infinity();

}  // namespace

void FirstRows::take(const StreamBatch& batch, std::int32_t columns) {
  const Table& table = batch.table;
  const std::size_t end =
      batch.new_columns.empty() ? batch.targets.size() : batch.new_columns.front().first;
  std::vector<double> dense(table.is_sparse() ? 0 : table.columns);
  for (std::size_t row = 0; row < end && !are_enough() && !are_dense(columns); ++row) {
    if (table.is_sparse()) {
      rows_.add(row_of(table.sparse, row));
    } else {
      read_rows(batch, row, 1, dense.data());
      rows_.add(dense.data(), batch.is_categorical.first(columns));
    }
    targets_.push_back(batch.targets[row]);
    weights_.push_back(batch.weights.empty() ? 1 : batch.weights[row]);
  }
}

bool FirstRows::are_dense(std::int32_t columns, bool end_early) const {
  const double spare = end_early ? 0 : spare_density;
  return static_cast<double>(rows_.values.size()) >
         columns * ((max_density * static_cast<double>(size())) + spare);
}

StreamBatch FirstRows::as_batch(const StreamBatch& like, std::int32_t columns) const {
  return {{static_cast<std::int64_t>(size()), columns, {}, rows_.cells()},
          like.is_categorical.first(columns),
          like.places,
          like.outputs,
          targets_,
          weights_};
}

void FirstRows::write(Writer& writer) const {
  FirstRows stored = *this;
  CompressedRows& rows = stored.rows_;
  std::ranges::replace_if(
      rows.values, [](double value) { return std::isnan(value); }, stored_missing);
  writer(rows.starts, rows.columns, rows.values, stored.targets_, stored.weights_);
}

void FirstRows::read(Reader& reader, const StreamSettings& settings, std::size_t classes) {
  auto& [starts, columns, values] = rows_;
  starts.clear();
  reader(starts, columns, values, targets_, weights_);
  std::ranges::replace(values, stored_missing, std::numeric_limits<double>::quiet_NaN());
  require_intact(size() < max_rows && weights_.size() == size() && starts.size() == size() + 1 &&
                 starts.front() == 0 && std::ranges::is_sorted(starts) &&
                 starts.back() == std::ssize(columns) && values.size() == columns.size() &&
                 !are_dense(settings.columns));
  for (const std::int32_t column : columns)
    require_intact(column >= 0 && column < settings.columns);
  for (const double value : values) require_intact(is_allowed(value, true));
  for (const double weight : weights_) require_intact(weight >= 0 && std::isfinite(weight));
  for (const double target : targets_) require_intact(is_target(settings, target, classes));
}

}  // namespace hornbeam
