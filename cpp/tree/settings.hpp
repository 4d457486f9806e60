#pragma once

#include <cstdint>
#include <limits>

#include "kernels/split_types.hpp"

namespace hornbeam {

// Every strategy finds the same split. Tests force each in turn.
enum class SearchStrategy : std::uint8_t { automatic, pairs, buckets };

// As scikit-learn's parameters of the same names, with fractions of the table already resolved.
struct TreeSettings {
  Criterion criterion = Criterion::gini;
  std::int32_t max_depth = std::numeric_limits<std::int32_t>::max();
  std::int32_t min_samples_split = 2;
  std::int32_t min_samples_leaf = 1;
  std::int32_t max_features = std::numeric_limits<std::int32_t>::max();
  double min_weight_fraction_leaf = 0;
  double min_impurity_decrease = 0;
  SearchStrategy strategy = SearchStrategy::automatic;
};

}  // namespace hornbeam
