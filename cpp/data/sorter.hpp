#pragma once

#include <cstdint>
#include <span>

#include "core/buffer.hpp"
#include "core/job.hpp"
#include "kernels/kernels.hpp"

namespace hornbeam {

// For step `step` of a pass over rows, whose steps are too short to read the clock in each.
inline void checkpoint_at(Job& job, std::size_t step) {
  constexpr std::size_t period = 1 << 16;
  if (step % period == period - 1) [[unlikely]]
    job.checkpoint();
}

// A stable radix sort of floats, doubles or keys. Both zeros are equal; NaNs are equal and come
// last.
class Sorter {
 public:
  struct Item {
    std::uint32_t prefix;  // leading bits of the value: all of them, for a float
    std::int32_t index;
  };

  // The result lasts until the next call.
  template <class Real>
  std::span<const Item> sort(Job& job, std::span<const Real> values);

  // The items' prefixes are the keys less range.low. `keys` must have a Buffer's slack.
  std::span<const Item> sort(Job& job, const Key* keys, std::int32_t size, KeyRange range);

 private:
  Item* sort_prefixes(Job& job, std::size_t size, std::uint32_t varying_bits);

  Buffer<Item> items_;
  Buffer<Item> spare_;
  Buffer<std::int32_t> places_;
};

}  // namespace hornbeam
