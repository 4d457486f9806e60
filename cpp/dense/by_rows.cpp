#include "dense/by_rows.hpp"

#include <algorithm>

#include "core/parallel.hpp"
#include "core/require.hpp"

namespace hornbeam {
namespace {

// A task's rows. Their lines of output stay in cache from one column to the next.
constexpr std::int64_t task_rows = 256;
constexpr double cells_per_thread = 2e5;

template <class From, class To>
void copy_column(Cells<From> cells, std::int64_t count, To* out, std::ptrdiff_t stride) {
  for (std::int64_t i = 0; i < count; ++i) out[i * stride] = static_cast<To>(cells(i, 0));
}

}  // namespace

void copy_by_rows(Job& job, const Table& table, Dtype dtype, void* out) {
  const auto fits = [&](const Block& block) { return dtype <= Dtype::f64 || block.dtype == dtype; };
  require(!table.is_sparse() && std::ranges::all_of(table.blocks, fits),
          "The columns must be dense, and fit the copy's dtype.");
  const std::int32_t columns = table.columns;
  const int threads = job.threads_for(static_cast<double>(table.rows) * columns, cells_per_thread);
  parallel_for(job, (table.rows + task_rows - 1) / task_rows, threads, [&](std::int64_t task, int) {
    const std::int64_t first = task * task_rows;
    const std::int64_t count = std::min(task_rows, table.rows - first);
    for (std::int32_t column = 0; column < columns; ++column) {
      const Block& block = table.block_of(column);
      const std::int64_t at = (first * columns) + column;
      block.visit([&]<class T>(Cells<T> cells) {
        cells.data = cells.address(first, column - block.first_column);
        if (block.dtype == dtype) {
          copy_column(cells, count, static_cast<T*>(out) + at, columns);
        } else if (dtype == Dtype::f32) {
          copy_column(cells, count, static_cast<float*>(out) + at, columns);
        } else {
          copy_column(cells, count, static_cast<double*>(out) + at, columns);
        }
      });
    }
  });
}

}  // namespace hornbeam
