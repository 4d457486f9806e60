// Conjugate gradients on the normal equations of sparse rows, which are never formed.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "dense/features.hpp"

namespace hornbeam {

// Three rows, each with a number per column: X' weights, the same for the squares of X, and
// X' amounts. `weights` and `amounts` go with `picked`.
std::vector<double> sparse_sums(Job& job, const Features& features, RowList picked,
                                std::span<const double> weights, std::span<const double> amounts);

// The matrix X' diag(weights) X - sums centres' + l2 I, which is what remains of the normal
// equations when an intercept is eliminated. `sums` is X' weights, and `centres` is a multiple of
// it.
struct SparseSystem {
  const Features& features;
  RowList picked;
  std::span<const double> weights;
  std::span<const double> centres;
  bool is_centred;  // whether the centres are the columns' means
  double l2;
  std::span<const double> preconditioner;  // about the inverse of the diagonal
};

struct CgSolution {
  std::vector<double> coefficients;
  std::int32_t steps = 0;
  bool converged = false;
};

// It has converged when the preconditioned residual is `tolerance` times the first.
CgSolution conjugate_gradients(Job& job, const SparseSystem& system, std::span<const double> right,
                               double tolerance, std::int32_t max_steps);

// For l2 = 0, with the stopping rules of LSQR (Paige and Saunders, 1982), which takes the same
// steps. `squared_norm` is the target's weighted sum of squares.
CgSolution sparse_least_squares(Job& job, const SparseSystem& system, std::span<const double> right,
                                double squared_norm, double tolerance, std::int32_t max_steps);

}  // namespace hornbeam
