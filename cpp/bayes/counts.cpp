#include "bayes/counts.hpp"

#include <algorithm>
#include <atomic>

#include "core/finite.hpp"
#include "core/parallel.hpp"
#include "core/require.hpp"

namespace hornbeam {
namespace {

constexpr double cells_per_thread = 50'000;
constexpr std::int64_t rows_per_checkpoint = 1 << 14;
constexpr std::int64_t cells_per_task = 1 << 17;

// Goes along the direction in which the cells are adjacent, in a loop that the compiler vectorises.
template <class T>
bool all_at_least_zero(Cells<T> cells, std::int64_t rows, std::int64_t columns) {
  if (cells.column_stride != sizeof(T) || columns == 1) {
    std::swap(cells.row_stride, cells.column_stride);
    std::swap(rows, columns);
  }
  const auto scan = [&](Cells<T> line) {
    T fails = 0;
    for (std::int64_t j = 0; j < columns; ++j) fails = line(0, j) >= T{0} ? fails : T{1};
    return fails == 0;
  };
  for (std::int64_t i = 0; i < rows; ++i) {
    const std::byte* first = cells.address(i, 0);
    if (!(cells.column_stride == sizeof(T) ? scan({first, 0, sizeof(T)})
                                           : scan({first, 0, cells.column_stride})))
      return false;
  }
  return true;
}

}  // namespace

void LabelledRows::check(const Table& table) const {
  require(classes > 0 && std::ssize(labels) == table.rows &&
              (weights.empty() || weights.size() == labels.size()) &&
              std::ranges::all_of(labels, [this](std::int32_t k) { return k >= 0 && k < classes; }),
          "Each row needs a class and a weight.");
}

std::vector<std::vector<double>> count_categories(Job& job, const Table& table,
                                                  std::span<const std::int32_t> sizes,
                                                  const LabelledRows& rows) {
  rows.check(table);
  require(!table.is_sparse() && std::ssize(sizes) == table.columns && std::ranges::min(sizes) >= 0,
          "Expected a dense table, and the number of each column's categories.");
  std::vector<std::vector<double>> counts(sizes.size());
  const int threads =
      job.threads_for(static_cast<double>(table.rows) * table.columns, cells_per_thread);
  parallel_for(job, sizes.size(), threads, [&](std::size_t task, int /*worker*/) {
    const auto column = static_cast<std::int32_t>(task);
    const std::int32_t size = sizes[column];
    std::vector<double> by_class(std::size_t{1} * rows.classes * size);
    const Block& block = table.block_of(column);
    block.visit([&](auto cells) {
      for (std::int64_t row = 0; row < table.rows; ++row) {
        if (row % rows_per_checkpoint == 0) job.checkpoint();
        const std::int32_t category =
            category_of(static_cast<double>(cells(row, column - block.first_column)), size);
        if (category < size)
          by_class[(std::int64_t{rows.labels[row]} * size) + category] += rows.weight(row);
      }
    });
    counts[task] = std::move(by_class);
  });
  return counts;
}

bool are_counts(Job& job, const Table& table) {
  if (table.is_sparse()) {
    const auto bytes = std::as_bytes(table.sparse.values);
    return all_at_least_zero(Cells<double>{bytes.data(), sizeof(double), 0},
                             std::ssize(table.sparse.values), 1);
  }
  const std::int64_t step = std::max<std::int64_t>(256, cells_per_task / table.columns);
  const int threads =
      job.threads_for(static_cast<double>(table.rows) * table.columns, 2.0 * cells_per_task);
  std::atomic<bool> holds = true;
  parallel_for(job, (table.rows + step - 1) / step, threads, [&](std::size_t task, int /*worker*/) {
    const std::int64_t first = static_cast<std::int64_t>(task) * step;
    for (const Block& block : table.blocks) {
      block.visit([&](auto cells) {
        cells.data = cells.address(first, 0);
        if (!all_at_least_zero(cells, std::min(step, table.rows - first), block.columns))
          holds = false;
      });
    }
  });
  return holds;
}

void sum_by_class(Job& job, const Table& table, const LabelledRows& rows, std::span<double> sums) {
  rows.check(table);
  require(table.is_sparse() && std::ssize(sums) == std::int64_t{rows.classes} * table.columns,
          "Expected a sparse table.");
  std::ranges::fill(sums, 0);
  const SparseCells& cells = table.sparse;
  for (std::int64_t row = 0; row < table.rows; ++row) {
    if (row % rows_per_checkpoint == 0) job.checkpoint();
    double* by_column = sums.data() + (std::int64_t{rows.labels[row]} * table.columns);
    const double weight = rows.weight(row);
    for (std::int64_t i = cells.starts[row]; i < cells.starts[row + 1]; ++i)
      by_column[cells.indices[i]] += cells.values[i] * weight;
  }
  if (!all_finite<double>(sums.data(), std::ssize(sums))) refuse_infinities(table, 0, table.rows);
}

}  // namespace hornbeam
