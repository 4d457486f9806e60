// A sparse leaf's map from columns to slots: a hash table with linear probing. A look-up mostly
// reads one cache line, where std::unordered_map reads three.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace hornbeam {

class SlotTable {
 public:
  // Negative if the column has none.
  [[nodiscard]] std::int32_t find(std::int32_t column) const {
    return entries_.empty() ? -1 : entries_[place_of(column)].slot;
  }

  // Gives a column that has no slot the next one.
  void add(std::int32_t column) {
    if (2 * static_cast<std::size_t>(slots_) >= entries_.size()) grow();
    entries_[place_of(column)] = {column, slots_};
    ++slots_;
  }

 private:
  struct Entry {
    std::int32_t column = 0;
    std::int32_t slot = -1;
  };

  [[nodiscard]] std::size_t place_of(std::int32_t column) const {
    // Fibonacci hashing: the top bits of the product, scaled to the table's size.
    const std::uint64_t hash = (static_cast<std::uint64_t>(column) * 0x9E3779B97F4A7C15) >> 32;
    std::size_t place = (hash * entries_.size()) >> 32;
    while (entries_[place].slot >= 0 && entries_[place].column != column)
      place = (place + 1) & (entries_.size() - 1);
    return place;
  }

  void grow() {
    const std::size_t size = entries_.empty() ? 16 : 2 * entries_.size();
    const std::vector<Entry> before = std::exchange(entries_, std::vector<Entry>(size));
    for (const Entry& entry : before) {
      if (entry.slot >= 0) entries_[place_of(entry.column)] = entry;
    }
  }

  std::vector<Entry> entries_;  // a power of two, and at most half full
  std::int32_t slots_ = 0;
};

}  // namespace hornbeam
