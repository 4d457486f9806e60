// Pairs of bfloat16 numbers, each held in the lane of a float. Only processors with AVX512_BF16 may
// run these. They are in assembly, so that the other AVX-512 kernels need no second build.
#pragma once

#include "simd/vector.hpp"

namespace hornbeam {
namespace {

#ifdef __AVX512F__
// `sums` plus both products of each lane's pairs.
template <class V>
V add_pair_products(V a, V b, V sums) {
  __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

// Lanes from `count` on are 0, and are not read.
inline Vector<float> load_floats(const float* from, std::int32_t count) {
  if (count >= lanes<float>) return load(from);
  return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1U << count) - 1), from);
}

// The numbers of `low` and then of `high`, rounded to nearest, two to a lane.
inline Vector<float> pair_neighbours(Vector<float> low, Vector<float> high) {
  __asm__("vcvtne2ps2bf16 %0, %1, %0" : "+v"(low) : "v"(high));
  return low;
}

// Each lane of `a` with the same lane of `b`.
inline Vector<float> pair_lanes(Vector<float> a, Vector<float> b) {
  const auto halves = reinterpret_cast<Vector<std::uint16_t>>(pair_neighbours(a, b));
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return reinterpret_cast<Vector<float>>(
        __builtin_shufflevector(halves, halves, ((I / 2) + (I % 2 * lanes<float>))...));
  }(std::make_index_sequence<lanes<std::uint16_t>>{});
}
#endif

}  // namespace
}  // namespace hornbeam
