// Passes over huge blocks. The first touch of fresh memory can take seconds a gigabyte, so even a
// fill must listen for Ctrl-C.
#pragma once

#include <algorithm>
#include <cstddef>

#include "core/job.hpp"

namespace hornbeam {

constexpr std::ptrdiff_t cells_per_step = 1 << 20;

// Calls visit(first, count) on successive parts of `size` cells.
template <class Visit>
void in_steps(Job& job, std::ptrdiff_t size, const Visit& visit) {
  for (std::ptrdiff_t first = 0; first < size; first += cells_per_step) {
    if (first > 0) job.checkpoint();
    visit(first, std::min(cells_per_step, size - first));
  }
}

template <class T>
void fill_zeros(Job& job, T* data, std::ptrdiff_t size) {
  in_steps(job, size, [data](std::ptrdiff_t first, std::ptrdiff_t count) {
    std::fill_n(data + first, count, T{0});
  });
}

}  // namespace hornbeam
