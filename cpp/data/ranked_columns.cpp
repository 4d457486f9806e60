#include "data/ranked_columns.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <tuple>
#include <type_traits>

#include "core/parallel.hpp"
#include "data/sorter.hpp"

namespace hornbeam {
namespace {

// A column with few distinct values is hashed and only those are sorted. Up to this many, the
// hash table stays in the first-level cache.
constexpr std::size_t max_hashed_values = 4096;

// Columns copied out together, so that a row-major table's cache lines are fetched once.
constexpr std::int32_t max_group = 16;

// Cells that repay starting a thread.
constexpr double cells_per_thread = 10'000;

// A column of rank_of(i), each under `count`. The highest stands for a missing value.
template <class RankOf>
RankedColumn stored(std::size_t size, Key count, RankOf rank_of) {
  RankedColumn ranked;
  const auto write = [&]<class Rank>(Rank) {
    auto* out = reinterpret_cast<Rank*>(ranked.storage.reserve(size * sizeof(Rank)));
    for (std::size_t i = 0, end = size; i < end; ++i) out[i] = static_cast<Rank>(rank_of(i));
    ranked.view = {ranked.storage.data(), sizeof(Rank), sizeof(Rank), count - 1};
  };
  if (count <= 1 << 8) {
    write(std::uint8_t{});
  } else if (count <= 1 << 16) {
    write(std::uint16_t{});
  } else {
    write(Key{});
  }
  return ranked;
}

template <class Real>
RankedColumn copied(std::span<const Real> column) {
  RankedColumn ranked;
  std::memcpy(ranked.storage.reserve(column.size_bytes()), column.data(), column.size_bytes());
  ranked.view = {ranked.storage.data(), sizeof(Real), sizeof(Real), 0};
  if (all_finite<Real>(column.data(), column.size())) return ranked;
  ranked.finite = std::ranges::count_if(column, [](Real value) { return std::isinf(value); }) == 0;
  ranked.has_missing =
      std::ranges::count_if(column, [](Real value) { return std::isnan(value); }) > 0;
  return ranked;
}

template <class Real>
RankedColumn categorical(std::span<const Real> column, std::int32_t categories) {
  const auto category = [=](std::size_t i) { return category_of(column[i], categories); };
  RankedColumn ranked = stored(column.size(), categories + 1, category);
  ranked.has_missing = std::ranges::any_of(
      column, [=](Real value) { return category_of(value, categories) == categories; });
  return ranked;
}

template <class Real>
class Ranker {
 public:
  // Copies `count` columns out of the block, in the given row order.
  void read(Job& job, const Block& block, std::int32_t first, std::int32_t count,
            std::span<const std::int32_t> order) {
    size_ = order.size();
    stride_ = ((size_ + 31) / 32 * 32) + 16;  // odd in cache lines, to spread over the cache's sets
    Real* out = values_.reserve(stride_ * count);
    block.visit([&, stride = stride_](auto cells) {
      constexpr std::size_t rows_ahead = 16;
      for (std::size_t i = 0; i < order.size(); ++i) {
        checkpoint_at(job, i);
        const std::int32_t later = order[std::min(i + rows_ahead, order.size() - 1)];
        __builtin_prefetch(cells.address(later, first));
        __builtin_prefetch(cells.address(later, first + count - 1));
        for (std::int32_t j = 0; j < count; ++j) {
          out[(j * stride) + i] = static_cast<Real>(cells(order[i], first + j));
        }
      }
    });
  }

  [[nodiscard]] std::span<const Real> column(std::int32_t index) const {
    return {values_.data() + (index * stride_), size_};
  }

  RankedColumn rank(Job& job, std::span<const Real> column, Keep keep) {
    const bool is_short = keep == Keep::values && column.size() <= max_hashed_values;
    const bool hashed = !is_short && hash_values(column);
    if (keep == Keep::values && !hashed) return copied(column);
    const std::span<const Real> sorted = hashed ? seen_ : column;
    const Distinct distinct = rank_by_sorting(job, sorted);
    const Key* ranks = ranks_.data();
    const std::uint16_t* ids = ids_.data();
    RankedColumn ranked =
        hashed ? stored(column.size(), distinct.count, [=](std::size_t i) { return ranks[ids[i]]; })
               : stored(column.size(), distinct.count, [=](std::size_t i) { return ranks[i]; });
    ranked.view.missing = distinct.count - (distinct.missing ? 1 : 0);
    ranked.finite = distinct.finite;
    ranked.has_missing = distinct.missing;
    if (keep != Keep::ranks) {
      ranked.values.resize(distinct.count);
      for (std::size_t i = 0; i < sorted.size(); ++i) ranked.values[ranks[i]] = sorted[i];
    }
    return ranked;
  }

 private:
  using Bits = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;

  struct Distinct {
    Key count;
    bool missing;  // the last value is NaN
    bool finite;
  };

  // Lists the distinct bit patterns in seen_ and each row's in ids_, unless there are too many.
  bool hash_values(std::span<const Real> column) {
    const std::size_t limit = std::min(max_hashed_values, column.size() / 4);
    if (limit == 0) return false;
    const int bits = static_cast<int>(std::bit_width((4 * limit) - 1));
    const std::size_t mask = (std::size_t{1} << bits) - 1;
    std::uint16_t* slots = slots_.reserve(mask + 1);
    std::uint16_t* ids = ids_.reserve(column.size());
    Real* seen = distinct_.reserve(limit);
    std::fill_n(slots, mask + 1, 0);
    seen[0] = column[0];
    std::uint16_t count = 1;
    // An empty slot names the first value, which therefore needs no slot and no separate test.
    for (std::size_t i = 0; i < column.size(); ++i) {
      const auto pattern = std::bit_cast<Bits>(column[i]);
      const std::uint64_t folded = pattern ^ (pattern >> (4 * sizeof(Bits)));
      std::size_t slot = (folded * 0x9E3779B97F4A7C15) >> (64 - bits);
      std::uint16_t id = slots[slot];
      while (std::bit_cast<Bits>(seen[id]) != pattern) [[unlikely]] {
        if (id != 0) {
          slot = (slot + 1) & mask;
          id = slots[slot];
          continue;
        }
        if (count == limit) return false;
        id = slots[slot] = count++;
        seen[id] = column[i];
      }
      ids[i] = id;
    }
    seen_ = {seen, count};
    return true;
  }

  // Writes each value's rank to ranks_.
  Distinct rank_by_sorting(Job& job, std::span<const Real> values) {
    const auto sorted = sorter_.sort(job, values);
    const auto value_of = [&](const Sorter::Item& item) { return values[item.index]; };
    const auto missing = std::partition_point(sorted.begin(), sorted.end(), [&](const auto& item) {
      return !std::isnan(value_of(item));
    });
    Key* ranks = ranks_.reserve(values.size());
    Key rank = 0;
    const auto differ = [&](const Sorter::Item& lower, const Sorter::Item& higher) {
      if constexpr (sizeof(Real) == sizeof(lower.prefix)) return lower.prefix != higher.prefix;
      return lower.prefix != higher.prefix ||
             (value_of(lower) != value_of(higher) && !std::isnan(value_of(lower)));
    };
    ranks[sorted[0].index] = 0;
    for (std::size_t i = 1; i < sorted.size(); ++i) {
      checkpoint_at(job, i);
      rank += differ(sorted[i - 1], sorted[i]) ? 1 : 0;
      ranks[sorted[i].index] = rank;
    }
    const bool finite = missing == sorted.begin() || (std::isfinite(value_of(sorted[0])) &&
                                                      std::isfinite(value_of(missing[-1])));
    return {rank + 1, missing != sorted.end(), finite};
  }

  Buffer<Real> values_;
  std::size_t size_ = 0;
  std::size_t stride_ = 0;
  Buffer<std::uint16_t> slots_;
  Buffer<std::uint16_t> ids_;
  Buffer<Real> distinct_;
  std::span<const Real> seen_;
  Buffer<Key> ranks_;
  Sorter sorter_;
};

}  // namespace

std::vector<RankedColumn> view_columns(const Table& table) {
  std::vector<RankedColumn> columns;
  const auto has_floats = [](const Block& block) {
    return block.dtype <= Dtype::f64 && block.row_stride >= 0;
  };
  if (!std::ranges::all_of(table.blocks, has_floats)) return columns;
  columns.resize(table.columns);
  for (std::int32_t j = 0; j < table.columns; ++j) {
    const Block& block = table.block_of(j);
    columns[j].view = {block.cells<float>().address(0, j - block.first_column),
                       static_cast<std::size_t>(block.row_stride),
                       block.dtype == Dtype::f32 ? 4 : 8, 0};
  }
  return columns;
}

std::vector<RankedColumn> rank_columns(Job& job, const Table& table,
                                       std::span<const std::int32_t> order,
                                       const ColumnPlan& plan) {
  const int threads =
      job.threads_for(static_cast<double>(order.size()) * table.columns, cells_per_thread);
  // The copies in flight stay under a quarter of the table.
  const std::int32_t group = std::clamp(table.columns / (4 * threads), 1, max_group);
  std::vector<std::pair<const Block*, std::int32_t>> tasks;
  for (const Block& block : table.blocks) {
    for (std::int32_t first = 0; first < block.columns; first += group) {
      tasks.emplace_back(&block, first);
    }
  }

  std::vector<RankedColumn> columns(table.columns);
  std::vector<std::tuple<Ranker<float>, Ranker<double>>> rankers(threads);
  parallel_for(job, tasks.size(), threads, [&](std::size_t task, int worker) {
    const Block& block = *tasks[task].first;
    const std::int32_t first = tasks[task].second;
    const std::int32_t count = std::min(group, block.columns - first);
    const auto rank_group = [&](auto& ranker) {
      ranker.read(job, block, first, count, order);
      for (std::int32_t j = 0; j < count; ++j) {
        const std::int32_t column = block.first_column + first + j;
        const std::int32_t categories = plan.categories_of(column);
        columns[column] = categories > 0 ? categorical(ranker.column(j), categories)
                                         : ranker.rank(job, ranker.column(j), plan.keep);
        job.checkpoint();
      }
    };
    if (fits_float(block.dtype)) {
      rank_group(std::get<Ranker<float>>(rankers[worker]));
    } else {
      rank_group(std::get<Ranker<double>>(rankers[worker]));
    }
  });

  if (!std::ranges::all_of(columns, &RankedColumn::finite)) refuse_infinities(table, 0, table.rows);
  return columns;
}

}  // namespace hornbeam
