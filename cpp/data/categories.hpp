// Categorical columns whose categories are numbers.
#pragma once

#include <cstdint>
#include <span>

#include "core/require.hpp"
#include "core/table.hpp"

namespace hornbeam {

// Writes the number of each value's category. `categories` rise, and `numbers` has one more entry,
// for NaN. Returns false if a value is none of these.
inline bool number_categories(const Table& column, std::span<const double> categories,
                              std::span<const std::int32_t> numbers, std::int32_t* out) {
  require(column.blocks.size() == 1 && column.columns == 1 && !categories.empty() &&
              numbers.size() == categories.size() + 1,
          "Expected one column, and a number for each category.");
  return column.blocks[0].visit([&](auto cells) {
    const auto count = static_cast<double>(categories.size());
    bool all_found = true;
    for (std::int64_t row = 0; row < column.rows; ++row) {
      const auto value = static_cast<double>(cells(row, 0));
      // Codes that count up need no search.
      const double offset = value - categories[0];
      std::size_t place = offset >= 0 && offset < count
                              ? static_cast<std::size_t>(static_cast<std::int64_t>(offset))
                              : 0;
      const bool is_guessed = categories[place] == value;
      place = is_guessed ? place : 0;
      for (std::size_t size = is_guessed ? 1 : categories.size(); size > 1; size -= size / 2)
        place += (size / 2) * static_cast<std::size_t>(categories[place + (size / 2)] <= value);
      const bool is_found = categories[place] == value;
      out[row] = numbers[is_found ? place : categories.size()];
      all_found &= is_found || std::isnan(value);
    }
    return all_found;
  });
}

}  // namespace hornbeam
