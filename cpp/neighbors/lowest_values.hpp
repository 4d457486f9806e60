#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

namespace hornbeam {

// The lowest few of the values that it is given. It starts with infinities.
class LowestValues {
 public:
  void restart(std::size_t count) {
    size_ = count;
    heap_.resize(count + 3);
    std::fill_n(heap_.begin(), count, std::numeric_limits<double>::infinity());
    std::fill_n(heap_.begin() + count, 3, -std::numeric_limits<double>::infinity());
  }

  [[nodiscard]] double highest() const { return heap_.front(); }

  void add(double value) {
    double* const heap = heap_.data();
    if (size_ <= max_sorted) return insert(heap, heap + size_, Pair{value, value});
    if (value >= heap[0]) return;
    std::size_t place = 0;
    for (std::size_t child = 1; child < size_; child = (2 * place) + 1) {
      child += heap[child + 1] > heap[child] ? 1 : 0;
      if (heap[child] <= value) break;
      heap[std::exchange(place, child)] = heap[child];
    }
    heap[place] = value;
  }

 private:
  using Pair = double __attribute__((vector_size(16)));

  static constexpr std::size_t max_sorted = 48;

  // A falling list is a heap too, and needs no branch.
  static void insert(double* list, const double* end, Pair value) {
    for (; list < end; list += 2) {
      Pair these;
      Pair later;
      std::memcpy(&these, list, sizeof(these));
      std::memcpy(&later, list + 2, sizeof(later));
      const Pair next = __builtin_shufflevector(these, later, 1, 2);
      const Pair moved = next > value ? next : value;
      const Pair kept = these < moved ? these : moved;
      std::memcpy(list, &kept, sizeof(kept));
    }
  }

  std::size_t size_ = 0;
  std::vector<double> heap_;  // and then minus infinity, for reads past its end
};

}  // namespace hornbeam
