#include "bayes/counts.hpp"

#include <algorithm>

#include "core/finite.hpp"
#include "core/parallel.hpp"
#include "core/require.hpp"

namespace hornbeam {
namespace {

constexpr double cells_per_thread = 50'000;
constexpr std::int64_t rows_per_checkpoint = 1 << 14;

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
