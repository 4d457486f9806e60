#include "stream/column_range.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "core/rounding.hpp"

namespace hornbeam {
namespace {

// The bulk of a column lacks a twentieth of the rows at each end. An outlier lies further from it
// than this many times its range.
constexpr std::size_t rows_per_trimmed = 20;
constexpr double fence_distance = 3;

// A few rows show that most columns have no outlier.
constexpr std::size_t screened_rows = 16;
constexpr std::size_t sampled_rows = 512;

// So that an outlier, in units of the range, is still finite.
constexpr double min_range_fraction = 1e-150;

struct Fences {
  double low;
  double high;

  [[nodiscard]] bool hold(const ColumnValues& column) const {
    return low <= column.low && column.high <= high;
  }
};

std::span<const double> sorted_sample(const ColumnValues& column, std::span<double> room) {
  const std::span sample = room.first(std::min(room.size(), column.rows));
  for (std::size_t i = 0; i < sample.size(); ++i)
    sample[i] = column.first[i * column.rows / sample.size() * column.stride];
  std::ranges::sort(sample);
  return sample;
}

Fences fences_of(std::span<const double> sample, std::size_t trimmed) {
  const double low = sample[trimmed];
  const double high = sample[sample.size() - 1 - trimmed];
  const double margin = equal_but_for_rounding(low, high) ? 0 : fence_distance * (high - low);
  return margin > 0 ? Fences{low - margin, high + margin} : Fences{low, low};
}

// The sample as it is, and with only one of its least or of its greatest values: a code for missing
// values, such as -9999, is an outlier however many rows have it.
std::array<std::span<const double>, 3> variants_of(std::span<const double> sample) {
  return {sample,
          {std::ranges::upper_bound(sample, sample.front()) - 1, sample.end()},
          {sample.begin(), std::ranges::lower_bound(sample, sample.back()) + 1}};
}

double range_within_fences(const ColumnValues& column, std::span<const double> sample) {
  const double whole = column.high - column.low;
  // A column that mostly has one value is trimmed less, until its bulk varies.
  for (std::size_t trimmed = (sample.size() + (rows_per_trimmed / 2)) / rows_per_trimmed;;
       trimmed /= 2) {
    const Fences fences = fences_of(sample, trimmed);
    if (fences.hold(column) || (trimmed == 0 && fences.low == fences.high)) return whole;
    if (fences.low == fences.high) continue;
    const double low = *std::ranges::lower_bound(sample, fences.low);
    const double high = *(std::ranges::upper_bound(sample, fences.high) - 1);
    return std::max(high - low, min_range_fraction * whole);
  }
}

}  // namespace

double robust_range(const ColumnValues& column) {
  if (equal_but_for_rounding(column.low, column.high)) return 0;
  double range = column.high - column.low;
  std::array<double, sampled_rows> room;
  const auto has_no_outlier = [&](std::span<const double> sample) {
    return sample.size() > 4 && fences_of(sample, 2).hold(column);
  };
  if (column.rows > screened_rows &&
      std::ranges::all_of(variants_of(sorted_sample(column, std::span(room).first(screened_rows))),
                          has_no_outlier))
    return range;
  for (const std::span<const double> sample : variants_of(sorted_sample(column, room)))
    range = std::min(range, range_within_fences(column, sample));
  return range;
}

bool has_trend(const ColumnValues& column) {
  if (column.rows < 4 * screened_rows) return false;
  const std::size_t step = column.rows / (4 * screened_rows) * column.stride;
  const double* const last = column.first + ((column.rows - 1) * column.stride);
  double early_low = *column.first;
  double early_high = early_low;
  double late_low = *last;
  double late_high = late_low;
  for (std::size_t i = 0; i < screened_rows; ++i) {
    early_low = std::min(early_low, column.first[i * step]);
    early_high = std::max(early_high, column.first[i * step]);
    late_low = std::min(late_low, *(last - (i * step)));
    late_high = std::max(late_high, *(last - (i * step)));
    if (late_low <= early_high && early_low <= late_high) return false;
  }
  return true;
}

}  // namespace hornbeam
