// The impurity of a node's classes, for batch and stream trees. The split searches keep running or
// vector forms that rank splits as these do, and the tests' oracle holds them to that.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "kernels/logarithm.hpp"
#include "kernels/split_types.hpp"

namespace hornbeam {

// Gini impurity times the square of the total weight, with weights counted in `unit`s.
inline double weighted_gini(std::span<const double> weights, double total, double unit = 1) {
  double sum = 0;
  for (const double weight : weights) sum += weight / unit * ((total / unit) - (weight / unit));
  return sum;
}

// Entropy times the total weight, likewise. The default logarithm gives nats.
inline double weighted_entropy(std::span<const double> weights, double total, double unit = 1,
                               double (*times_log)(double) = times_logarithm) {
  double sum = times_log(total / unit);
  for (const double weight : weights) sum -= weight > 0 ? times_log(weight / unit) : 0;
  return sum;
}

// Entropy is in bits.
inline double class_impurity(Criterion criterion, std::span<const double> weights, double total) {
  if (total == 0) return 0;
  if (criterion == Criterion::gini) return std::max(0.0, weighted_gini(weights, total, total));
  if (criterion != Criterion::entropy)
    return std::max(0.0, 1 - (std::ranges::max(weights) / total));
  return std::max(
      0.0, weighted_entropy(weights, total, total, [](double x) { return x * std::log2(x); }));
}

// A numeric column's many thresholds gain about as much by chance as this many categories do.
constexpr int free_categories = 4;

// What a split of this many categories gains by chance, which is taken off its gain. Each category
// that it is free to place gains about one row's part of the impurity. Under entropy it gains half
// a nat however rare a class is, which callers give as `least_impurity`, in their own unit.
inline double category_penalty(std::size_t categories, double impurity, double least_impurity,
                               double rows, double strength = 1) {
  const double excess = static_cast<double>(categories) - free_categories;
  return excess > 0 ? strength * excess * (std::max(impurity, least_impurity) / rows) : 0;
}

}  // namespace hornbeam
