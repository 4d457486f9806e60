#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <tuple>

#include "kernels/split_types.hpp"

namespace hornbeam {

// A split of one ordering of a node's rows. Equal scores go to the column drawn first, then to
// that column's first ordering, then to the lowest key.
struct CandidateSplit {
  // Above the -infinity of a refused split, so that one never beats the absence of a split.
  static constexpr double no_score = std::numeric_limits<double>::lowest();
  static constexpr std::int32_t orderings_per_column = 4;

  double score = no_score;
  std::int32_t precedence = 0;
  Key key = 0;

  static std::int32_t precedence_of(std::int32_t draw, std::int32_t ordering = 0) {
    return (draw * orderings_per_column) + ordering;
  }

  [[nodiscard]] bool found() const { return score > no_score; }
  [[nodiscard]] std::int32_t draw() const { return precedence / orderings_per_column; }
  [[nodiscard]] std::int32_t ordering() const { return precedence % orderings_per_column; }

  [[nodiscard]] bool beats(const CandidateSplit& other) const {
    return std::tie(other.score, precedence, key) < std::tie(score, other.precedence, other.key);
  }

  // A score under this cannot match this one once `penalty` is taken off, however it is rounded.
  [[nodiscard]] double floor_under(double penalty) const {
    if (penalty == 0 || !found()) return score;
    return score + penalty - (1e-14 * (std::abs(score) + penalty));
  }
};

}  // namespace hornbeam
