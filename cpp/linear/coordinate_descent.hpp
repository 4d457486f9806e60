// The elastic net: minimises |y - X w|^2 / 2 plus, for each column, l1 |w| + l2 w^2 / 2.
//
// Cyclic coordinate descent (Friedman, Hastie and Tibshirani 2010) sweeps a *working set*: the
// columns in use, and those that pull hardest against the penalty. Every few sweeps the iterates
// are extrapolated (Anderson acceleration; Bertrand and Massias 2021). It ends when the
// coefficients have settled and the duality gap over all columns is small.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "linear/design.hpp"

namespace hornbeam {

struct ElasticNetProblem {
  std::span<const double> target;  // as the design takes it
  std::span<const double> l1;
  std::span<const double> l2;
  bool positive;
  double tolerance;  // of the gap as a fraction of y'y, and of a sweep's largest relative change
  std::int32_t max_sweeps;
};

struct ElasticNetFit {
  std::vector<double> coefficients;
  std::int32_t sweeps = 0;
  double gap = 0;
  bool converged = false;
};

ElasticNetFit descend_coordinates(Job& job, const Design& design, const ElasticNetProblem& problem,
                                  std::span<const double> start);

}  // namespace hornbeam
