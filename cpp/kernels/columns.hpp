// Reading and summarising rows of numbers. See dense_types.hpp.
#pragma once

#include "kernels/dense_types.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

// How far ahead, in bytes of runs, to prefetch: shuffled rows defeat the hardware's own.
constexpr std::ptrdiff_t prefetch_bytes = 2048;

// Calls use(i, first byte) for each run.
template <class T, class Use>
void for_each_run(const Runs runs, Use use) {
  const auto run = [&](std::ptrdiff_t i) {
    return static_cast<const char*>(runs.data) + (runs.picked[i] * runs.stride);
  };
  const auto bytes =
      min<std::ptrdiff_t>(runs.length * std::ptrdiff_t{sizeof(T)}, 2 * prefetch_bytes);
  // So do short slices of long rows.
  const bool is_scattered = runs.picked[runs.count - 1] - runs.picked[0] != runs.count - 1 ||
                            (bytes <= prefetch_bytes && runs.stride > 2 * prefetch_bytes);
  const std::ptrdiff_t ahead =
      is_scattered ? 1 + (prefetch_bytes / max<std::ptrdiff_t>(bytes, 128)) : 0;
  for (std::ptrdiff_t i = -ahead; i < runs.count; ++i) {
    if (is_scattered && i + ahead < runs.count) {
      for (std::ptrdiff_t at = 0; at < bytes; at += 64) __builtin_prefetch(run(i + ahead) + at);
      __builtin_prefetch(run(i + ahead) + bytes - 1);
    }
    if (i >= 0) use(i, run(i));
  }
}

template <class T, int Lanes>
Vector<double, Lanes> load_wide(const char* run, std::ptrdiff_t at) {
  Vector<T, Lanes> raw;
  __builtin_memcpy(&raw, run + (at * sizeof(T)), sizeof(raw));
  return convert<double>(raw);
}

// Uses the widest vector that fits in a run, and lets the last overlap the one before.
template <class T, class Real, int Lanes = lanes<double>>
[[gnu::flatten]] bool standardise(const Runs& runs, const RunScaling& scaling, Real* out,
                                  std::ptrdiff_t out_stride) {
  if constexpr (Lanes > 1) {
    if (runs.length < Lanes) return standardise<T, Real, Lanes / 2>(runs, scaling, out, out_stride);
  }
  using Result = Vector<Real, Lanes>;
  decltype(Result{} < 0) spoilt{};
  const auto pass = [&, last = std::ptrdiff_t{runs.length} - Lanes](auto scale) {
    for_each_run<T>(runs, [&](std::ptrdiff_t i, const char* run) {
      const auto take = [&](std::ptrdiff_t at) {
        const Result result = convert<Real>(scale(load_wide<T, Lanes>(run, at), at));
        store(out + (i * out_stride) + at, result);
        // All bits are clear for a finite number, and some are set for NaN or an infinity.
        // NOLINTNEXTLINE(misc-redundant-expression)
        spoilt |= reinterpret_cast<decltype(spoilt)>(result - result);
      };
      for (std::ptrdiff_t at = 0; at < last; at += Lanes) take(at);
      take(last);
    });
  };
  using Wide = Vector<double, Lanes>;
  if (scaling.centres == nullptr) {
    pass([](Wide value, std::ptrdiff_t) { return value; });
  } else if (scaling.is_shared) {
    pass([centre = *scaling.centres, factor = *scaling.factors](Wide value, std::ptrdiff_t) {
      return (value - centre) * factor;
    });
  } else {
    pass([by_column = scaling](Wide value, std::ptrdiff_t at) {
      return (value - load<double, Lanes>(by_column.centres + at)) *
             load<double, Lanes>(by_column.factors + at);
    });
  }
  return reduce(spoilt, [](auto a, auto b) { return a | b; }) == 0;
}

template <class T, class Weight, int Lanes = lanes<double>>
[[gnu::flatten]] void dot_runs(const Runs& runs, const Weight* weights, double start, double* out) {
  if constexpr (Lanes > 1) {
    if (runs.length < Lanes) return dot_runs<T, Weight, Lanes / 2>(runs, weights, start, out);
  }
  using Wide = Vector<double, Lanes>;
  // The last vector overlaps the one before, and those lanes get weight 0.
  const std::ptrdiff_t last = runs.length - Lanes;
  Wide last_weights = convert<double>(load<Weight, Lanes>(weights + last));
  for (int lane = 0; (last + lane) % Lanes != 0; ++lane) last_weights[lane] = 0;
  for_each_run<T>(runs, [=](std::ptrdiff_t i, const char* run) {
    const auto term = [=](std::ptrdiff_t at) {
      return load_wide<T, Lanes>(run, at) * convert<double>(load<Weight, Lanes>(weights + at));
    };
    Wide total = load_wide<T, Lanes>(run, last) * last_weights;
    std::ptrdiff_t at = 0;
    for (; at + Lanes < last; at += 2 * Lanes) total += term(at) + term(at + Lanes);
    if (at < last) total += term(at);
    out[i] = start + sum(total);
  });
}

template <class Real>
void best_columns(const Matrix<const Real>& matrix, std::int64_t* places) {
  const auto [data, stride, rows, columns] = matrix;
  const std::int32_t last = columns - lanes<Real>;
  for (std::ptrdiff_t i = 0; columns == 2 && i < rows; ++i)
    places[i] = data[(i * stride) + 1] > data[i * stride] ? 1 : 0;
  for (std::ptrdiff_t i = 0; columns != 2 && i < rows; ++i) {
    const Real* row = data + (i * stride);
    if (last < 0) {
      Real top = row[0];
      std::int64_t best = 0;
      for (std::int32_t j = 1; j < columns; ++j) {
        best += (j - best) & -std::int64_t{row[j] > top};
        top = max(top, row[j]);
      }
      places[i] = best;
      continue;
    }
    Vector<Real> tops = load(row + last);
    for (std::int32_t j = 0; j < last; j += lanes<Real>) tops = max(tops, load(row + j));
    const Real top = highest(tops);
    Vector<Real> firsts = broadcast(static_cast<Real>(columns - 1));
    for (std::int32_t j = last; j > -lanes<Real>; j -= lanes<Real>) {
      const std::int32_t at = max(j, 0);
      firsts = load(row + at) == top ? lane_numbers<Real>() + static_cast<Real>(at) : firsts;
    }
    places[i] = static_cast<std::int64_t>(lowest(firsts));
  }
}

inline void add_column_sums(const Matrix<const double>& values, const double* weights,
                            const double* centres, const ColumnSums& totals) {
  for (std::int32_t j = 0; j < values.columns; j += lanes<double>) {
    const Doubles centre = load(centres + j);
    Doubles sums{};
    Doubles squares{};
    Doubles largest = load(totals.largest + j);
    Doubles not_binary = load(totals.not_binary + j);
    for (std::ptrdiff_t i = 0; i < values.rows; ++i) {
      const Doubles value = load(values.data + (i * values.stride) + j);
      const Doubles raw = value + centre;
      const Doubles off = raw * (raw - 1);
      sums += value * weights[i];
      squares += value * weights[i] * value;
      largest = max(largest, max(value, -value));
      not_binary = max(not_binary, max(off, -off));
    }
    store(totals.sums + j, load(totals.sums + j) + sums);
    store(totals.squares + j, load(totals.squares + j) + squares);
    store(totals.largest + j, largest);
    store(totals.not_binary + j, not_binary);
  }
}

}  // namespace
}  // namespace hornbeam
