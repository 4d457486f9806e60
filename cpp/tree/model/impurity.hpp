#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "kernels/split_types.hpp"

namespace hornbeam {

// Of the classes' weights, whose total is `weight`. Entropy is in bits.
inline double class_impurity(Criterion criterion, std::span<const double> weights, double weight) {
  if (weight == 0) return 0;
  if (criterion == Criterion::misclassification) {
    return std::max(0.0, 1 - (std::ranges::max(weights) / weight));
  }
  double total = 0;
  for (const double own : weights) {
    if (own == 0) continue;
    const double share = own / weight;
    total += share * (criterion == Criterion::gini ? 1 - share : -std::log2(share));
  }
  return total > 0 ? total : 0;
}

}  // namespace hornbeam
