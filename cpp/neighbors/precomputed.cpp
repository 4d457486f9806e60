#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "neighbors/search.hpp"

namespace hornbeam {
namespace {

constexpr std::int64_t cells_per_task = 1 << 16;

using Heap = std::vector<std::pair<double, std::int64_t>>;

// The positions of the lowest values, in order; among equals, the earliest.
template <class ValueAt>
void find_lowest(std::int64_t size, const ValueAt& value_at, Heap& heap) {
  require(size >= std::ssize(heap), "A row has fewer distances than there are to be neighbours.");
  for (std::int64_t j = 0; j < std::ssize(heap); ++j)
    heap[j] = {std::fmin(value_at(j), std::numeric_limits<double>::infinity()), j};
  std::ranges::make_heap(heap);
  double limit = heap.front().first;
  for (std::int64_t j = std::ssize(heap); j < size; ++j) {
    if (const double value = value_at(j); value < limit) {
      std::ranges::pop_heap(heap);
      heap.back() = {value, j};
      std::ranges::push_heap(heap);
      limit = heap.front().first;
    }
  }
  std::ranges::sort_heap(heap);
}

}  // namespace

void lowest_in_rows(Job& job, const Table& table, std::int32_t count, double* distances,
                    std::int64_t* indices) {
  require(count > 0 && count <= table.columns && table.blocks.size() <= 1,
          "Expected one array, with a column for each training row.");
  const SparseCells& graph = table.sparse;
  const double cells =
      table.is_sparse() ? 8.0 * std::ssize(graph.values) : 1.0 * table.rows * table.columns;
  const auto step = 1 + static_cast<std::int64_t>(1.0 * cells_per_task * table.rows / (cells + 1));
  const int threads = job.threads_for(cells, cells_per_task);
  parallel_for(job, (table.rows + step - 1) / step, threads, [&](std::size_t task, int /*worker*/) {
    Heap heap(count);
    const std::int64_t first = static_cast<std::int64_t>(task) * step;
    for (std::int64_t row = first; row < std::min(first + step, table.rows); ++row) {
      if (table.is_sparse()) {
        const std::int64_t start = graph.starts[row];
        find_lowest(
            graph.starts[row + 1] - start, [&](std::int64_t j) { return graph.values[start + j]; },
            heap);
        for (auto& [distance, index] : heap) index = graph.indices[start + index];
      } else {
        table.blocks[0].visit([&](auto values) {
          find_lowest(
              table.columns, [&](std::int64_t j) { return static_cast<double>(values(row, j)); },
              heap);
        });
      }
      for (std::int32_t k = 0; k < count; ++k) {
        distances[(row * count) + k] = heap[k].first;
        indices[(row * count) + k] = heap[k].second;
      }
    }
  });
}

}  // namespace hornbeam
