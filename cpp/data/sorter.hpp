#pragma once

#include <cstdint>
#include <span>

#include "core/buffer.hpp"
#include "core/job.hpp"

namespace hornbeam {

// A stable radix sort of floats or doubles. Both zeros are equal; NaNs are equal and come last.
class Sorter {
 public:
  struct Item {
    std::uint32_t prefix;  // leading bits of the value: all of them, for a float
    std::int32_t index;
  };

  // The result lasts until the next call.
  template <class Real>
  std::span<const Item> sort(Job& job, std::span<const Real> values);

 private:
  Item* sort_prefixes(Job& job, std::size_t size, std::uint32_t varying_bits);

  Buffer<Item> items_;
  Buffer<Item> spare_;
};

}  // namespace hornbeam
