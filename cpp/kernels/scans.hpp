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
  const std::size_t end = size * sizeof(Bits);
  const auto flags_at = [&](std::size_t start, std::size_t bytes = vector_bytes) {
    Vector<Bits> bits{};
    __builtin_memcpy(&bits, static_cast<const char*>(values) + start, bytes);
    return flags(bits);
  };
  Vector<Bits> found{};
  std::size_t at = 0;
  if (end >= stride) {
    // A load that straddles two cache lines takes twice as long, so the rest start at boundaries.
    const std::size_t head = (0 - reinterpret_cast<std::uintptr_t>(values)) % vector_bytes;
    at = head - (head % sizeof(Bits));
    found = flags_at(0);
  }
  for (; at + stride <= end; at += stride) {
    Vector<Bits> some = flags_at(at);
    for (std::size_t i = 1; i < 4; ++i) some |= flags_at(at + (i * vector_bytes));
    found |= some;
  }
  for (; at + vector_bytes <= end; at += vector_bytes) found |= flags_at(at);
  if (at < end) found |= flags_at(at, end - at);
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
