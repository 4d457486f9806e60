#include "data/sparse_ranks.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "data/sorter.hpp"

namespace hornbeam {
namespace {

constexpr std::int32_t columns_per_task = 64;
constexpr double entries_per_thread = 10'000;

}  // namespace

SparseRanks::SparseRanks(Job& job, const Table& table, std::span<const std::int32_t> order,
                         Keep keep)
    : column_starts_(table.columns + 1), row_starts_(order.size() + 1), keys_(table.columns) {
  transpose(job, table, order);
  rank(job);
  if (keep == Keep::ranks) values_ = std::vector<double>();
  list_rows(job);
}

// Leaves each column's values in values_, by entry.
void SparseRanks::transpose(Job& job, const Table& table, std::span<const std::int32_t> order) {
  const SparseCells& cells = table.sparse;
  const auto for_each_entry = [&](const auto& visit) {
    for (std::int32_t position = 0; position < std::ssize(order); ++position) {
      const std::int32_t row = order[position];
      for (std::int64_t i = cells.starts[row]; i < cells.starts[row + 1]; ++i) {
        checkpoint_at(job, i);
        require(i == cells.starts[row] || cells.indices[i - 1] < cells.indices[i],
                "The sparse matrix claims to be canonical, but its indices do not rise.");
        if (std::isinf(cells.values[i])) refuse_infinity(row, cells.indices[i]);
        if (cells.values[i] != 0) visit(position, cells.indices[i], cells.values[i]);
      }
    }
  };
  for_each_entry([&](std::int32_t position, std::int32_t column, double /*value*/) {
    ++column_starts_[column + 1];
    ++row_starts_[position + 1];
  });
  std::partial_sum(column_starts_.begin(), column_starts_.end(), column_starts_.begin());
  std::partial_sum(row_starts_.begin(), row_starts_.end(), row_starts_.begin());
  by_column_.resize(column_starts_.back());
  values_.resize(values_start(table.columns));
  std::vector<std::int64_t> next = column_starts_;
  for_each_entry([&](std::int32_t position, std::int32_t column, double value) {
    values_[next[column] + column] = value;
    by_column_[next[column]++].index = position;
  });
}

void SparseRanks::rank(Job& job) {
  const auto columns = static_cast<std::int32_t>(keys_.size());
  const int threads = job.threads_for(static_cast<double>(values_.size()), entries_per_thread);
  std::vector<Sorter> sorters(threads);
  const std::size_t tasks = (columns + columns_per_task - 1) / columns_per_task;
  parallel_for(job, tasks, threads, [&](std::size_t task, int worker) {
    std::vector<double> unsorted;
    std::vector<Key> keys;  // as unsorted
    const auto first = static_cast<std::int32_t>(task * columns_per_task);
    for (std::int32_t column = first; column < std::min(first + columns_per_task, columns);
         ++column) {
      double* distinct = values_.data() + values_start(column);
      Entry* entries = by_column_.data() + column_starts_[column];
      // Counts and indicators mostly repeat the last value, and only the first of a run is sorted.
      const std::int64_t size = column_starts_[column + 1] - column_starts_[column];
      std::int32_t run = 0;
      for (std::int64_t i = 0; i < size; ++i) {
        const double value = distinct[i];
        run += value != distinct[run] && i > 0 ? 1 : 0;
        distinct[run] = value;
        entries[i].key = run;
      }
      unsorted.assign(distinct, distinct + (size > 0 ? run + 1 : 0));
      unsorted.push_back(0);
      keys.resize(unsorted.size());
      Key count = 0;
      for (const Sorter::Item& item : sorters[worker].sort<double>(job, unsorted)) {
        const double value = unsorted[item.index];
        const bool is_missing = std::isnan(value);
        if (is_missing) {
          distinct[count] = value;
        } else if (count == 0 || value != distinct[count - 1]) {
          distinct[count++] = value;
        }
        keys[item.index] = is_missing ? count : count - 1;
      }
      for (Entry& entry : std::span(entries, size)) entry.key = keys[entry.key];
      keys_[column].zero = keys.back();
      keys_[column].missing = count;
    }
  });
}

void SparseRanks::list_rows(Job& job) {
  by_row_.resize(by_column_.size());
  std::vector<std::int64_t> next = row_starts_;
  std::size_t listed = 0;
  for (std::int32_t index = 0; index < std::ssize(keys_); ++index) {
    for (const Entry& entry : column(index)) {
      checkpoint_at(job, listed++);
      by_row_[next[entry.index]++] = {index, entry.key};
    }
  }
}

}  // namespace hornbeam
