#include "data/weighted_quantile.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "core/buffer.hpp"

namespace hornbeam {

// Quickselect, with partitions that do not branch on the values.
double select_by_weight(WeightedValue* items, WeightedValue* spare, std::size_t size,
                        double wanted) {
  for (std::uint64_t turn = 1;; ++turn) {
    const double pivot = items[((turn * 0x9E3779B97F4A7C15) >> 32) * size >> 32].value;
    std::size_t under = 0;
    std::size_t over = 0;
    double weight_under = 0;
    double weight_up_to = 0;
    for (std::size_t i = 0; i < size; ++i) {
      const WeightedValue item = items[i];
      const int is_under = item.value < pivot ? 1 : 0;
      const int is_over = item.value > pivot ? 1 : 0;
      items[under] = spare[over] = item;
      under += is_under;
      over += is_over;
      weight_under += is_under * item.weight;
      weight_up_to += (1 - is_over) * item.weight;
    }
    if (under > 0 && weight_under >= wanted) {
      size = under;
    } else if (over > 0 && weight_up_to < wanted) {
      std::swap(items, spare);
      size = over;
      wanted -= weight_up_to;
    } else {
      return pivot;
    }
  }
}

double weighted_quantile(std::span<const WeightedValue> items, double fraction, bool averages) {
  double wanted = 0;
  for (const WeightedValue& item : items) wanted += item.weight;
  wanted *= fraction;
  const Buffer<WeightedValue> scratch(2 * items.size());
  std::ranges::copy(items, scratch.data());
  const double found = select_by_weight(scratch.data(), scratch.data() + items.size(), items.size(),
                                        wanted * (1 - quantile_tolerance));
  if (!averages) return found;
  double reached = 0;
  double next = INFINITY;
  for (const WeightedValue& item : items) {
    reached += item.value <= found ? item.weight : 0;
    next = std::min(next, item.value <= found ? INFINITY : item.value);
  }
  const bool is_exact = reached <= wanted * (1 + quantile_tolerance) && next < INFINITY;
  return is_exact ? (found / 2) + (next / 2) : found;
}

}  // namespace hornbeam
