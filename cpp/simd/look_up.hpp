// Looking up a vector of indices in a small table, by permutes where those beat loads.
#pragma once

#include <cstdint>
#include <type_traits>

#include "simd/vector.hpp"

namespace hornbeam {
namespace {

using Bytes = Vector<std::uint8_t>;

template <class Real>
using IndicesFor = Vector<std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>>;

// Whether `look_up` keeps a table of this many entries in vectors.
template <class Real>
constexpr bool is_permuted(int size) {
  if (vector_bytes == 64) return size <= 8 * lanes<Real>;
  return vector_bytes == 32 && sizeof(Real) == 4 && size <= 32;
}

// table[index % Size], lane by lane. Size is a power of 2, and a whole vector must be readable.
template <int Size, class Real>
[[gnu::always_inline]] inline Vector<Real> look_up(const Real* table, IndicesFor<Real> index) {
  [[maybe_unused]] constexpr bool single = sizeof(Real) == 4;
#if defined(__AVX512F__)
  const auto wide = reinterpret_cast<__m512i>(index);
  if constexpr (Size <= lanes<Real>) {
    if constexpr (single) return _mm512_maskz_permutexvar_ps(0xFFFF, wide, load(table));
    if constexpr (!single) return _mm512_maskz_permutexvar_pd(0xFF, wide, load(table));
  } else if constexpr (Size == 2 * lanes<Real>) {
    if constexpr (single) return _mm512_permutex2var_ps(load(table), wide, load(table + 16));
    if constexpr (!single) return _mm512_permutex2var_pd(load(table), wide, load(table + 8));
  }
#elif defined(__AVX2__)
  const auto wide = reinterpret_cast<__m256i>(index);
  if constexpr (single && Size <= 8) return _mm256_permutevar8x32_ps(load(table), wide);
#endif
  if constexpr (is_permuted<Real>(Size) && Size > lanes<Real>) {
    constexpr int half = Size / 2;
    const Vector<Real> low = look_up<half>(table, index);
    const Vector<Real> high = look_up<half>(table + half, index);
    return (index & half) != 0 ? high : low;
  } else {
    Vector<Real> found{};
    index &= Size - 1;
    for (int lane = 0; lane < lanes<Real>; ++lane) found[lane] = table[index[lane]];
    return found;
  }
}

// table[index], lane by lane, for a table of 16 bytes.
inline Bytes look_up_bytes(const std::uint8_t* table, Bytes index) {
#if defined(__AVX2__)
  const auto entries = reinterpret_cast<__m128i>(load<std::uint8_t, 16>(table));
#endif
#if defined(__AVX512F__)
  return reinterpret_cast<Bytes>(_mm512_shuffle_epi8(_mm512_maskz_broadcast_i32x4(0xFFFF, entries),
                                                     reinterpret_cast<__m512i>(index)));
#elif defined(__AVX2__)
  return reinterpret_cast<Bytes>(
      _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(entries), reinterpret_cast<__m256i>(index)));
#elif defined(__aarch64__)
  return reinterpret_cast<Bytes>(vqtbl1q_u8(vld1q_u8(table), reinterpret_cast<uint8x16_t>(index)));
#else
  Bytes found{};
  for (int lane = 0; lane < vector_bytes; ++lane) found[lane] = table[index[lane]];
  return found;
#endif
}

// Loads as many bytes as a vector of Real has lanes, as indices.
template <class Real>
IndicesFor<Real> load_indices(const std::uint8_t* from) {
#if defined(__AVX512F__)
  // GCC 12 would widen these in several steps.
  if constexpr (sizeof(Real) == 8) {
    const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(from));
    return reinterpret_cast<IndicesFor<Real>>(_mm512_maskz_cvtepu8_epi64(0xFF, bytes));
  }
#endif
  return __builtin_convertvector(load<std::uint8_t, lanes<Real>>(from), IndicesFor<Real>);
}

// Stores each lane's lowest byte.
template <class V>
void store_bytes(std::uint8_t* to, V vector) {
#if defined(__AVX512F__)
  // GCC 12 would narrow these in several steps, or lane by lane.
  if constexpr (lanes_of<V> == 16) {
    return store(to, _mm512_maskz_cvtepi32_epi8(0xFFFF, reinterpret_cast<__m512i>(vector)));
  }
#elif defined(__AVX2__)
  if constexpr (lanes_of<V> == 8) {
    const auto wide = reinterpret_cast<__m256i>(vector);
    const __m128i words =
        _mm_packus_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
    return store(to, _mm_cvtsi128_si64(_mm_packus_epi16(words, words)));
  }
#endif
  store(to, __builtin_convertvector(vector, Vector<std::uint8_t, lanes_of<V>>));
}

}  // namespace
}  // namespace hornbeam
