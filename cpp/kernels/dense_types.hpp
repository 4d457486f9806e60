// What networks and linear models hand to their kernels. Plain aggregates: see kernels/target.cpp.
//
// Rows of a matrix are padded to whole cache lines, and kernels read and write whole vectors. Each
// output is one chain of operations in a fixed order, so how a matrix is cut up among threads
// never changes a result.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hornbeam {

template <class Real>
constexpr std::int32_t line_size = 64 / sizeof(Real);

// The columns that the widest register tile covers.
template <class Real>
constexpr std::int32_t panel_size = 4 * line_size<Real>;

template <class T>
struct Matrix {
  T* data;
  std::ptrdiff_t stride;
  std::int32_t rows;
  std::int32_t columns;
};

// The left factor of a product is read one number at a time, so it may have any layout.
template <class Real>
struct Factor {
  const Real* data;
  std::ptrdiff_t row_stride;
  std::ptrdiff_t column_stride;
};

// out = start + left * right. `start` is null for zero, a bias with stride 0, or `out` itself.
template <class Real>
struct Product {
  Factor<Real> left;
  Matrix<const Real> right;
  const Real* start;
  std::ptrdiff_t start_stride;
  Matrix<Real> out;
};

// Compressed sparse rows, of which `picked` are used, in that order.
struct SparseRows {
  const std::int64_t* starts;
  const std::int32_t* columns;
  const double* values;
  const std::int32_t* picked;
};

enum class Activation : std::uint8_t { identity, relu, logistic, tanh, selu, mish };

// The derivative of any other follows from its value.
constexpr bool derives_from_input(Activation activation) { return activation == Activation::mish; }

// An output function with the loss that it is trained under.
enum class Output : std::uint8_t { linear, logistic, logistic_squared, softmax, poisson };

// Whether a unit is dropped is a hash of the seed and its place, so no mask is stored.
struct Dropout {
  double rate;
  std::uint32_t seed;
  std::uint32_t first_row;
};

enum class Optimiser : std::uint8_t { adam, momentum, nesterov, plain };

struct Update {
  Optimiser optimiser;
  double rate;
  double decay;         // of the velocity, or of Adam's mean
  double square_decay;  // of Adam's mean square
  double epsilon;
  double l2;  // the penalty is l2 / 2 * w^2 + l1 * |w|
  double l1;
  double shrinkage = 0;  // the fraction of each value that a step removes, besides its gradient
};

template <class Real>
struct Parameters {
  Real* values;
  Real* means;
  Real* squares;
  std::ptrdiff_t size;  // a whole number of cache lines
};

// Runs of adjacent values in the user's array: rows, or parts of a column. Kernels read nothing
// outside them. Run i starts `picked[i]` strides from `data`.
struct Runs {
  const void* data;
  std::ptrdiff_t stride;  // in bytes
  const std::int32_t* picked;
  std::int32_t count;
  std::int32_t length;
};

// Values become (value - centre) * factor, worked in doubles. The pointers are null for no change.
struct RunScaling {
  const double* centres;
  const double* factors;
  bool is_shared;  // whether all values take the first of each
};

// Returns whether all of `out` is finite.
template <class Real>
using Standardise = bool (*)(const Runs& runs, const RunScaling& scaling, Real* out,
                             std::ptrdiff_t out_stride);

// out[i] = start + the dot product of run i and `weights`, which need no padding.
template <class Weight>
using DotRuns = void (*)(const Runs& runs, const Weight* weights, double start, double* out);

// None reads outside its values.
struct ScanKernels {
  bool (*are_finite_floats)(const void* values, std::size_t size);  // which need not be aligned
  bool (*are_finite_doubles)(const void* values, std::size_t size);
  // Whether each is from 0 to count - 1. The count must be positive.
  bool (*are_indices)(const std::int32_t* values, std::size_t size, std::int32_t count);
};

template <class Real>
struct DenseKernels {
  void (*multiply)(const Product<Real>& product);

  // out[i * out_stride] = start + the dot product of row i and `vector`.
  void (*dot_rows)(const Matrix<const Real>& rows, const Real* vector, Real start, Real* out,
                   std::ptrdiff_t out_stride);

  // `to` has from.columns rows. Both are padded with zeros to whole lines in each direction.
  void (*transpose)(const Matrix<const Real>& from, Real* to, std::ptrdiff_t to_stride);

  // to += factor * from.
  void (*add_scaled)(Real* to, const Real* from, double factor, std::int32_t columns);

  // out = bias + rows * weights.
  void (*multiply_sparse)(const SparseRows& rows, const Matrix<const Real>& weights,
                          const Real* bias, const Matrix<Real>& out);

  // out += rows' * deltas, for the out.rows columns of `rows` from `first_column` on.
  void (*scatter_sparse)(const SparseRows& rows, std::int32_t first_column,
                         const Matrix<const Real>& deltas, const Matrix<Real>& out);

  void (*activate)(Activation activation, const Dropout& dropout, const Matrix<Real>& values);

  // Multiplies `deltas` by the derivative at which `activate` gave `values`, which share their
  // stride. If it `derives_from_input`, they are what `activate` was given instead.
  void (*derive)(Activation activation, const Dropout& dropout, const Real* values,
                 const Matrix<Real>& deltas);

  // Scores become predictions. A matrix of one column has stride 1, here and below.
  void (*finish)(Output output, const Matrix<Real>& scores);

  // The place of each row's highest number, or of the first such. The rows need no padding.
  void (*best_columns)(const Matrix<const Real>& rows, std::int64_t* places);

  // Scores become the weighted loss's derivatives, and `losses` gets each row's weighted loss.
  void (*differentiate)(Output output, const Matrix<Real>& scores, const Real* targets,
                        const Real* weights, Real* losses);

  // Takes one step, and returns the penalty on the values as they were before it.
  double (*update)(const Update& update, const Real* gradient, const Parameters<Real>& parameters);

  Standardise<Real> standardise_floats;
  Standardise<Real> standardise_doubles;
  Standardise<Real> standardise_bytes;
};

// Which factors of a product are already in pairs along its inner dimension: see bfloat16.hpp.
enum class Paired : std::uint8_t { neither, left, both };

// Call these only if `has_bfloat16()`.
struct Bfloat16Kernels {
  // Each even row, or column, is paired with the next, which is 0 past the end.
  void (*pair_rows)(const Matrix<const float>& from, float* to, std::ptrdiff_t to_stride);
  void (*pair_columns)(const Matrix<const float>& from, float* to, std::ptrdiff_t to_stride);

  // As DenseKernels::multiply, with both factors rounded to bfloat16. `out` is at most a panel
  // wide, and one of the left factor's strides is 1.
  void (*multiply)(const Product<float>& product, Paired paired);
};

// Running sums for each column, padded to whole lines.
struct ColumnSums {
  double* sums;
  double* squares;
  double* largest;     // in size
  double* not_binary;  // stays 0 while every value plus its centre is 0 or 1
};

using AddColumnSums = void (*)(const Matrix<const double>& values, const double* weights,
                               const double* centres, const ColumnSums& sums);

}  // namespace hornbeam
