// Matrix products. DenseKernels in dense_types.hpp states what each does.
#pragma once

#include "kernels/dense_types.hpp"
#include "simd/bfloat16.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

// A tile's sums fill three quarters of the registers; the rest hold a row of the right factor.
constexpr int tile_vectors = vector_registers / 8;

// To keep enough independent sums in flight, narrow tiles are taller, and a lone row's are wider.
constexpr int lone_row_vectors = 8;
constexpr int tile_rows(int vectors) { return vectors > tile_vectors ? 1 : vectors == 1 ? 10 : 6; }

// The product restricted to `Rows` rows from `row` and `Vectors` vectors from `column`.
// With `InPairs`, the factors hold pairs of bfloat16 numbers: see bfloat16.hpp.
template <bool InPairs, int Rows, int Vectors, class Real>
[[gnu::noinline]] void multiply_tile(const Product<Real>& product, std::ptrdiff_t row,
                                     std::ptrdiff_t column) {
  constexpr int width = lanes<Real>;
  Vector<Real> sums[Rows][Vectors];
  const auto each = [&](auto act) {
#pragma GCC unroll 16
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) act(i, j);
    }
  };
  if (product.start == nullptr) {
    each([&](int i, int j) { sums[i][j] = Vector<Real>{}; });
  } else {
    const Real* start = product.start + (row * product.start_stride) + column;
    each(
        [&](int i, int j) { sums[i][j] = load(start + (i * product.start_stride) + (j * width)); });
  }

  const std::ptrdiff_t row_stride = product.left.row_stride;
  const std::ptrdiff_t left_step = product.left.column_stride;
  const std::ptrdiff_t right_step = product.right.stride;
  const Real* left = product.left.data + (row * row_stride);
  const Real* right = product.right.data + column;
  for (std::int32_t k = product.right.rows; k > 0; --k, left += left_step, right += right_step) {
    __builtin_prefetch(left + line_size<Real>);  // for a transposed factor, a later tile's numbers
    __builtin_prefetch(right +
                       (24 * right_step));  // a strip is too sparse for the hardware to fetch
    Vector<Real> line[Vectors];
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) line[j] = load(right + (j * width));
    each([&](int i, int j) {
      const Vector<Real> factor = broadcast(left[i * row_stride]);
      if constexpr (InPairs) {
        sums[i][j] = add_pair_products(factor, line[j], sums[i][j]);
      } else {
        sums[i][j] = multiply_add(factor, line[j], sums[i][j]);
      }
    });
  }

  const std::ptrdiff_t out_stride = product.out.stride;
  Real* out = product.out.data + (row * out_stride) + column;
  each([&](int i, int j) { store(out + (i * out_stride) + (j * width), sums[i][j]); });
}

// Whole tiles from `row` on, then ever shorter ones for the rest. No tile leaves just a row or two,
// whose few sums would take as long as a taller tile's.
template <bool InPairs, int Vectors, int Rows = tile_rows(Vectors), class Real>
void multiply_strip(const Product<Real>& product, std::ptrdiff_t row, std::ptrdiff_t column) {
  const std::ptrdiff_t last = product.out.rows - Rows;
  for (; row == last || row + 2 < last; row += Rows) {
    multiply_tile<InPairs, Rows, Vectors>(product, row, column);
  }
  if constexpr (Rows > 1) {
    if (row < product.out.rows)
      multiply_strip<InPairs, Vectors, (Rows > 6 ? 6 : Rows - 1)>(product, row, column);
  }
}

template <bool InPairs = false, int Vectors = tile_vectors, class Real>
void multiply_from(const Product<Real>& product, std::ptrdiff_t column) {
  // A strip is used as long as its last vector has any columns in it.
  for (; column + ((Vectors - 1) * lanes<Real>) < product.out.columns;
       column += Vectors * lanes<Real>) {
    multiply_strip<InPairs, Vectors>(product, 0, column);
  }
  if constexpr (Vectors > 1) multiply_from<InPairs, Vectors - 1>(product, column);
}

template <class Real, bool InPairs = false>
void multiply(const Product<Real>& product) {
  if (product.out.rows == 1) return multiply_from<InPairs, lone_row_vectors>(product, 0);
  // A long right factor goes in parts that stay in the second-level cache from tile to tile.
  // Under a transposed left factor, whose every step is on a new line, they stay in the first.
  const std::int32_t part_rows = product.left.column_stride > line_size<Real> ? 64 : 1024;
  if (product.right.rows < 2 * part_rows || product.out.rows <= tile_rows(tile_vectors))
    return multiply_from<InPairs>(product, 0);
  Product<Real> part = product;
  for (std::int32_t first = 0; first < product.right.rows; first += part_rows) {
    part.left.data = product.left.data + (first * product.left.column_stride);
    part.right.data = product.right.data + (first * product.right.stride);
    part.right.rows = min(part_rows, product.right.rows - first);
    multiply_from<InPairs>(part, 0);
    part.start = product.out.data;
    part.start_stride = product.out.stride;
  }
}

template <class Real>
void dot_rows(const Matrix<const Real>& rows, const Real* vector, Real start, Real* out,
              std::ptrdiff_t out_stride) {
  constexpr int width = lanes<Real>;
  const std::int32_t columns = rows.columns;
  for (std::ptrdiff_t i = 0; i < rows.rows; ++i) {
    const Real* row = rows.data + (i * rows.stride);
    Vector<Real> even{};
    Vector<Real> odd{};
    std::int32_t j = 0;
    for (; j + width < columns; j += 2 * width) {
      even = multiply_add(load(row + j), load(vector + j), even);
      odd = multiply_add(load(row + j + width), load(vector + j + width), odd);
    }
    if (j < columns) even = multiply_add(load(row + j), load(vector + j), even);
    out[i * out_stride] = start + sum(even + odd);
  }
}

// Swaps the off-diagonal blocks of each size. Only the largest cross the halves of a register.
template <int Block, class V>
[[gnu::always_inline]] inline void transpose_square(V* square) {
#pragma GCC unroll 16
  for (int i = 0; i < lanes_of<V>; ++i) {
    if ((i & Block) == 0) trade_runs<Block>(square[i], square[i + Block]);
  }
  if constexpr (Block > 1) transpose_square<Block / 2>(square);
}

template <class Real>
void transpose(const Matrix<const Real>& from, Real* to, std::ptrdiff_t to_stride) {
  constexpr int size = lanes<Real>;
  for (std::ptrdiff_t row = 0; row < from.rows; row += size) {
    for (std::ptrdiff_t column = 0; column < from.columns; column += size) {
      Vector<Real> square[size];
#pragma GCC unroll 16
      for (int i = 0; i < size; ++i)
        square[i] = load(from.data + ((row + i) * from.stride) + column);
      transpose_square<size / 2>(square);
#pragma GCC unroll 16
      for (int i = 0; i < size; ++i) store(to + ((column + i) * to_stride) + row, square[i]);
    }
  }
}

// to += factor * from, for a row that is padded or is one number.
template <class Real>
void add_scaled(Real* to, const Real* from, double factor, std::int32_t columns) {
  if (columns == 1) {
    *to += static_cast<Real>(factor) * *from;
    return;
  }
  const Vector<Real> factors = broadcast(static_cast<Real>(factor));
  for (std::int32_t j = 0; j < columns; j += lanes<Real>) {
    store(to + j, multiply_add(factors, load(from + j), load(to + j)));
  }
}

// One sparse row's product with the columns from `column` on, in strips of at most `Vectors`.
template <int Vectors, class Real>
[[gnu::always_inline]] inline void multiply_sparse_row(const SparseRows& rows, std::int32_t row,
                                                       const Matrix<const Real>& weights,
                                                       const Real* bias, std::int32_t column,
                                                       std::int32_t columns, Real* out) {
  constexpr int width = lanes<Real>;
  for (; column + ((Vectors - 1) * width) < columns; column += Vectors * width) {
    Vector<Real> sums[Vectors];
    for (int j = 0; j < Vectors; ++j) sums[j] = load(bias + column + (j * width));
    for (std::int64_t entry = rows.starts[row]; entry < rows.starts[row + 1]; ++entry) {
      const Real* line = weights.data + (rows.columns[entry] * weights.stride) + column;
      const Vector<Real> value = broadcast(static_cast<Real>(rows.values[entry]));
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) sums[j] += value * load(line + (j * width));
    }
    for (int j = 0; j < Vectors; ++j) store(out + column + (j * width), sums[j]);
  }
  if constexpr (Vectors > 1)
    multiply_sparse_row<Vectors / 2>(rows, row, weights, bias, column, columns, out);
}

template <class Real>
void multiply_sparse(const SparseRows& rows, const Matrix<const Real>& weights, const Real* bias,
                     const Matrix<Real>& out) {
  for (std::ptrdiff_t i = 0; i < out.rows; ++i) {
    const std::int32_t row = rows.picked[i];
    Real* to = out.data + (i * out.stride);
    if (out.columns > 1) {
      multiply_sparse_row<lone_row_vectors>(rows, row, weights, bias, 0, out.columns, to);
      continue;
    }
    Real total = *bias;
    for (std::int64_t entry = rows.starts[row]; entry < rows.starts[row + 1]; ++entry)
      total += static_cast<Real>(rows.values[entry]) *
               weights.data[rows.columns[entry] * weights.stride];
    *to = total;
  }
}

template <class Real>
void scatter_sparse(const SparseRows& rows, std::int32_t first_column,
                    const Matrix<const Real>& deltas, const Matrix<Real>& out) {
  const auto [starts, columns, values, picked] = rows;
  const auto [to, stride, count, width] = out;
  for (std::ptrdiff_t i = 0; i < deltas.rows; ++i) {
    const Real* delta = deltas.data + (i * deltas.stride);
    const std::int64_t end = starts[picked[i] + 1];
    for (std::int64_t entry = starts[picked[i]]; entry < end; ++entry) {
      const auto place = static_cast<std::uint32_t>(columns[entry] - first_column);
      if (place >= static_cast<std::uint32_t>(count)) continue;
      add_scaled(to + (place * stride), delta, values[entry], width);
    }
  }
}

}  // namespace
}  // namespace hornbeam
