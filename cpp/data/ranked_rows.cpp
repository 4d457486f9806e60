#include "data/ranked_rows.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/parallel.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {
namespace {

// Of a longer row, a subtree reads so small a part that its cache lines are seldom used twice.
constexpr std::size_t max_row_bytes = 4096;

// The number of depths in a tree that must read the copy to repay it.
constexpr std::int32_t min_depths = 4;

constexpr std::size_t rows_per_task = 256;
constexpr double bytes_per_thread = 200'000;

template <std::size_t Bytes>
void spread(const std::byte* from, std::size_t count, std::byte* to, std::size_t stride) {
#pragma GCC unroll 4
  for (std::size_t i = 0; i < count; ++i) std::memcpy(to + (i * stride), from + (i * Bytes), Bytes);
}

}  // namespace

bool RankedRows::pays(std::span<const RankedColumn> columns, std::int32_t rows,
                      std::int32_t max_depth) {
  std::size_t row_bytes = 0;
  for (const RankedColumn& column : columns) row_bytes += column.view.bytes_per_rank;
  const std::size_t caches = row_bytes * rows / cache_bytes;
  const auto first_depth = static_cast<std::int32_t>(std::bit_width(caches));
  return caches >= 2 && row_bytes <= max_row_bytes && max_depth >= first_depth + min_depths;
}

RankedRows::RankedRows(Job& job, std::span<const RankedColumn> columns, std::int32_t rows) {
  // Widest first, so that every rank is aligned.
  std::vector<std::size_t> offsets(columns.size());
  for (const std::int32_t width : {8, 4, 2, 1}) {
    for (std::size_t column = 0; column < columns.size(); ++column) {
      if (columns[column].view.bytes_per_rank != width) continue;
      offsets[column] = row_bytes_;
      row_bytes_ += width;
    }
  }
  const auto holds_doubles = [](const RankedColumn& column) {
    return column.view.bytes_per_rank == 8;
  };
  row_bytes_ = round_up(row_bytes_, std::ranges::any_of(columns, holds_doubles) ? 8 : 4);
  std::byte* storage = storage_.reserve(row_bytes_ * rows);
  for (std::size_t column = 0; column < columns.size(); ++column) {
    const ColumnRanks& view = columns[column].view;
    views_.push_back({storage + offsets[column], row_bytes_, view.bytes_per_rank, view.missing});
  }

  const int threads = job.threads_for(static_cast<double>(row_bytes_ * rows), bytes_per_thread);
  const std::size_t tasks = (rows + rows_per_task - 1) / rows_per_task;
  parallel_for(job, tasks, threads, [&](std::size_t task, int /*worker*/) {
    const std::size_t first = task * rows_per_task;
    const std::size_t count = std::min(rows_per_task, rows - first);
    for (std::size_t column = 0; column < columns.size(); ++column) {
      const ColumnRanks& view = columns[column].view;
      const auto copy = view.bytes_per_rank == 1   ? spread<1>
                        : view.bytes_per_rank == 2 ? spread<2>
                        : view.bytes_per_rank == 4 ? spread<4>
                                                   : spread<8>;
      copy(view.ranks + (first * view.stride), count,
           storage + (first * row_bytes_) + offsets[column], row_bytes_);
    }
  });
}

}  // namespace hornbeam
