// Nominal columns whose levels are numbers.
#pragma once

#include <cstdint>
#include <span>

#include "core/require.hpp"
#include "core/table.hpp"

namespace hornbeam {

// Writes the number of each value's level. `levels` rise, and `numbers` has one more entry, for
// NaN. Returns false if a value is none of these.
inline bool number_levels(const Table& column, std::span<const double> levels,
                          std::span<const std::int32_t> numbers, std::int32_t* out) {
  require(column.blocks.size() == 1 && column.columns == 1 && !levels.empty() &&
              numbers.size() == levels.size() + 1,
          "Expected one column, and a number for each level.");
  return column.blocks[0].visit([&](auto cells) {
    const auto count = static_cast<double>(levels.size());
    bool all_found = true;
    for (std::int64_t row = 0; row < column.rows; ++row) {
      const auto value = static_cast<double>(cells(row, 0));
      // Codes that count up need no search.
      const double offset = value - levels[0];
      std::size_t place = offset >= 0 && offset < count
                              ? static_cast<std::size_t>(static_cast<std::int64_t>(offset))
                              : 0;
      const bool is_guessed = levels[place] == value;
      place = is_guessed ? place : 0;
      for (std::size_t size = is_guessed ? 1 : levels.size(); size > 1; size -= size / 2)
        place += (size / 2) * static_cast<std::size_t>(levels[place + (size / 2)] <= value);
      const bool is_found = levels[place] == value;
      out[row] = numbers[is_found ? place : levels.size()];
      all_found &= is_found || std::isnan(value);
    }
    return all_found;
  });
}

}  // namespace hornbeam
