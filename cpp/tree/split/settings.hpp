#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "data/ranked_columns.hpp"
#include "kernels/split_types.hpp"

namespace hornbeam {

// Every strategy finds the same split of a numeric column. Tests force each in turn. Only the
// automatic one searches small nodes in batches.
enum class SearchStrategy : std::uint8_t { automatic, pairs, buckets };

enum class Method : std::uint8_t {
  best,        // CART: all splits of each candidate column compete
  random,      // one random split of each
  isolating,   // as `random`, but categories that a node has not seen go to its smaller child
  gain,        // ID3
  gain_ratio,  // C4.5
};

inline bool is_multiway(Method method) { return method >= Method::gain; }

inline Keep needs_of(Method method) {
  if (is_multiway(method)) return Keep::ranks_and_values;
  return method == Method::best ? Keep::ranks : Keep::values;
}

// As the estimators' parameters of the same names, with fractions of the table already resolved.
struct TreeSettings {
  static constexpr std::int32_t unlimited = std::numeric_limits<std::int32_t>::max();

  Criterion criterion = Criterion::gini;
  Method method = Method::best;
  SearchStrategy strategy = SearchStrategy::automatic;
  std::int32_t max_depth = unlimited;
  std::int32_t max_leaf_nodes = unlimited;
  std::int32_t min_samples_split = 2;
  std::int32_t min_samples_leaf = 1;
  std::int32_t max_features = unlimited;
  double min_weight_fraction_leaf = 0;
  double min_impurity_decrease = 0;
  double ccp_alpha = 0;
  double level_penalty = 1;
  std::vector<std::int8_t> monotonic_cst{};  // empty, or by column

  // Each tree multiplies its rows' weights by those of their classes: these, unless empty, or the
  // ones that balance its own sample.
  std::vector<double> class_weights{};
  bool balances_sample = false;

  // C4.5. A confidence of 0 means no pruning.
  double confidence = 0;
  double confidence_deviations = 0;  // the normal quantile of 1 - confidence
  bool raises_subtrees = true;

  [[nodiscard]] int direction_of(std::int32_t column) const {
    return monotonic_cst.empty() ? 0 : monotonic_cst[column];
  }
};

}  // namespace hornbeam
