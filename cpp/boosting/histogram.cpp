#include "boosting/histogram.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/kernels.hpp"

namespace hornbeam::boosting {
namespace {

// Rows ahead of the one being added, which covers a miss in the second-level cache.
constexpr std::size_t prefetch_distance = 24;

constexpr std::size_t pool_bytes = std::size_t{256} << 20;

template <class Add, class Prefetch>
[[gnu::always_inline]] inline void for_each_row(RowList rows, const Add& add,
                                                const Prefetch& prefetch) {
  // The processor itself foresees rows that lie close together.
  const bool is_scattered = rows.back() - rows.front() > 2 * std::ssize(rows);
  std::size_t i = 0;
  for (; is_scattered && i + prefetch_distance < rows.size(); ++i) {
    prefetch(static_cast<std::size_t>(rows[i + prefetch_distance]));
    add(static_cast<std::size_t>(rows[i]));
  }
  for (; i < rows.size(); ++i) add(static_cast<std::size_t>(rows[i]));
}

template <std::size_t Width>
void add_dense_rows(const Tile& tile, RowList rows, const Word* words, Word* packed) {
  const std::uint8_t* bins = tile.bins.data();
  const auto add = [&](std::size_t row) {
    const Word word = words[row];
#pragma GCC unroll 16
    for (std::size_t j = 0; j < Width; ++j)
      (packed + (j * Tile::packed_stride))[bins[(row * Width) + j]] += word;
  };
  for_each_row(rows, add, [&](std::size_t row) {
    __builtin_prefetch(bins + (row * Width) + Width - 1);
    __builtin_prefetch(words + row);
  });
}

void add_sparse_rows(const Tile& tile, RowList rows, const Word* words, Word* packed) {
  const std::int64_t* starts = tile.starts.data();
  const std::uint32_t* entries = tile.entries.data();
  const auto add = [&](std::size_t row) {
    const Word word = words[row];
    const std::int64_t end = starts[row + 1];
    for (std::int64_t i = starts[row]; i < end; ++i) packed[entries[i]] += word;
  };
  for_each_row(rows, add, [&](std::size_t row) { __builtin_prefetch(entries + starts[row]); });
}

// By a dense tile's width, and for the sparse tile at 0.
constexpr auto row_adders = []<std::size_t... Less>(std::index_sequence<Less...>) {
  return std::array{add_sparse_rows, add_dense_rows<Less + 1>...};
}(std::make_index_sequence<Tile::max_width>{});

}  // namespace

HistogramBuilder::HistogramBuilder(const BinnedTable& table) : table_(table) {
  std::int64_t size = Tile::max_width * Tile::packed_stride;
  for (const Feature& feature : table.features)
    size = std::max(size, feature.tile_offset + feature.size);
  std::fill_n(packed_.reserve(size), size, 0);
}

void HistogramBuilder::build(Job& job, const Tile& tile, std::span<const RowList> lists,
                             const Word* words, const LiveFeatures& live, std::int32_t* histogram) {
  if (std::find(live.begin() + tile.first, live.begin() + tile.end, 1) == live.begin() + tile.end)
    return;
  const auto add_rows = row_adders[tile.width];
  std::size_t room = max_packed_rows;
  std::size_t unpacked = 0;
  for (RowList rows : lists) {
    while (!rows.empty()) {
      if (room == 0) {
        unpack(tile, live, unpacked == 0, false, histogram);
        room = max_packed_rows;
        if (++unpacked % 64 == 0) job.checkpoint();
      }
      const std::size_t count = std::min(room, rows.size());
      add_rows(tile, rows.first(count), words, packed_.data());
      rows = rows.subspan(count);
      room -= count;
    }
  }
  unpack(tile, live, unpacked == 0, true, histogram);
}

void HistogramBuilder::unpack(const Tile& tile, const LiveFeatures& live, bool is_first,
                              bool is_last, std::int32_t* histogram) {
  const BoostingKernels& kernel = kernels().boosting;
  const auto move = is_last ? kernel.unpack_cumulative : kernel.unpack;
  for (std::int32_t index = tile.first; index < tile.end; ++index) {
    const Feature& feature = table_.features[index];
    Word* packed = &packed_[feature.tile_offset];
    const bool may_overflow = !tile.is_sparse() || feature.entry_rows.size() > max_packed_rows;
    if (live[index] == 0) {
      if (is_last) std::fill_n(packed, feature.size, 0);
    } else if (is_last || may_overflow) {
      move(packed, feature.size, may_overflow && !is_first, part_of(histogram, feature));
    }
  }
}

HistogramPool::HistogramPool(const BinnedTable& table)
    : entries_(3 * table.total_bins),
      budget_(pool_bytes / (sizeof(std::int32_t) * (entries_ + 1))) {}

std::int32_t* HistogramPool::take() {
  if (free_.empty()) return all_.emplace_back(entries_).data();
  std::int32_t* histogram = free_.back();
  free_.pop_back();
  return histogram;
}

void HistogramPool::give_back(std::int32_t* histogram) {
  if (histogram != nullptr) free_.push_back(histogram);
}

}  // namespace hornbeam::boosting
