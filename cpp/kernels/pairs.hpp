// Passes over tiles. PairKernels in pair_types.hpp states what each does.
#pragma once

#include "kernels/functions.hpp"
#include "kernels/pair_types.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

// Replaces each vector of the tile by change(vector, row, column).
template <class Real, class Change>
void change_tile(const Matrix<Real> tile, Change change) {
  for (std::ptrdiff_t i = 0; i < tile.rows; ++i) {
    Real* row = tile.data + (i * tile.stride);
#pragma GCC unroll 2
    for (std::int32_t j = 0; j < tile.columns; j += lanes<Real>)
      store(row + j, change(load(row + j), i, j));
  }
}

template <class Real>
[[gnu::flatten]] void apply_kernel(const KernelFunction& function, const Real* row_norms,
                                   const Real* column_norms, const Matrix<Real>& tile) {
  using V = Vector<Real>;
  const auto gamma = static_cast<Real>(function.gamma);
  const auto coef0 = static_cast<Real>(function.coef0);
  if (function.kind == KernelKind::rbf) {
    change_tile(tile, [=](V dot, std::ptrdiff_t i, std::int32_t j) {
      const V distance =
          multiply_add(dot, broadcast(Real{-2}), load(column_norms + j) + row_norms[i]);
      return exponential(min(distance * -gamma, V{}));
    });
  } else if (function.kind == KernelKind::poly) {
    change_tile(tile, [=, degree = function.degree](V dot, std::ptrdiff_t, std::int32_t) {
      V base = (dot * gamma) + coef0;
      V power = broadcast(Real{1});
      for (std::int32_t rest = degree; rest > 0; rest /= 2, base *= base) {
        if (rest % 2 != 0) power *= base;
      }
      return power;
    });
  } else if (function.kind == KernelKind::sigmoid) {
    change_tile(tile, [=](V dot, std::ptrdiff_t, std::int32_t) {
      return (2 * logistic(2 * ((dot * gamma) + coef0))) - 1;
    });
  }
}

template <class Real, class Add>
void add_differences(const Matrix<const Real> rows, const Matrix<const Real> panel,
                     const Matrix<Real> tile, Add add) {
  constexpr int vectors = 4;
  static_assert(panel_size<Real> % (vectors * lanes<Real>) == 0);
  for (std::ptrdiff_t i = 0; i < tile.rows; ++i) {
    for (std::int32_t first = 0; first < tile.columns; first += vectors * lanes<Real>) {
      Vector<Real> totals[vectors] = {};
      for (std::ptrdiff_t k = 0; k < panel.rows; ++k) {
        const Real* line = panel.data + (k * panel.stride) + first;
        for (int j = 0; j < vectors; ++j) {
          const Vector<Real> difference =
              load(line + (j * lanes<Real>)) - rows.data[(i * rows.stride) + k];
          totals[j] = add(totals[j], max(difference, -difference));
        }
      }
      for (int j = 0; j < vectors; ++j)
        store(tile.data + (i * tile.stride) + first + (j * lanes<Real>), totals[j]);
    }
  }
}

template <class Real>
[[gnu::flatten]] void add_powers(const Matrix<const Real>& rows, const Matrix<const Real>& panel,
                                 double power, const Matrix<Real>& tile) {
  using V = Vector<Real>;
  if (power == 1)
    return add_differences(rows, panel, tile, [](V total, V size) { return total + size; });
  if (power == __builtin_inf())
    return add_differences(rows, panel, tile, [](V total, V size) { return max(total, size); });
  add_differences(rows, panel, tile, [exponent = static_cast<Real>(power)](V total, V size) {
    return total + (size > 0 ? exponential(logarithm(size) * exponent) : V{});
  });
}

template <class Real>
double squared_distance(const Real* a, const Real* b, std::int32_t size) {
  constexpr int vectors = 4;
  Doubles totals[vectors] = {};
  std::int32_t j = 0;
  const auto add = [&](Doubles& total) {
    const Doubles difference = load_as<double>(a + j) - load_as<double>(b + j);
    total = multiply_add(difference, difference, total);
    j += lanes<double>;
  };
  while (j + (vectors * lanes<double>) <= size) {
#pragma GCC unroll 4
    for (Doubles& total : totals) add(total);
  }
  while (j + lanes<double> <= size) add(totals[0]);
  double rest = 0;
  for (; j < size; ++j) {
    const double difference = static_cast<double>(a[j]) - static_cast<double>(b[j]);
    rest += difference * difference;
  }
  return sum((totals[0] + totals[1]) + (totals[2] + totals[3])) + rest;
}

template <class Real>
std::int32_t sift(const Matrix<const Real>& matrix, const Sieve<Real>& given,
                  std::int32_t* places) {
  // A row's mask has a bit for each 32-bit word of a panel's width: the sign of the room left.
  constexpr int words = sizeof(Real) / sizeof(std::int32_t);
  constexpr int vectors = panel_size<Real> / lanes<Real>;
  const Matrix<const Real> tile = matrix;
  const Sieve<Real> sieve = given;
  const std::uint64_t in_use =
      (words == 1 ? ~0ULL : 0xAAAAAAAAAAAAAAAA) >> (64 - (tile.columns * words));
  Vector<Real> limits[vectors];
  for (int j = 0; j < vectors; ++j) limits[j] = load(sieve.limits + (j * lanes<Real>));
  std::uint64_t masks[max_sifted_rows + 1];
  std::int32_t starts[max_sifted_rows + 1];
  std::int32_t waiting = 0;
  for (std::int32_t i = 0; i < tile.rows; ++i) {
    const Real* row = tile.data + (i * tile.stride);
    std::uint64_t failed = 0;
#pragma GCC unroll 16
    for (int j = 0; j < vectors; ++j) {
      const auto value = multiply_add(load(row + (j * lanes<Real>)), broadcast(sieve.factors[i]),
                                      broadcast(sieve.bases[i]));
      failed |= std::uint64_t{bits_less(reinterpret_cast<Ints>(limits[j] - value), Ints{})}
                << (j * lanes<std::int32_t>);
    }
    masks[waiting] = ~failed & in_use;
    starts[waiting] = static_cast<std::int32_t>(i * tile.stride);
    waiting += masks[waiting] != 0 ? 1 : 0;
  }
  // One place from each row in turn, so that no branch depends on how many a row has.
  std::int32_t count = 0;
  while (waiting > 0) {
    std::int32_t kept = 0;
    for (std::int32_t i = 0; i < waiting; ++i) {
      const std::uint64_t mask = masks[i];
      places[count++] = starts[i] + (__builtin_ctzll(mask) / words);
      starts[kept] = starts[i];
      masks[kept] = mask & (mask - 1);
      kept += masks[kept] != 0 ? 1 : 0;
    }
    waiting = kept;
  }
  return count;
}

}  // namespace
}  // namespace hornbeam
