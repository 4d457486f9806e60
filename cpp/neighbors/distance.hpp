// Distances between single rows, in double precision and from the user's own values.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "dense/features.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {

// Minkowski's distance of some power, which may be infinite, or 1 minus the cosine.
struct Metric {
  double power;
  bool is_cosine;

  [[nodiscard]] bool needs_only_dots() const { return is_cosine || power == 2; }
};

class ExactDistances {
 public:
  ExactDistances(const Features& rows, const Features& queries, Metric metric);

  // The result lasts until the next call.
  std::span<const double> measure(std::int32_t query, RowList picked);

 private:
  void align(std::int32_t query, std::int32_t row);

  const Features& rows_;
  const Features& queries_;
  Metric metric_;
  Padded<double> dense_;       // the query, and then some rows
  std::vector<double> first_;  // of a sparse pair, the values where either is not zero
  std::vector<double> second_;
  std::vector<double> distances_;
};

}  // namespace hornbeam
