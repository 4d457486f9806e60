#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

namespace hornbeam::boosting {

struct Settings {
  static constexpr std::int32_t unlimited = std::numeric_limits<std::int32_t>::max();

  double learning_rate = 0.1;
  std::int32_t max_bins = 255;
  std::int32_t max_leaf_nodes = 31;
  std::int32_t max_depth = unlimited;
  std::int32_t min_samples_leaf = 20;
  double min_hessian = 1e-3;  // of a leaf
  double l1_regularization = 0;
  double l2_regularization = 0;

  // Limits on a leaf's value before the learning rate. Only the first also steers the splits.
  double max_delta_step = INFINITY;
  double max_leaf_value = INFINITY;

  double subsample = 1;                    // each row's chance to be in a tree's sample
  double max_features = 1;                 // the fraction of features that compete in a node
  std::vector<std::int8_t> monotonic_cst;  // by column, or empty

  // The columns on a path must all be in one of these, unless there are none.
  std::vector<std::vector<std::int32_t>> interaction_groups;

  std::uint64_t seed = 0;
};

}  // namespace hornbeam::boosting
