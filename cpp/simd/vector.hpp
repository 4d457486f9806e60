// The vector type, at the width of the instruction set that the including file is compiled for.
// Everything has internal linkage: the linker must never merge two targets' copies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace hornbeam {
namespace {

#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int vector_registers = 32;
#else
constexpr int vector_registers = 16;
#endif

template <class T>
constexpr int lanes = vector_bytes / static_cast<int>(sizeof(T));

template <class T, int Lanes>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias
  typedef T Type __attribute__((vector_size(Lanes * sizeof(T))));
};

template <class T, int Lanes = lanes<T>>
using Vector = typename VectorOf<T, Lanes>::Type;

using Ints = Vector<std::int32_t>;
using Doubles = Vector<double>;

template <class V>
constexpr int lanes_of = sizeof(V) / sizeof(V{}[0]);

template <class T, int Lanes = lanes<T>>
Vector<T, Lanes> load(const T* from) {
  Vector<T, Lanes> vector;
  __builtin_memcpy(&vector, from, sizeof(vector));
  return vector;
}

template <class T, class V>
void store(T* to, V vector) {
  __builtin_memcpy(to, &vector, sizeof(vector));
}

template <class T>
Vector<T> broadcast(T value) {
  return value - Vector<T>{};  // unlike an addition, this folds away for floating point too
}

// Lane by lane. 64-bit integers that become doubles must lie in [0, 2^52).
template <class To, class V>
Vector<To, lanes_of<V>> convert(V vector) {
  if constexpr (std::is_same_v<To, double> && std::is_same_v<V, Vector<std::int64_t>>) {
#if defined(__x86_64__) && !defined(__AVX512F__)
    return reinterpret_cast<Doubles>(vector | 0x4330000000000000) - 0x1p52;  // no instruction
#endif
  }
#if defined(__AVX2__) && !defined(__clang__)
  // GCC 12 would widen these in two halves, or lane by lane.
  if constexpr (std::is_same_v<To, double> && std::is_same_v<V, Vector<float, lanes<To>>>) {
#if defined(__AVX512F__)
    return _mm512_maskz_cvtps_pd(0xFF, vector);
#else
    return _mm256_cvtps_pd(vector);
#endif
  }
  if constexpr (std::is_same_v<To, double> && std::is_same_v<V, Vector<std::uint8_t, lanes<To>>>) {
    long long bytes = 0;
    __builtin_memcpy(&bytes, &vector, sizeof(vector));
#if defined(__AVX512F__)
    return _mm512_maskz_cvtepi32_pd(0xFF, _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(bytes)));
#else
    return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi64_si128(bytes)));
#endif
  }
  if constexpr (sizeof(To) == 8 && std::is_same_v<V, Vector<std::int32_t, lanes<To>>>) {
    constexpr bool real = std::is_same_v<To, double>;
#if defined(__AVX512F__)
    const auto half = reinterpret_cast<__m256i>(vector);
    return real ? reinterpret_cast<Vector<To>>(_mm512_maskz_cvtepi32_pd(0xFF, half))
                : reinterpret_cast<Vector<To>>(_mm512_maskz_cvtepi32_epi64(0xFF, half));
#else
    const auto half = reinterpret_cast<__m128i>(vector);
    return real ? reinterpret_cast<Vector<To>>(_mm256_cvtepi32_pd(half))
                : reinterpret_cast<Vector<To>>(_mm256_cvtepi32_epi64(half));
#endif
  }
#endif
  return __builtin_convertvector(vector, Vector<To, lanes_of<V>>);
}

// Loads as many values as a vector of To holds, converting each.
template <class To, class From>
Vector<To> load_as(const From* from) {
  return convert<To>(load<From, lanes<To>>(from));
}

// Integer addition that wraps, for vectors whose spare lanes may hold anything.
template <class V>
V wrapping_add(V a, V b) {
  using Lane = std::make_unsigned_t<std::remove_cvref_t<decltype(a[0])>>;
  using Unsigned = Vector<Lane, lanes_of<V>>;
  return reinterpret_cast<V>(reinterpret_cast<Unsigned>(a) + reinterpret_cast<Unsigned>(b));
}

// 0, 1, 2, ...
template <class T>
Vector<T> lane_numbers() {
  return []<std::size_t... Lane>(std::index_sequence<Lane...>) {
    return Vector<T>{static_cast<T>(Lane)...};
  }(std::make_index_sequence<lanes<T>>{});
}

template <class V>
constexpr V min(V a, V b) {
  return a < b ? a : b;
}

template <class V>
V max(V a, V b) {
  return a > b ? a : b;
}

// Lane i of the result is lane source(i) of `a` followed by `b`.
template <class V, class Source>
V shuffle(V a, V b, Source /*source*/) {
  return [&]<std::size_t... Lane>(std::index_sequence<Lane...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Source{}(Lane)...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){Source{}(Lane)...});
#endif
  }(std::make_index_sequence<lanes_of<V>>{});
}

template <int Offset, class V>
V slide(V a, V b) {
  return shuffle(a, b, [](int lane) { return lane + Offset; });
}

// Trades a's odd-numbered runs of `Run` lanes for b's even-numbered ones.
template <int Run, class V>
void trade_runs(V& a, V& b) {
  const V first =
      shuffle(a, b, [](int lane) { return (lane & Run) != 0 ? lanes_of<V> + lane - Run : lane; });
  b = shuffle(a, b, [](int lane) { return (lane & Run) != 0 ? lanes_of<V> + lane : lane + Run; });
  a = first;
}

// a * b + c, fused where the processor can.
template <class V>
V multiply_add(V a, V b, V c) {
  [[maybe_unused]] constexpr bool single = sizeof(a[0]) == 4;
#if defined(__AVX512F__)
  if constexpr (single) return _mm512_fmadd_ps(a, b, c);
  if constexpr (!single) return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  if constexpr (single) return _mm256_fmadd_ps(a, b, c);
  if constexpr (!single) return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  if constexpr (single) return vfmaq_f32(c, a, b);
  if constexpr (!single) return vfmaq_f64(c, a, b);
#else
  return (a * b) + c;
#endif
}

template <class V>
V square_root(V vector) {
  [[maybe_unused]] constexpr bool single = sizeof(vector[0]) == 4;
#if defined(__AVX512F__)
  if constexpr (single) return _mm512_maskz_sqrt_ps(0xFFFF, vector);
  if constexpr (!single) return _mm512_maskz_sqrt_pd(0xFF, vector);
#elif defined(__AVX2__)
  if constexpr (single) return _mm256_sqrt_ps(vector);
  if constexpr (!single) return _mm256_sqrt_pd(vector);
#elif defined(__x86_64__)
  if constexpr (single) return _mm_sqrt_ps(vector);
  if constexpr (!single) return _mm_sqrt_pd(vector);
#elif defined(__aarch64__)
  if constexpr (single) return vsqrtq_f32(vector);
  if constexpr (!single) return vsqrtq_f64(vector);
#else
  for (int i = 0; i < lanes_of<V>; ++i) vector[i] = __builtin_sqrt(vector[i]);
  return vector;
#endif
}

template <class V, class Combine, int Step = lanes_of<V> / 2>
auto reduce(V vector, Combine combine) {
  if constexpr (Step == 0) {
    return vector[0];
  } else {
    return reduce<V, Combine, Step / 2>(combine(vector, slide<Step>(vector, vector)), combine);
  }
}

template <class V>
auto lowest(V vector) {
  return reduce(vector, [](V a, V b) { return min(a, b); });
}

template <class V>
auto highest(V vector) {
  return reduce(vector, [](V a, V b) { return max(a, b); });
}

template <class V>
auto sum(V vector) {
  return reduce(vector, [](V a, V b) { return a + b; });
}

template <class V, int Step = 1>
V prefix_sums(V vector) {
  if constexpr (Step == lanes_of<V>) {
    return vector;
  } else {
    return prefix_sums<V, Step * 2>(vector + slide<lanes_of<V> - Step>(V{}, vector));
  }
}

// Bit i is set where lane i of `a` is less than that of `b`.
inline unsigned bits_less(Ints a, Ints b) {
#if defined(__AVX512F__)
  return _mm512_cmplt_epi32_mask(reinterpret_cast<__m512i>(a), reinterpret_cast<__m512i>(b));
#elif defined(__AVX2__)
  return static_cast<unsigned>(_mm256_movemask_ps(reinterpret_cast<__m256>(a < b)));
#else
  return static_cast<unsigned>(sum((a < b) & Ints{1, 2, 4, 8}));
#endif
}

// The bits of the first `count` lanes, or of all when there are fewer lanes than that.
inline unsigned first_bits(std::int32_t count) {
  return (1U << min(count, lanes<std::int32_t>)) - 1;
}

inline int count_bits(unsigned bits) {
  if constexpr (lanes<std::int32_t> == 4) {
    return static_cast<int>((0x4332322132212110 >> (4 * bits)) & 7);  // no popcount instruction
  } else {
    return __builtin_popcount(bits);
  }
}

#ifndef __AVX512F__
// For each mask, the lanes that it selects.
struct CompressTable {
  std::int32_t source[1 << lanes<std::int32_t>][lanes<std::int32_t>];
};

alignas(vector_bytes) constexpr CompressTable compress_table = [] {
  CompressTable table{};
  for (int bits = 0; bits < 1 << lanes<std::int32_t>; ++bits) {
    for (int lane = 0, kept = 0; lane < lanes<std::int32_t>; ++lane) {
      if (((bits >> lane) & 1) != 0) table.source[bits][kept++] = lane;
    }
  }
  return table;
}();
#endif

// Moves the lanes named by `bits` to the front, in order. The rest are unspecified.
inline Ints compress(Ints vector, unsigned bits) {
#if defined(__AVX512F__)
  const auto wide = reinterpret_cast<__m512i>(vector);
  return reinterpret_cast<Ints>(
      _mm512_mask_compress_epi32(wide, static_cast<__mmask16>(bits), wide));
#else
  const Ints source = load(compress_table.source[bits]);
#if defined(__AVX2__)
  return reinterpret_cast<Ints>(_mm256_permutevar8x32_epi32(reinterpret_cast<__m256i>(vector),
                                                            reinterpret_cast<__m256i>(source)));
#elif defined(__aarch64__)
  const Ints bytes = (source * 0x04040404) + 0x03020100;
  return reinterpret_cast<Ints>(
      vqtbl1q_u8(reinterpret_cast<uint8x16_t>(vector), reinterpret_cast<uint8x16_t>(bytes)));
#else
  return Ints{vector[source[0]], vector[source[1]], vector[source[2]], vector[source[3]]};
#endif
#endif
}

// total + (a <= b ? amount : 0), in the form that each target does fastest.
template <class V>
V add_if_not_above(V total, V a, V b, V amount) {
#ifdef __AVX512F__
  return a <= b ? total + amount : total;
#else
  return total + (a > b ? V{} : amount);
#endif
}

}  // namespace
}  // namespace hornbeam
