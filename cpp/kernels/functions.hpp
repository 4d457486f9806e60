// Elementary functions of vectors of floats or doubles, good to a few units in the last place.
#pragma once

#include <type_traits>

#include "simd/vector.hpp"

namespace hornbeam {
namespace {

template <class V>
struct Format {
  using Real = std::remove_cvref_t<decltype(V{}[0])>;
  static constexpr bool single = sizeof(Real) == 4;
  using Word = std::conditional_t<single, std::uint32_t, std::uint64_t>;
  using Bits = Vector<Word, lanes_of<V>>;
  static constexpr int fraction_bits = single ? 23 : 52;
  static constexpr Word bias = single ? 127 : 1023;
  static constexpr Word one = bias << fraction_bits;
  // Numbers from here to twice this are whole, and their low bits count upwards.
  static constexpr Real whole = static_cast<Real>(Word{1} << fraction_bits);
};

// Uses no fused operation, so it gives the same bits on every machine. Finite at 0.
template <class V>
V logarithm(V x) {
  using F = Format<V>;
  using Real = typename F::Real;
  using Bits = typename F::Bits;
  constexpr auto root_half = __builtin_bit_cast(typename F::Word, Real(0.7071067811865476));
  // x = mantissa * 2^exponent, with the mantissa between sqrt(1/2) and sqrt(2).
  const auto bits = reinterpret_cast<Bits>(x);
  const Bits biased = (bits + (F::one - root_half)) >> F::fraction_bits;
  const auto mantissa = reinterpret_cast<V>(bits - (biased << F::fraction_bits) + F::one);
  const V exponent = reinterpret_cast<V>(biased | __builtin_bit_cast(typename F::Word, F::whole)) -
                     (F::whole + F::bias);
  // ln(m) = 2 atanh(s), whose series gains five bits with each term.
  constexpr int last = F::single ? 9 : 19;
  const V s = (mantissa - 1) / (mantissa + 1);
  const V square = s * s;
  V series = broadcast(Real{2} / last);
#pragma GCC unroll 9
  for (int term = last - 2; term > 0; term -= 2) series = (series * square) + (Real{2} / term);
  return (exponent * Real(0.6931471805599453)) + (s * series);
}

// Saturates where the result would leave the normal numbers. NaN stays NaN. Unless `Fused`, it
// gives the same bits on every machine.
template <class V, bool Fused = true>
V exponential(V x) {
  const auto step = [](V a, V b, V c) { return Fused ? multiply_add(a, b, c) : (a * b) + c; };
  using F = Format<V>;
  using Real = typename F::Real;
  using Bits = typename F::Bits;
  constexpr Real limit = F::single ? 86 : 707;
  x = max(broadcast(-limit), min(broadcast(limit), x));
  // x = n ln(2) + r, with ln(2) in two parts so that the first product is exact.
  constexpr Real rounder = Real(1.5) * F::whole;
  const V rounded = step(x, broadcast(Real(1.4426950408889634)), broadcast(rounder));
  const V n = rounded - rounder;
  V r = step(n, broadcast(Real(-0.693145751953125)), x);
  r = step(n, broadcast(Real(-1.4286068203094173e-06)), r);
  const auto power =
      reinterpret_cast<V>((reinterpret_cast<Bits>(rounded) << F::fraction_bits) + F::one);
  if constexpr (!Fused) {
    // Estrin's scheme, as one chain of unfused steps would take twice as long.
    const V square = r * r;
    const auto four_terms = [&](Real first, int degree) {
      const Real second = first / (degree + 1);
      const Real third = second / (degree + 2);
      return ((r * second) + first) + (((r * (third / (degree + 3))) + third) * square);
    };
    const V fourth = square * square;
    const V high = four_terms(Real{1} / 40320, 8) + (fourth * (Real{1} / 479001600));
    return (four_terms(1, 0) + (four_terms(Real{1} / 24, 4) * fourth) +
            (high * (fourth * fourth))) *
           power;
  }
  constexpr int degree = F::single ? 6 : 12;
  double coefficient = 1;
#pragma GCC unroll 12
  for (int term = 2; term <= degree; ++term) coefficient /= term;
  V series = broadcast(static_cast<Real>(coefficient));
#pragma GCC unroll 12
  for (int term = degree; term > 0; --term) {
    coefficient = term > 2 ? coefficient * term : 1;
    series = multiply_add(series, r, broadcast(static_cast<Real>(coefficient)));
  }
  return series * power;
}

template <class V>
V logistic(V x) {
  return 1 / (1 + exponential(-x));
}

template <class V>
V hyperbolic_tangent(V x) {
  return (2 * logistic(2 * x)) - 1;
}

}  // namespace
}  // namespace hornbeam
