#include "data/sorter.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <type_traits>
#include <utility>
#include <vector>

namespace hornbeam {
namespace {

// An unsigned integer that orders as the value does.
template <class Real>
auto ordered_bits(Real value) {
  using Bits = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;
  constexpr int top = std::numeric_limits<Bits>::digits - 1;
  constexpr Bits sign = Bits{1} << top;
  const Real nan = std::numeric_limits<Real>::quiet_NaN();
  const auto bits = std::bit_cast<Bits>(std::isnan(value) ? nan : value);
  const Bits negative = Bits{0} - (bits >> top);
  return static_cast<Bits>((((bits & ~sign) ^ negative) - negative) + sign);
}

// Below this many values a comparison sort is faster than clearing the digit counts.
constexpr std::size_t min_radix_size = 48;

// Up to this many vectors of keys, comparing all pairs is faster still.
constexpr std::int32_t counted_vectors = 12;

// 2,048 counts and as many write streams still fit the first two cache levels.
constexpr int max_digit_bits = 11;

}  // namespace

Sorter::Item* Sorter::sort_prefixes(Job& job, std::size_t size, std::uint32_t varying_bits) {
  Item* from = items_.data();
  if (varying_bits == 0) return from;
  if (size < min_radix_size) {
    std::sort(from, from + size, [](const Item& a, const Item& b) {
      return std::pair(a.prefix, a.index) < std::pair(b.prefix, b.index);
    });
    return from;
  }
  Item* to = spare_.reserve(size);
  const int low = std::countr_zero(varying_bits);
  const int width = static_cast<int>(std::bit_width(varying_bits)) - low;
  const int widest = size < 2048 ? 8 : max_digit_bits;
  const int passes = (width + widest - 1) / widest;
  const int digit_bits = (width + passes - 1) / passes;
  const std::uint32_t mask = (1U << digit_bits) - 1;
  std::array<std::uint32_t, 1U << max_digit_bits> starts;
  for (int shift = low; shift < low + width; shift += digit_bits) {
    std::fill_n(starts.begin(), mask + 1, 0);
    for (std::size_t i = 0; i < size; ++i) ++starts[(from[i].prefix >> shift) & mask];
    std::exclusive_scan(starts.begin(), starts.begin() + mask + 1, starts.begin(), 0U);
    for (std::size_t i = 0; i < size; ++i) {
      const Item item = from[i];
      to[starts[(item.prefix >> shift) & mask]++] = item;
    }
    std::swap(from, to);
    if (size >= 2048) job.checkpoint();
  }
  return from;
}

template <class Real>
std::span<const Sorter::Item> Sorter::sort(Job& job, std::span<const Real> values) {
  using Bits = decltype(ordered_bits(Real{}));
  const std::size_t size = values.size();
  if (size == 0) return {};
  Item* items = items_.reserve(size);

  // Doubles are sorted by the top 32 bits of their distance from the lowest, then within ties.
  Bits lowest = 0;
  int dropped = 0;
  if constexpr (sizeof(Real) > 4) {
    lowest = std::numeric_limits<Bits>::max();
    Bits highest = 0;
    for (const Real value : values) {
      lowest = std::min(lowest, ordered_bits(value));
      highest = std::max(highest, ordered_bits(value));
    }
    dropped = std::max(0, static_cast<int>(std::bit_width(highest - lowest)) - 32);
  }
  const auto prefix_of = [&](Real value) {
    return static_cast<std::uint32_t>((ordered_bits(value) - lowest) >> dropped);
  };
  std::uint32_t varying_bits = 0;
  const std::uint32_t first = prefix_of(values[0]);
  for (std::size_t i = 0; i < size; ++i) {
    items[i] = {prefix_of(values[i]), static_cast<std::int32_t>(i)};
    varying_bits |= items[i].prefix ^ first;
  }
  items = sort_prefixes(job, size, varying_bits);
  if (dropped == 0) return {items, size};

  const auto by_value = [&](const Item& a, const Item& b) {
    return ordered_bits(values[a.index]) < ordered_bits(values[b.index]);
  };
  for (std::size_t begin = 0, end = 0; begin < size; begin = end) {
    while (end < size && items[end].prefix == items[begin].prefix) checkpoint_at(job, end++);
    if (std::is_sorted(items + begin, items + end, by_value)) continue;
    if (end - begin < min_radix_size) {
      std::stable_sort(items + begin, items + end, by_value);
      continue;
    }
    // Values close together beside a far one. These span under 2^32, so this recurses once.
    const std::vector<Item> run(items + begin, items + end);
    std::vector<Real> close(run.size());
    std::transform(run.begin(), run.end(), close.begin(),
                   [&](const Item& item) { return values[item.index]; });
    Sorter inner;
    Item* out = items + begin;
    for (const Item& item : inner.sort<Real>(job, close)) *out++ = run[item.index];
  }
  return {items, size};
}

std::span<const Sorter::Item> Sorter::sort(Job& job, const Key* keys, std::int32_t size,
                                           KeyRange range) {
  Item* items = items_.reserve(size);
  const auto item_of = [&](std::int32_t i) {
    return Item{static_cast<std::uint32_t>(keys[i] - range.low), i};
  };
  const RowKernels& row_kernels = kernels().rows;
  if (size <= counted_vectors * row_kernels.lanes) {
    std::int32_t* places = places_.reserve(size);
    row_kernels.count_places(keys, size, places);
    for (std::int32_t i = 0; i < size; ++i) items[places[i]] = item_of(i);
  } else {
    for (std::int32_t i = 0; i < size; ++i) items[i] = item_of(i);
    const auto span = static_cast<std::uint32_t>(range.high - range.low);
    items = sort_prefixes(job, size, (1U << std::bit_width(span)) - 1);
  }
  return {items, static_cast<std::size_t>(size)};
}

template std::span<const Sorter::Item> Sorter::sort(Job&, std::span<const float>);
template std::span<const Sorter::Item> Sorter::sort(Job&, std::span<const double>);

}  // namespace hornbeam
