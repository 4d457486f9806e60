#pragma once

#include <cstdint>
#include <vector>

#include "boosting/histogram.hpp"
#include "boosting/split.hpp"
#include "core/random.hpp"

namespace hornbeam::boosting {

// A node of the tree that is being grown.
struct Node {
  BinSums total{};
  Scale scale;
  ValueBounds bounds{};
  std::int32_t depth = 0;
  Random random;
  LiveFeatures live;
  std::vector<std::int32_t> interaction_groups;  // those that hold every column on its path

  std::int32_t* histogram = nullptr;
  Split split;
  double gain = 0;          // of that split, in the node's units
  double root_of_gain = 0;  // in the loss's units, where the gain itself might overflow
  bool has_finest_scale = false;

  std::int32_t left = 0;  // child, which the right one follows; 0 for a leaf
  int direction = 0;      // of the monotonic constraint on its split
  double value = 0;       // of a leaf, times the learning rate
};

// Keeps all values below one side of a monotonic split under `middle`, and the other's above it.
inline void separate_bounds(int direction, double middle, Node& left, Node& right) {
  (direction > 0 ? left : right).bounds.high = middle;
  (direction > 0 ? right : left).bounds.low = middle;
}

}  // namespace hornbeam::boosting
