#include "data/sparse_ranks.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "data/sorter.hpp"

namespace hornbeam {
namespace {

constexpr std::int32_t columns_per_task = 64;
constexpr std::int64_t entries_per_checkpoint = 1 << 16;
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
  const auto* indices = table.sparse.indices.data();
  const auto* cells = table.sparse.values.data();
  const auto for_each_row = [&](const auto& visit) {
    std::int64_t unchecked = 0;
    for (std::int32_t position = 0; position < std::ssize(order); ++position) {
      const std::int64_t begin = table.sparse.starts[order[position]];
      const std::int64_t end = table.sparse.starts[order[position] + 1];
      visit(position, begin, end);
      unchecked += 1 + end - begin;
      if (unchecked < entries_per_checkpoint) continue;
      unchecked = 0;
      job.checkpoint();
    }
  };
  for_each_row([&, counts = column_starts_.data() + 1](std::int32_t position, std::int64_t begin,
                                                       std::int64_t end) {
    std::int64_t kept = 0;
    for (std::int64_t i = begin; i < end; ++i) {
      require(i == begin || indices[i - 1] < indices[i],
              "The sparse matrix claims to be canonical, but its indices do not rise.");
      if (std::isinf(cells[i])) refuse_infinity(order[position], indices[i]);
      if (cells[i] == 0) continue;
      ++counts[indices[i]];
      ++kept;
    }
    row_starts_[position + 1] = row_starts_[position] + kept;
  });
  std::partial_sum(column_starts_.begin(), column_starts_.end(), column_starts_.begin());
  by_column_.resize(column_starts_.back());
  values_.resize(values_start(table.columns));
  std::vector<std::int64_t> next = column_starts_;
  for_each_row(
      [indices, cells, places = next.data(), values = values_.data(), entries = by_column_.data()](
          std::int32_t position, std::int64_t begin, std::int64_t end) {
        for (std::int64_t i = begin; i < end; ++i) {
          if (cells[i] == 0) continue;
          const std::int64_t place = places[indices[i]]++;
          values[place + indices[i]] = cells[i];
          entries[place].index = position;
        }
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
      if (size > 0 && run == 0 && distinct[0] > 0) {  // an indicator needs no sort
        distinct[1] = std::exchange(distinct[0], 0);
        for (Entry& entry : std::span(entries, size)) entry.key = 1;
        keys_[column].zero = 0;
        keys_[column].missing = 2;
        continue;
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
