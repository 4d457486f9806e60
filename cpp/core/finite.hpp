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
  Bits carries = 0;  // only the highest exponent carries into the sign
  for (std::size_t i = 0; i < size; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, static_cast<const std::byte*>(values) + (i * sizeof(Real)), sizeof(Real));
    carries |= (bits & exponent) + step;
  }
  return carries < exponent + step;
}

}  // namespace hornbeam
