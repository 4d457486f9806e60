// Tests for NaN and infinity that the compiler vectorises.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

namespace hornbeam {

// `values` need not be aligned.
template <class Real>
bool all_finite(const void* values, std::size_t size) {
  using Bits = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;
  constexpr auto exponent = std::bit_cast<Bits>(std::numeric_limits<Real>::infinity());
  constexpr auto step = std::bit_cast<Bits>(std::numeric_limits<Real>::min());
  const auto carry_of = [values](std::size_t i) -> Bits {
    Bits bits = 0;
    std::memcpy(&bits, static_cast<const std::byte*>(values) + (i * sizeof(Real)), sizeof(Real));
    return (bits & exponent) + step;  // only the highest exponent carries into the sign
  };
  // Four runs at once, so that the loop does not wait for its last result.
  const std::size_t run = size / 64 * 16;
  Bits carries = 0;
  for (std::size_t i = 0; i < run; ++i) {
    carries |=
        (carry_of(i) | carry_of(run + i)) | (carry_of((2 * run) + i) | carry_of((3 * run) + i));
  }
  for (std::size_t i = 4 * run; i < size; ++i) carries |= carry_of(i);
  return carries < exponent + step;
}

}  // namespace hornbeam
