// The best split of a node, from its histogram.
#pragma once

#include <array>
#include <cstdint>

#include "boosting/feature.hpp"
#include "boosting/gradients.hpp"
#include "boosting/settings.hpp"

namespace hornbeam::boosting {

// The limits that monotonic constraints and max_delta_step put on a node's leaves.
struct ValueBounds {
  double low;
  double high;
};

struct Split {
  std::int32_t feature = -1;
  std::int32_t last_left_bin = 0;  // of an ordered feature
  BinSums left{};
  std::array<std::int32_t, max_value_bins + 1> goes_left;  // by bin, 1 or 0
};

// The best that one feature offers.
struct Candidate {
  float score = 0;
  std::int32_t feature = -1;
  bool is_rest_left = false;  // the side of an ordered feature's missing values

  void offer(const Candidate& other) {
    if (other.score > score) *this = other;
  }
};

// The regularised Newton step.
double newton_step(GradientPair sums, const Settings& settings, ValueBounds bounds);

class SplitFinder {
 public:
  SplitFinder(const Settings& settings, BinSums total, Scale scale, ValueBounds bounds);

  // `part` is the feature's histogram. The score is too_few_rows if no descendant can use it.
  [[nodiscard]] Candidate search(const Feature& feature, std::int32_t index,
                                 const std::int32_t* part) const;

  [[nodiscard]] Split resolve(const Feature& feature, const Candidate& candidate,
                              const std::int32_t* part) const;

  // Twice the fall in the loss, in the node's units. 0 if rounding alone could have given as much.
  [[nodiscard]] double gain_of(float score) const;

 private:
  class Ordering;

  const Settings& settings_;
  SplitScoring scoring_;
};

}  // namespace hornbeam::boosting
