// The ranks of a sparse table's values that are not zero, listed both by column and by row.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "core/table.hpp"
#include "data/ranked_columns.hpp"

namespace hornbeam {

struct Entry {
  std::int32_t index;  // of its row in a column's list, and of its column in a row's
  Key key;
};

class SparseRanks {
 public:
  SparseRanks() = default;
  // Row order[i] of the table has position i. Refuses infinities.
  SparseRanks(Job& job, const Table& table, std::span<const std::int32_t> order, Keep keep);

  [[nodiscard]] std::size_t size() const { return by_row_.size(); }

  // By rising position.
  [[nodiscard]] std::span<const Entry> column(std::int32_t column) const {
    return {by_column_.data() + column_starts_[column],
            by_column_.data() + column_starts_[column + 1]};
  }

  [[nodiscard]] std::span<const Entry> row(std::int32_t position) const {
    return {by_row_.data() + row_starts_[position], by_row_.data() + row_starts_[position + 1]};
  }

  // Zero has a rank whether or not the column holds one.
  [[nodiscard]] Key zero(std::int32_t column) const { return keys_[column].zero; }
  [[nodiscard]] Key missing(std::int32_t column) const { return keys_[column].missing; }

  // By rank, if they were kept.
  [[nodiscard]] const double* values(std::int32_t column) const {
    return values_.data() + values_start(column);
  }

 private:
  struct SpecialKeys {
    Key zero;
    Key missing;
  };

  // Each column has room for its entries and a zero.
  [[nodiscard]] std::int64_t values_start(std::int32_t column) const {
    return column_starts_[column] + column;
  }

  void transpose(Job& job, const Table& table, std::span<const std::int32_t> order);
  void rank(Job& job);
  void list_rows(Job& job);

  std::vector<std::int64_t> column_starts_;
  std::vector<Entry> by_column_;
  std::vector<std::int64_t> row_starts_;
  std::vector<Entry> by_row_;
  std::vector<SpecialKeys> keys_;
  std::vector<double> values_;
};

}  // namespace hornbeam
