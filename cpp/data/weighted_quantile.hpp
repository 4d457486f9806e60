#pragma once

#include <cstddef>
#include <span>

namespace hornbeam {

struct WeightedValue {
  double value;
  double weight;
};

// A cumulative weight that is exactly the one wanted, but for rounding, counts.
constexpr double quantile_tolerance = 1e-12;

// The least value at which the cumulative weight reaches `wanted`. Overwrites `items` and `spare`,
// which each have `size` entries, at least one.
double select_by_weight(WeightedValue* items, WeightedValue* spare, std::size_t size,
                        double wanted);

// The same for a fraction of the whole weight. With `averages`, a fraction that is reached exactly
// gives the midpoint to the next value, as the median of an even number of values does.
double weighted_quantile(std::span<const WeightedValue> items, double fraction, bool averages);

}  // namespace hornbeam
