// Passes over the rows of a node. RowKernels in split_types.hpp states what each does.
#pragma once

#include "kernels/split_types.hpp"
#include "simd/look_up.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

constexpr int key_lanes = lanes<Key>;
constexpr Key highest_key = 0x7FFFFFFF;

// Rows that lie close together are picked out of a *window* of their column, held in four vectors.
constexpr int window_words = 4 * key_lanes;

template <class Rank>
bool suits_windows(const std::int32_t* rows, std::int32_t size) {
  if (!is_permuted<float>(window_words) || size < 16 * key_lanes) return false;
  // On average, a vector of rows then spans under two thirds of a window.
  const std::int64_t span = rows[size - 1] - rows[0];
  return span > 0 && span * std::int64_t{sizeof(Rank)} < std::int64_t{10} * size;
}

// Returns how many keys it wrote, which leaves those near the column's end.
template <class Rank>
std::int32_t gather_by_windows(const Rank* ranks, const std::int32_t* rows, std::int32_t size,
                               Key* keys) {
  constexpr int rank_bytes = sizeof(Rank);
  constexpr int per_word = sizeof(Key) / rank_bytes;
  constexpr int window = window_words * per_word;
  constexpr int prefetched_ranks = 2048 / rank_bytes;
  const std::int32_t last_start = rows[size - 1] - window;
  std::int32_t i = 0;
  for (; i + key_lanes <= size && rows[i] <= last_start; i += key_lanes) {
    __builtin_prefetch(ranks + min(rows[i] + prefetched_ranks, last_start));
    const Ints offset = load(rows + i) - rows[i];
    if (bits_less(Ints{}, (offset >> __builtin_ctz(window)) & 0x7FFFFFFF) != 0) {
      for (std::int32_t j = i; j < i + key_lanes; ++j) keys[j] = ranks[rows[j]];
      continue;
    }
    const auto* words = reinterpret_cast<const float*>(ranks + rows[i]);
    const auto word =
        reinterpret_cast<Ints>(look_up<window_words>(words, offset >> __builtin_ctz(per_word)));
    constexpr int bits = 8 * sizeof(Rank);
    store(keys + i,
          (word >> ((offset & (per_word - 1)) * bits)) & static_cast<Key>(~0U >> (32 - bits)));
  }
  return i;
}

// Other rows are read by scalar loads: the hardware's gather instructions are no faster.
template <class Rank>
KeyRange gather_ranks(const ColumnRanks& column, const std::int32_t* rows, std::int32_t size,
                      Key* keys) {
  const auto rank_of = [ranks = column.ranks, stride = column.stride](std::int32_t row) {
    return *reinterpret_cast<const Rank*>(ranks + (static_cast<std::uint32_t>(row) * stride));
  };
  // A vector load of values that were just stored one by one stalls, which tiny nodes would feel.
  if (size < max_lanes && rows != nullptr) {
    KeyRange range{highest_key, 0};
    for (std::int32_t i = 0; i < size; ++i) {
      const Key key = keys[i] = rank_of(rows[i]);
      range = {min(range.low, key), max(range.high, key)};
    }
    return range;
  }
  const auto fetch_all = [&](std::int32_t first, auto fetch) {
#pragma GCC unroll 4
    for (std::int32_t i = first; i < size; ++i) keys[i] = fetch(rows[i]);
  };
  const auto* adjacent = reinterpret_cast<const Rank*>(column.ranks);
  if (rows == nullptr) {
    KeyRange range{highest_key, 0};
    for (std::int32_t i = 0; i < size; ++i) {
      const Key key = keys[i] = adjacent[i];
      range = {min(range.low, key), max(range.high, key)};
    }
    return range;
  }
  if (column.stride == sizeof(Rank)) {
    const std::int32_t done =
        suits_windows<Rank>(rows, size) ? gather_by_windows(adjacent, rows, size, keys) : 0;
    fetch_all(done, [adjacent](Key row) { return adjacent[row]; });
  } else {
    fetch_all(0, rank_of);
  }
  Ints low = load(keys);
  Ints high = low;
  for (std::int32_t i = key_lanes; i < size; i += key_lanes) {
    const Ints next = load(keys + min(i, size - key_lanes));
    low = min(low, next);
    high = max(high, next);
  }
  return {lowest(low), highest(high)};
}

inline KeyRange gather(const ColumnRanks& column, const std::int32_t* rows, std::int32_t size,
                       Key* keys) {
  switch (column.bytes_per_rank) {
    case 1: return gather_ranks<std::uint8_t>(column, rows, size, keys);
    case 2: return gather_ranks<std::uint16_t>(column, rows, size, keys);
    default: return gather_ranks<Key>(column, rows, size, keys);
  }
}

inline Key place_missing(Key* keys, std::int32_t size, KeyRange range, Key* missing_first) {
  const Ints first = broadcast(range.low - 1);
  Ints high = first;
  for (std::int32_t i = 0; i < size; i += key_lanes) {
    const Ints key = load(keys + i);
    const Ints placed = key == range.high ? first : key;
    store(missing_first + i, placed);
    high = lane_numbers<Key>() < size - i ? max(high, placed) : high;
  }
  const Key present_high = highest(high);
  for (std::int32_t i = 0; i < size; i += key_lanes) {
    store(keys + i, min(load(keys + i), broadcast(present_high + 1)));
  }
  return present_high;
}

inline ValueRange value_range(const double* values, std::int32_t size) {
  Doubles low = broadcast(__builtin_inf());
  Doubles high = -low;
  Doubles missing{};
  const auto take = [&](Doubles value) {
    low = min(value, low);
    high = max(value, high);
    missing = value == value ? missing : broadcast(1.0);  // NOLINT(misc-redundant-expression): NaN
  };
  std::int32_t i = 0;
  for (; i + lanes<double> < size; i += lanes<double>) take(load(values + i));
  take(lane_numbers<double>() < size - i ? load(values + i) : broadcast(values[0]));
  return {lowest(low), highest(high), highest(missing) > 0};
}

inline void take_sides(const double* values, std::int32_t size, double threshold, bool missing_left,
                       Key* keys) {
  const Doubles one = broadcast(1.0);
  for (std::int32_t i = 0; i < size; i += lanes<double>) {
    const Doubles value = load(values + i);
    const Doubles side = missing_left ? (value > threshold ? one : Doubles{})
                                      : (value <= threshold ? Doubles{} : one);
    store(keys + i, convert<Key>(side));
  }
}

inline void count_places(const Key* keys, std::int32_t size, std::int32_t* places) {
  for (std::int32_t first = 0; first < size; first += key_lanes) {
    const Ints lane_keys = load(keys + first);
    const std::int32_t end = min(first + key_lanes, size);
    Ints place{};
    for (std::int32_t i = 0; i < first; ++i) place -= keys[i] <= lane_keys;
    for (std::int32_t i = first; i < end; ++i) {
      place -= broadcast(keys[i]) + (i - first < lane_numbers<Key>()) < lane_keys;
    }
    for (std::int32_t i = end; i < size; ++i) place -= keys[i] < lane_keys;
    store(places + first, place);
  }
}

inline std::int32_t select(const Key* keys, std::int32_t size, KeyRange range,
                           std::int32_t* indices) {
  const Ints under = broadcast(range.low - 1);
  const Ints over = broadcast(range.high + 1);
  std::int32_t count = 0;
  for (std::int32_t i = 0; i < size; i += key_lanes) {
    const Ints key = load(keys + i);
    const unsigned inside = bits_less(under, key) & bits_less(key, over) & first_bits(size - i);
    store(indices + count, compress(lane_numbers<Key>() + i, inside));
    count += count_bits(inside);
  }
  return count;
}

inline std::int32_t find_classes(const std::int32_t* rows, const std::int32_t* counts,
                                 std::int32_t size, const std::uint16_t* labels,
                                 const std::int32_t* class_ends, ClassRun* runs) {
  std::int32_t found = 0;
  std::int32_t total = 0;
  // Skipping to the end of a run costs about as much as looking at 16 rows.
  if (size < 16 * (labels[rows[size - 1]] - labels[rows[0]])) {
    for (std::int32_t i = 0, previous = -1; i < size; ++i) {
      const std::int32_t label = labels[rows[i]];
      found += label != previous ? 1 : 0;
      runs[found] = {i + 1, total += counts[i]};
      previous = label;
    }
    return found;
  }
  for (std::int32_t i = 0; i < size;) {
    const std::int32_t end = class_ends[labels[rows[i]]];
    Ints sums{};
    for (; i + key_lanes < size && rows[i + key_lanes] < end; i += key_lanes) {
      sums += load(counts + i);
    }
    const int rest = count_bits(bits_less(load(rows + i), broadcast(end)) & first_bits(size - i));
    sums += lane_numbers<Key>() < rest ? load(counts + i) : Ints{};
    runs[++found] = {i += rest, total += sum(sums)};
  }
  return found;
}

inline Partition partition(const Key* keys, std::int32_t size, Key last_left, Key left_from,
                           std::int32_t* rows, std::int32_t* counts, std::int32_t* scratch) {
  std::int32_t* right_rows = scratch;
  std::int32_t* right_counts = scratch + size + max_lanes;
  // Whole-vector stores spill into the next node's rows, which are put back at the end.
  const Ints next_rows = load(rows + size);
  const Ints next_counts = load(counts + size);
  Ints below = broadcast(-1);
  Ints above = broadcast(highest_key);
  Ints below_row{};
  Ints above_row{};
  std::int32_t left = 0;
  std::int32_t right = 0;
  for (std::int32_t i = 0; i < size; i += key_lanes) {
    const Ints key = lane_numbers<Key>() < size - i ? load(keys + i) : broadcast(highest_key);
    const Ints row = load(rows + i);
    const Ints count = load(counts + i);
    const Ints under = key > last_left ? broadcast(-1) : key;
    const Ints over = key > last_left ? key : broadcast(highest_key);
    below_row = under > below ? row : below_row;
    above_row = over < above ? row : above_row;
    below = max(below, under);
    above = min(above, over);
    const unsigned goes_right =
        bits_less(broadcast(last_left), key) & bits_less(key, broadcast(left_from));
    const unsigned goes_left = ~goes_right & first_bits(size - i);
    store(rows + left, compress(row, goes_left));
    store(counts + left, compress(count, goes_left));
    store(right_rows + right, compress(row, goes_right));
    store(right_counts + right, compress(count, goes_right));
    left += count_bits(goes_left);
    right += count_bits(goes_right);
  }
  for (std::int32_t i = 0; i < right; i += key_lanes) {
    store(rows + left + i, load(right_rows + i));
    store(counts + left + i, load(right_counts + i));
  }
  store(rows + size, next_rows);
  store(counts + size, next_counts);
  return {left, highest(below == highest(below) ? below_row : Ints{}),
          highest(above == lowest(above) ? above_row : Ints{})};
}

}  // namespace
}  // namespace hornbeam
