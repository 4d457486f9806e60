// The models in a Hoeffding leaf and a Mondrian node's box, for one row, with a column in each
// lane.
#pragma once

#include "core/rounding.hpp"
#include "kernels/functions.hpp"
#include "kernels/stream_types.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

// A group is this many vectors.
constexpr int group_parts = group_columns / lanes<double>;

constexpr double max_standard_score = 5;
constexpr double min_range = 1e-100;
// A class's squares in a column start at this fraction of the squared range, so none is 0.
constexpr double prior_squares = 1e-3;

// Calls body(group, part, offset in the group, values).
template <class Body>
[[gnu::always_inline]] inline void for_each_part(const WatchedRow& row, const Body& body) {
  for (std::int32_t group = 0; group * group_columns < row.size; ++group) {
#pragma GCC unroll 4
    for (int part = 0; part < group_parts; ++part) {
      const int offset = part * lanes<double>;
      const std::int32_t first = (group * group_columns) + offset;
      Doubles values = broadcast(__builtin_nan(""));
      if (row.columns == nullptr) {
        values = load(row.values + first) + load(row.blanks + first);
      } else {
        for (std::int32_t i = first; i < min(first + lanes<double>, row.size); ++i) {
          const double value = row.values[row.columns[i]] + row.blanks[row.columns[i]];
          values = lane_numbers<double>() == static_cast<double>(i - first) ? value : values;
        }
      }
      body(group, part, offset, values);
    }
  }
}

// In the same order at any vector width.
template <class V, class Combine>
auto reduce_group(V* parts, Combine combine) {
  for (int half = group_parts / 2; half > 0; half /= 2) {
    for (int part = 0; part < half; ++part) parts[part] = combine(parts[part], parts[part + half]);
  }
  return reduce(parts[0], combine);
}

template <class V>
auto sum_group(V* parts) {
  return reduce_group(parts, [](V a, V b) { return a + b; });
}

inline Doubles magnitude(Doubles x) { return max(x, -x); }

inline Doubles unless_missing(Doubles witness, Doubles value, Doubles otherwise) {
  return witness >= -__builtin_inf() ? value : otherwise;
}

// A column that has had one value keeps it while the others differ only by rounding, so that the
// noise is never standardised. `sole` is that value, or NaN.
[[gnu::always_inline]] inline Doubles without_noise(Doubles x, Doubles sole) {
  const Doubles deviations = max(magnitude(x - sole), Doubles{});
  if (sum(deviations) == 0) [[likely]]
    return x;
  for (int lane = 0; lane < lanes<double>; ++lane) {
    if (deviations[lane] > 0 && equal_but_for_rounding(x[lane], sole[lane])) x[lane] = sole[lane];
  }
  return x;
}

inline void add_values(Doubles x, double weight, MomentGroup& moments, int offset,
                       double mean_rate = 0) {
  const Doubles mean = load(moments.means + offset);
  const Doubles before = load(moments.weights + offset);
  const Doubles deviation = unless_missing(x, x - mean, Doubles{});
  const Doubles move = deviation * max(weight / (before + weight), broadcast(mean_rate));
  store(moments.weights + offset, unless_missing(x, before + weight, before));
  store(moments.means + offset, mean + move);
  store(moments.squares + offset,
        load(moments.squares + offset) + (weight * deviation * (deviation - move)));
}

inline void add_moments(const WatchedRow& row, double weight, MomentGroup* moments,
                        RangeGroup* ranges) {
  for_each_part(row, [&](std::int32_t group, int, int offset, Doubles x) {
    RangeGroup& range = ranges[group];
    const Doubles low = load(range.lows + offset);
    const Doubles high = load(range.highs + offset);
    x = without_noise(x, low == high ? low : broadcast(__builtin_nan("")));
    add_values(x, weight, moments[group], offset);
    const Doubles stray = low < high ? min(magnitude(x - low), magnitude(x - high)) : Doubles{};
    store(range.strays + offset, max(stray, load(range.strays + offset)));
    store(range.lows + offset, min(x, low));
    store(range.highs + offset, max(x, high));
  });
}

// One class's likelihood, as sqrt(mantissa * 2^exponent) * exp(-distance / 2). That form needs no
// logarithm in each column, and cannot overflow.
struct Likelihood {
  using Bits = Format<Doubles>::Bits;

  Doubles mantissas[group_parts];
  Bits exponents[group_parts]{};  // which wrap if they are negative
  Doubles distances[group_parts]{};

  Likelihood() {
    for (Doubles& mantissa : mantissas) mantissa = broadcast(1.0);
  }

  void multiply(int part, Doubles factor) {
    using F = Format<Doubles>;
    const auto bits = reinterpret_cast<Bits>(mantissas[part] * factor);
    const Bits exponent = (bits >> F::fraction_bits) - F::bias;
    mantissas[part] = reinterpret_cast<Doubles>(bits - (exponent << F::fraction_bits));
    exponents[part] += exponent;
  }

  double mantissa() {
    return reduce_group(mantissas, [](Doubles a, Doubles b) { return a * b; });
  }

  double rest() {
    const auto exponent = static_cast<std::int64_t>(sum_group(exponents));
    return (static_cast<double>(exponent) * 0.6931471805599453) - sum_group(distances);
  }
};

// A column with one value says nothing. Two values are no Gaussian, and are counted instead: a
// class's mean gives its fraction of each.
inline void log_posteriors(const WatchedRow& row, const BayesTables& model, double* out) {
  const std::ptrdiff_t groups = (row.size + group_columns - 1) / group_columns;
  const Doubles one = broadcast(1.0);
  double total = 0;
  for (std::int32_t k = 0; k < model.classes; ++k) total += model.weights[k];
  // Two classes at a time share the work on each column.
  for (std::int32_t k = 0; k < model.classes; k += 2) {
    const std::int32_t pair[] = {k, min(k + 1, model.classes - 1)};
    Likelihood likelihoods[2];
    for_each_part(row, [&](std::int32_t group, int part, int offset, Doubles x) {
      const RangeGroup& ranges = model.ranges[group];
      const Doubles low = load(ranges.lows + offset);
      const Doubles high = load(ranges.highs + offset);
      const Doubles range = max(high - low, broadcast(min_range));
      const Doubles scale = range * range;
      const auto is_gaussian = load(ranges.strays + offset) > 0;
      const Doubles missing = broadcast(__builtin_nan(""));
      const Doubles other = low < high ? (x == low ? high : x == high ? low : missing) : missing;
      const Doubles within = x < low ? low : x > high ? high : x;
      const Doubles value = is_gaussian ? (model.extrapolates ? x : within) : other;
#pragma GCC unroll 2
      for (int c = 0; c < 2; ++c) {
        const MomentGroup& moments = model.moments[(pair[c] * groups) + group];
        const Doubles weight = load(moments.weights + offset);
        const Doubles deviation = value - load(moments.means + offset);
        // A precision, or else a smoothed fraction.
        const Doubles ratio =
            (is_gaussian ? weight : (weight * magnitude(deviation)) + range) /
            (is_gaussian ? load(moments.squares + offset) + (prior_squares * scale)
                         : (weight + 2) * range);
        const Doubles factor =
            unless_missing(deviation, ratio * (is_gaussian ? scale : ratio), one);
        likelihoods[c].multiply(part, factor > 1e-300 ? factor : one);
        likelihoods[c].distances[part] +=
            is_gaussian ? max(deviation * deviation * ratio, Doubles{}) : Doubles{};
      }
    });
    Doubles factors = one;
#pragma GCC unroll 2
    for (int c = 0; c < 2; ++c) {
      const double fraction = max(model.weights[pair[c]] / total, 1e-150);
      factors[c] = likelihoods[c].mantissa() * fraction * fraction;
    }
    const Doubles logarithms = logarithm(factors);
#pragma GCC unroll 2
    for (int c = 0; c < 2; ++c) {
      const double posterior = max((logarithms[c] + likelihoods[c].rest()) / 2, -1e300);
      out[pair[c]] = model.weights[pair[c]] > 0 ? posterior : -__builtin_inf();
    }
  }
}

inline Doubles standard_scores(Doubles x, const MomentGroup& moments, int offset) {
  const Doubles squares = load(moments.squares + offset);
  const Doubles scores =
      (x - load(moments.means + offset)) / square_root(squares / load(moments.weights + offset));
  const Doubles limit = broadcast(max_standard_score);
  return squares > 0 ? unless_missing(scores, min(max(scores, -limit), limit), Doubles{})
                     : Doubles{};
}

inline void step_linear(const WatchedRow& row, double weight, double step, double mean_rate,
                        LinearGroup* groups) {
  for_each_part(row, [&](std::int32_t group, int, int offset, Doubles x) {
    auto& [moments, coefficients] = groups[group];
    store(coefficients + offset,
          load(coefficients + offset) + (step * standard_scores(x, moments, offset)));
    const Doubles varied = broadcast(__builtin_nan(""));
    const Doubles first =
        load(moments.weights + offset) > 0 ? load(moments.means + offset) : varied;
    x = without_noise(x, load(moments.squares + offset) > 0 ? varied : first);
    add_values(x, weight, moments, offset, mean_rate);
  });
}

inline LinearSums sum_linear(const WatchedRow& row, const LinearGroup* groups) {
  Doubles products[group_parts]{};
  Doubles squares[group_parts]{};
  for_each_part(row, [&](std::int32_t group, int part, int offset, Doubles x) {
    const Doubles scores = standard_scores(x, groups[group].moments, offset);
    products[part] += scores * load(groups[group].coefficients + offset);
    squares[part] += scores * scores;
  });
  return {sum_group(products), sum_group(squares)};
}

inline double sum_excess(const double* values, const double* lows, const double* highs,
                         const double* factors, std::int32_t groups) {
  Doubles totals[group_parts]{};
  for (std::int32_t group = 0; group < groups; ++group) {
#pragma GCC unroll 4
    for (int part = 0; part < group_parts; ++part) {
      const std::int32_t j = (group * group_columns) + (part * lanes<double>);
      const Doubles x = load(values + j);
      totals[part] +=
          max(max(load(lows + j) - x, x - load(highs + j)), Doubles{}) * load(factors + j);
    }
  }
  return sum_group(totals);
}

}  // namespace
}  // namespace hornbeam
