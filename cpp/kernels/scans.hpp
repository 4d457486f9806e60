// Checks of the user's data. ScanKernels in dense_types.hpp states what each does.
#pragma once

#include "kernels/dense_types.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

// Whether flags(vector) leaves the sign bit clear for every value. It must do so for zero.
template <class Bits, class Flags>
bool is_none_flagged(const void* values, std::size_t size, Flags flags) {
  constexpr std::size_t stride = std::size_t{4} * vector_bytes;
  const auto* next = static_cast<const char*>(values);
  std::size_t left = size * sizeof(Bits);
  const auto take = [&](std::size_t bytes) {
    Vector<Bits> bits{};
    __builtin_memcpy(&bits, next, bytes);
    next += bytes;
    left -= bytes;
    return flags(bits);
  };
  // A load that straddles two cache lines takes twice as long, so the first stops at a boundary.
  const std::size_t head = (0 - reinterpret_cast<std::uintptr_t>(values)) % vector_bytes;
  Vector<Bits> found{};
  if (left >= stride) found = take(head - (head % sizeof(Bits)));
  while (left >= stride) {
    Vector<Bits> some = take(vector_bytes);
    for (int i = 1; i < 4; ++i) some |= take(vector_bytes);
    found |= some;
  }
  while (left >= vector_bytes) found |= take(vector_bytes);
  if (left > 0) found |= take(left);
  return reduce(found, [](auto a, auto b) { return a | b; }) >> ((8 * sizeof(Bits)) - 1) == 0;
}

template <class Bits, int FractionBits>
bool are_finite(const void* values, std::size_t size) {
  // Only the highest exponent carries into the sign.
  return is_none_flagged<Bits>(values, size, [](Vector<Bits> bits) {
    return (bits & (~Bits{0} >> 1)) + (Bits{1} << FractionBits);
  });
}

inline bool are_indices(const std::int32_t* values, std::size_t size, std::int32_t count) {
  return is_none_flagged<std::uint32_t>(
      values, size, [last = static_cast<std::uint32_t>(count - 1)](Vector<std::uint32_t> index) {
        return index | (last - index);
      });
}

}  // namespace
}  // namespace hornbeam
