// The normal equations of weighted least squares, in columns of any offset and unit.
#pragma once

#include <span>
#include <vector>

#include "core/job.hpp"
#include "dense/features.hpp"

namespace hornbeam {

struct LeastSquares {
  RowList rows;
  std::span<const double> fractions;  // the rows' weights, which add up to 1
  std::span<const double> targets;    // as many for each row
  bool is_even;                       // whether all the fractions are equal
  bool centred;                       // whether there is an intercept
};

struct NormalEquations {
  // The table is read as (value - origin) / unit, which a sample of its rows roughly standardises.
  // Taking away the offset and multiplying by the factor then does so exactly.
  std::vector<double> origins;
  std::vector<double> units;
  std::vector<double> offsets;
  std::vector<double> factors;  // 0 for a column of zeros
  // In the user's units, and about the mean even if there is no intercept.
  std::vector<double> means;
  std::vector<double> deviations;
  // The standardised columns' products with each other, and with the targets.
  std::vector<double> gram;
  std::vector<double> correlations;
};

// From one pass over the table. `single` is as for `gram`.
NormalEquations normal_equations(Job& job, const Table& table, const LeastSquares& problem,
                                 bool single);

}  // namespace hornbeam
