#include "data/coarse_columns.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/parallel.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t min_table_bytes = 2 << 20;
constexpr double cells_per_thread = 200'000;

// The search gives each of this many ranks its own bucket, and then needs no second look.
constexpr Key few_ranks = 1024;

template <class Rank>
void coarsen_ranks(const ColumnRanks& exact, std::int32_t rows, CoarseColumn& coarse) {
  const int shift = static_cast<int>(std::bit_width((exact.missing - 2U) / 255));
  const auto* ranks = reinterpret_cast<const Rank*>(exact.ranks);
  std::transform(ranks, ranks + rows, coarse.storage.reserve(rows), [shift](Key rank) {
    return static_cast<std::uint8_t>((rank + (1 << shift) - 1) >> shift);
  });
  coarse.shift = shift;
}

// The rows of one bin whose values, times `sign`, are the lowest.
std::vector<std::int32_t> extremes_of(const Table& column, const std::uint8_t* bins,
                                      std::int32_t bin, double sign) {
  constexpr std::size_t most = 128;
  std::vector<std::pair<double, std::int32_t>> found;
  const auto next_from = [&, end = bins + column.rows](const std::uint8_t* from) {
    return static_cast<const std::uint8_t*>(std::memchr(from, bin, end - from));
  };
  // A bin that a common value has made large is not worth sorting.
  for (const std::uint8_t* at = next_from(bins); at != nullptr; at = next_from(at + 1)) {
    if (std::ssize(found) > column.rows / 16) return {};
    found.emplace_back(sign * column.at(at - bins, 0), static_cast<std::int32_t>(at - bins));
  }
  std::vector<std::int32_t> rows(std::min(most, found.size()));
  std::ranges::partial_sort(found, found.begin() + std::ssize(rows));
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = found[i].second;
  return rows;
}

// The edges are quantiles of a sample.
void coarsen_values(const ColumnRanks& exact, std::int32_t rows, CoarseColumn& coarse) {
  const Dtype dtype = exact.bytes_per_rank == sizeof(float) ? Dtype::f32 : Dtype::f64;
  const Table column{rows, 1, {{exact.ranks, dtype, exact.bytes_per_rank, 0, 0, 1}}};
  constexpr std::int64_t samples_per_bin = 4;
  std::vector<double> sample(samples_per_bin * max_value_bins);
  for (std::int64_t i = 0; i < std::ssize(sample); ++i)
    sample[i] = column.at(i * rows / std::ssize(sample), 0);
  std::ranges::sort(sample);
  std::vector<double> edges;
  for (std::size_t i = samples_per_bin; i < sample.size(); i += samples_per_bin) {
    if (edges.empty() || edges.back() < sample[i]) edges.push_back(sample[i]);
  }
  coarse.edges = BinEdges(std::move(edges));
  std::uint8_t* bins = coarse.storage.reserve(round_up(rows, bin_group_rows));
  for (std::int32_t first = 0; first < rows; first += BinEdges::max_rows) {
    coarse.edges.bin(column.blocks[0], 0, first, std::min(BinEdges::max_rows, rows - first), 0,
                     bins + first);
  }
  coarse.lowest = extremes_of(column, bins, 0, 1);
  coarse.highest = extremes_of(column, bins, coarse.edges.bins() - 1, -1);
}

}  // namespace

bool CoarseColumns::pays(const TrainingSet& data) {
  std::size_t row_bytes = 0;
  for (const RankedColumn& column : data.columns) row_bytes += column.view.bytes_per_rank;
  return suits(data.size() / 2) && row_bytes * data.size() >= min_table_bytes;
}

CoarseColumns::CoarseColumns(Job& job, const TrainingSet& data) : columns_(data.columns.size()) {
  const double cells = static_cast<double>(data.size()) * data.table.columns;
  parallel_for(
      job, columns_.size(), job.threads_for(cells, cells_per_thread),
      [&](std::size_t index, int /*worker*/) {
        const RankedColumn& column = data.columns[index];
        const ColumnRanks& exact = column.view;
        if (column.has_missing || data.plan.categories_of(static_cast<std::int32_t>(index)) > 0)
          return;
        CoarseColumn& coarse = columns_[index];
        const bool is_wide = exact.bytes_per_rank > 2;
        if (data.plan.keep == Keep::values) {
          if (is_wide) coarsen_values(exact, data.size(), coarse);
        } else if (exact.missing > few_ranks) {
          (is_wide ? coarsen_ranks<Key> : coarsen_ranks<std::uint16_t>)(exact, data.size(), coarse);
        }
        coarse.view = {reinterpret_cast<const std::byte*>(coarse.storage.data()), 1, 1, 0};
      });
}

}  // namespace hornbeam
