// What SVMs and nearest neighbours hand to their kernels. Plain aggregates: see kernels/target.cpp.
//
// Both work on *tiles*: matrices with an entry for each pair of a row from a block and a row from
// a panel. See dense/panel.hpp.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/dense_types.hpp"

namespace hornbeam {

enum class KernelKind : std::uint8_t { linear, rbf, poly, sigmoid, precomputed };

struct KernelFunction {
  KernelKind kind;
  double gamma;
  double coef0;
  std::int32_t degree;
};

// The SVM's dual over a working set. A row's coefficient is its multiplier times its sign, and its
// gradient is the objective's derivative by that. Arrays of Real are padded to whole lines.
template <class Real>
struct Subproblem {
  Matrix<const Real> kernel;
  const Real* diagonal;
  Real* gradients;
  // The cost of a unit's rise or fall beside the gradient's: epsilon away from 0, minus that
  // towards 0, and infinity at a bound.
  Real* rise_barriers;
  Real* fall_barriers;
  double* coefficients;
  const double* lowest;
  const double* highest;
  Real epsilon;
  double tolerance;
  std::int64_t max_steps;
};

constexpr std::int32_t max_sifted_rows = 96;

// An entry of a tile passes if its row's base + factor * entry is at most its column's limit.
template <class Real>
struct Sieve {
  const Real* bases;
  const Real* factors;
  const Real* limits;
};

// The shape of a k-d tree: see neighbors/kd_tree.hpp.
constexpr std::size_t leaf_rows = 32;
constexpr std::size_t node_children = 16;

// A query in a k-d tree. Its power is 1, 2 or infinity.
template <class Real>
struct Probe {
  const Real* values;
  std::int32_t columns;
  Real power;
  Real limit;
};

template <class Real>
struct PairKernels {
  // Turns a tile of dot products into kernel values, given its rows' and columns' squared norms.
  void (*apply_kernel)(const KernelFunction& function, const Real* row_norms,
                       const Real* column_norms, const Matrix<Real>& tile);

  // Sequential minimal optimisation. Returns the steps taken.
  std::int64_t (*optimise_pairs)(const Subproblem<Real>& problem);

  // Fills a tile with sums of |difference|^power, or for an infinite power with the largest.
  void (*add_powers)(const Matrix<const Real>& rows, const Matrix<const Real>& panel, double power,
                     const Matrix<Real>& tile);

  // Lists the places in the tile of the entries that pass, and returns their number. It reads a
  // whole panel_size of each row, and of the limits.
  std::int32_t (*sift)(const Matrix<const Real>& tile, const Sieve<Real>& sieve,
                       std::int32_t* places);

  // Of rows that need no padding. The sum does not depend on Real.
  double (*squared_distance)(const Real* a, const Real* b, std::int32_t size);

  // Gives the key of each of a node's boxes, and the children in rising order of their keys. That
  // order ignores differences under one part in 2^16.
  void (*measure_boxes)(const Real* boxes, const Probe<Real>& probe, Real* keys,
                        std::uint8_t* order);

  // Gives the key of each of a leaf's rows. The result has a bit for each 32 bits of the keys, and
  // a key's last one is set if it may be within the limit.
  std::uint64_t (*measure_leaf)(const Real* rows, const Probe<Real>& probe, Real* keys);
};

}  // namespace hornbeam
