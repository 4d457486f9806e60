// The two ways to fill a SplitTable. SplitKernels in split_types.hpp states what each does.
#pragma once

#include "kernels/rows.hpp"
#include "kernels/split_types.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

// One vector of splits from one ordering.
template <class Sum>
struct Tile {
  Vector<Sum> last_left;
  const Sum* keys;
  std::int32_t position;  // in the table
};

// Tiles summed together: enough independent sums to hide the latency of an addition.
constexpr int tile_group = 4;

template <int Count, class Sum>
void sum_tiles(const Tile<Sum>* tiles, const RowSet<Sum>& rows, const SplitTable<Sum>& table) {
  for (std::int32_t index = 0; index < rows.statistic_count; ++index) {
    const Statistic<Sum> statistic = rows.statistics[index];
    Vector<Sum> left[Count];
    for (auto& sums : left) sums = broadcast(statistic.before);
    for (std::int32_t row = statistic.begin; row < statistic.end; ++row) {
      const Vector<Sum> amount = broadcast(statistic.amounts[row]);
      for (int t = 0; t < Count; ++t) {
        left[t] =
            add_if_not_above(left[t], broadcast(tiles[t].keys[row]), tiles[t].last_left, amount);
      }
    }
    // In rising order, so that each ordering's splits overwrite the spare lanes of the one before.
    Sum* line = table.left + (index * table.stride);
    for (int t = 0; t < Count; ++t) store(line + tiles[t].position, left[t]);
  }
}

// Keys in the type of the sums, so that a comparison's lanes match the addition's.
template <class Sum>
const Sum* keys_as(const Key* keys, std::int32_t size, Sum* scratch) {
  if constexpr (sizeof(Sum) == sizeof(Key)) {
    return keys;
  } else {
    for (std::int32_t i = 0; i < size; i += lanes<Sum>) store(scratch + i, load_as<Sum>(keys + i));
    return scratch;
  }
}

template <class Sum>
void sum_by_pairs(const Ordering* orderings, std::int32_t count, const RowSet<Sum>& rows,
                  Sum* scratch, SplitTable<Sum>& table) {
  Tile<Sum> tiles[tile_group];
  int waiting = 0;
  std::int32_t position = 0;
  for (std::int32_t index = 0; index < count; ++index) {
    const Key* keys = orderings[index].keys;
    const Key low = orderings[index].range.low;
    const Key span = orderings[index].range.high - low;
    const Sum* wide_keys =
        keys_as(keys, rows.size, scratch + (std::ptrdiff_t{index} * (rows.size + max_lanes)));
    // The splits are every key of the range, or every row's key: whichever is fewer.
    const bool by_range = span < rows.size;
    const std::int32_t splits = by_range ? span : rows.size;
    for (std::int32_t i = 0; i < splits; i += lanes<Sum>) {
      const auto keys_from = [&]<class T>(T, std::int32_t first) {
        return by_range ? lane_numbers<T>() + static_cast<T>(low + first)
                        : load_as<T>(keys + first);
      };
      for (int lane = i; lane < i + lanes<Sum>; lane += lanes<double>) {
        store(table.ids + position + lane,
              keys_from(double{}, lane) + ((index * split_id_span) + 1));
      }
      tiles[waiting++] = {keys_from(Sum{}, i), wide_keys, position + i};
      if (waiting == tile_group) {
        sum_tiles<tile_group>(tiles, rows, table);
        waiting = 0;
      }
    }
    position += splits;
  }
  static_assert(tile_group == 4);
  if (waiting == 1) sum_tiles<1>(tiles, rows, table);
  if (waiting == 2) sum_tiles<2>(tiles, rows, table);
  if (waiting == 3) sum_tiles<3>(tiles, rows, table);
  table.size = position;
}

// With very few buckets each addition would wait for the last one to the same bucket, so it is
// quicker to pass over the rows once per bucket.
constexpr std::int32_t few_buckets = 2 + (vector_bytes / 32);

template <class Sum>
Sum sum_up_to(Key last_left, const Key* keys, const Statistic<Sum>& statistic) {
  const Vector<Sum> splits = broadcast(static_cast<Sum>(last_left));
  Vector<Sum> total{};
  std::int32_t row = statistic.begin;
  for (; row + lanes<Sum> <= statistic.end; row += lanes<Sum>) {
    total =
        add_if_not_above(total, load_as<Sum>(keys + row), splits, load(statistic.amounts + row));
  }
  const auto inside = lane_numbers<Sum>() < static_cast<Sum>(statistic.end - row);
  const Vector<Sum> tail = inside ? load(statistic.amounts + row) : Vector<Sum>{};
  return sum(add_if_not_above(total, load_as<Sum>(keys + row), splits, tail));
}

// Whether, judging by a sample, the lowest key is so common that its rows are best left out of
// the histogram, where each would wait for the last.
inline bool lowest_is_common(const Key* keys, std::int32_t size, Key low) {
  constexpr int sample = 32;
  if (size < 4 * sample) return false;
  int common = 0;
  for (int i = 0; i < sample; i += key_lanes) {
    const Key* from = keys + (std::ptrdiff_t{size} * i / sample);
    common += count_bits(bits_less(load(from), broadcast(low + 1)));
  }
  return 2 * common >= sample;
}

template <class Sum>
void fill_histogram(const Key* keys, Buckets buckets, const Statistic<Sum>& statistic,
                    bool skip_lowest, Sum* line) {
  const auto add = [keys, line, amounts = statistic.amounts, shift = buckets.shift,
                    offset = (1 << buckets.shift) - 1 - buckets.low](std::ptrdiff_t row) {
    line[static_cast<std::uint32_t>(keys[row] + offset) >> shift] += amounts[row];
  };
  const std::int32_t end = statistic.end;
  if (!skip_lowest) {
#pragma GCC unroll 4
    for (std::int32_t row = statistic.begin; row < end; ++row) add(row);
    return;
  }
  line[0] = sum_up_to(buckets.low, keys, statistic);
  constexpr std::int32_t chunk = 1024;
  std::int32_t others[chunk + key_lanes];
  for (std::int32_t first = statistic.begin; first < end; first += chunk) {
    const std::int32_t count =
        select(keys + first, min(chunk, end - first), {buckets.low + 1, highest_key - 1}, others);
    for (std::int32_t i = 0; i < count; ++i) add(first + others[i]);
  }
}

// Up to this many buckets, neighbouring rows so often share one that they take turns among
// several histograms.
constexpr std::int32_t spread_buckets = 32;
constexpr std::int32_t min_spread_rows = 256;

template <class Sum>
void fill_spread(const Key* keys, Buckets buckets, std::int32_t count,
                 const Statistic<Sum>& statistic, Sum* line) {
  constexpr int ways = 4;
  Sum parts[ways][spread_buckets]{};
  const auto add = [&, amounts = statistic.amounts](std::ptrdiff_t row, int way) {
    parts[way][keys[row] - buckets.low] += amounts[row];
  };
  std::ptrdiff_t row = statistic.begin;
  for (const std::ptrdiff_t end = statistic.end; row + ways <= end; row += ways) {
    for (int way = 0; way < ways; ++way) add(row + way, way);
  }
  for (; row < statistic.end; ++row) add(row, 0);
  for (std::int32_t i = 0; i < count; i += lanes<Sum>)
    store(line + i,
          load(parts[0] + i) + load(parts[1] + i) + load(parts[2] + i) + load(parts[3] + i));
}

template <class Sum>
void sum_by_buckets(const Key* keys, Buckets buckets, const RowSet<Sum>& rows,
                    const SplitTable<Sum>& table) {
  const std::int32_t splits = table.size;
  const auto width = static_cast<double>(std::int64_t{1} << buckets.shift);
  for (std::int32_t i = 0; i < splits; i += lanes<double>) {
    store(table.ids + i, ((lane_numbers<double>() + i) * width) + (buckets.low + 1));
  }
  const auto line_of = [&](std::int32_t statistic) {
    return table.left + (statistic * table.stride);
  };
  if (splits <= few_buckets && buckets.shift == 0) {
    for (std::int32_t index = 0; index < rows.statistic_count; ++index) {
      const Statistic<Sum>& statistic = rows.statistics[index];
      for (std::int32_t i = 0; i < splits; ++i) {
        line_of(index)[i] = statistic.before + sum_up_to(buckets.low + i, keys, statistic);
      }
    }
    return;
  }
  __builtin_memset(table.left, 0, rows.statistic_count * table.stride * sizeof(Sum));
  const bool skip_lowest = lowest_is_common(keys, rows.size, buckets.low);
  const bool may_spread = !skip_lowest && buckets.shift == 0 && splits <= spread_buckets;
  for (std::int32_t index = 0; index < rows.statistic_count; ++index) {
    const Statistic<Sum>& statistic = rows.statistics[index];
    if (may_spread && statistic.end - statistic.begin >= min_spread_rows) {
      fill_spread(keys, buckets, splits, statistic, line_of(index));
    } else {
      fill_histogram(keys, buckets, statistic, skip_lowest, line_of(index));
    }
  }
  for (std::int32_t index = 0; index < rows.statistic_count; ++index) {
    Sum* line = line_of(index);
    Vector<Sum> carry = broadcast(rows.statistics[index].before);
    for (std::int32_t i = 0; i < splits; i += lanes<Sum>) {
      const Vector<Sum> sums = prefix_sums(load(line + i));
      store(line + i, sums + carry);
      carry += sums[lanes<Sum> - 1];
    }
  }
}

}  // namespace
}  // namespace hornbeam
