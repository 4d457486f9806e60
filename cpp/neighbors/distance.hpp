// Distances between single rows, in double precision and from the user's own values.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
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

// A distance, and the index of a row.
using Neighbor = std::pair<double, std::int32_t>;

// As `<`, which for pairs of doubles is slowed by minding NaN.
inline bool precedes(const Neighbor& a, const Neighbor& b) {
  return a.first < b.first || (a.first <= b.first && a.second < b.second);
}

// From this length on, ExactDistances gives Euclidean distances to the kernels.
constexpr std::size_t min_long_row = 64;

double distance(const double* a, const double* b, std::size_t size, Metric metric);

class ExactDistances {
 public:
  ExactDistances(const Features& rows, const Features& queries, Metric metric);

  // Whether rows are measured by the kernels, about as fast as they can be read.
  [[nodiscard]] bool is_long() const {
    return !rows_.is_sparse() && std::cmp_greater_equal(rows_.columns(), min_long_row) &&
           metric_.power == 2 && !metric_.is_cosine;
  }

  // The result lasts until the next call.
  std::span<const double> measure(std::int32_t query, RowList picked);

 private:
  void align(std::int32_t query, std::int32_t row);
  template <class Real>
  std::span<const double> measure_long(std::int32_t query, RowList picked,
                                       const Padded<Real>& room);

  const Features& rows_;
  const Features& queries_;
  Metric metric_;
  Padded<double> dense_;       // the query, and then some rows
  Padded<float> narrow_;       // the same, if they are long and floats hold them
  std::vector<double> first_;  // of a sparse pair, the values where either is not zero
  std::vector<double> second_;
  std::vector<double> distances_;
};

}  // namespace hornbeam
