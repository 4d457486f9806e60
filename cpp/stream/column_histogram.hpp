// What a Hoeffding leaf knows about one column, and the best split that it offers.
//
// Rows are summed in *bins* by *statistic*: a weight for each class, or for regression the weight
// and the first two powers of the target. A numeric bin is an interval. A value that lies in none
// starts its own, and then the lightest two neighbours merge. So bins follow a drifting column, and
// the sums at every boundary between them are exact. A categorical bin is one category.
//
// A number's zeros are not counted as they come, which spares sparse rows most of their columns.
// They are what the bins lack of the leaf's totals.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "stream/example.hpp"

namespace hornbeam {

enum TargetStatistic : std::uint8_t {
  target_weight,
  target_sum,
  target_squares,
  target_statistics
};

// Rows go left if their value is at most the threshold. Listed categories go the other way from a
// missing value.
struct StreamTest {
  std::int32_t column = -1;
  double threshold = 0;
  bool missing_left = false;
  std::vector<std::int32_t> categories;

  template <class Archive>
  void store(Archive& archive) {
    archive(column, threshold, missing_left, categories);
  }
};

struct StreamSplit {
  double gain = 0;  // in impurity
  StreamTest test;
  std::vector<double> left;  // by statistic
};

// Each side of a split has more than this much of the weight.
constexpr double min_branch_fraction = 0.01;

double weight_of(const StreamSettings& settings, std::span<const double> sums);

class ColumnHistogram {
 public:
  static constexpr std::size_t max_intervals = 16;
  static constexpr std::size_t max_categories = 1024;  // later ones count as missing

  [[nodiscard]] std::size_t bins() const { return highs_.size(); }
  // The first statistic of the rows without a value.
  [[nodiscard]] double missing_weight() const { return sums_[target_weight]; }

  // The statistics to which a row with this value is to be added.
  double* sums_for(const StreamSettings& settings, double value, bool is_categorical,
                   std::size_t statistics) {
    if (std::isnan(value)) return sums_.data();
    const std::size_t bin = find(value);
    if (bin < bins() && lows_[bin] <= value) return &sums_[(bin + 1) * statistics];
    return open(settings, bin, value, is_categorical, statistics);
  }

  // Null if the category has no bin.
  [[nodiscard]] const double* sums_of_category(double category, std::size_t statistics) const {
    const std::size_t bin = find(category);
    return bin < bins() && highs_[bin] == category ? &sums_[(bin + 1) * statistics] : nullptr;
  }

  // Makes room for all the intervals that it may have. A sparse column mostly needs few.
  void reserve(std::size_t statistics);
  [[nodiscard]] bool has_started() const { return !sums_.empty(); }
  void start(std::size_t statistics) {
    sums_.reserve(2 * statistics);
    sums_.resize(statistics);
  }
  void widen(std::size_t old_statistics, std::size_t statistics);
  void start_with_missing(std::span<const double> sums) { sums_.assign(sums.begin(), sums.end()); }
  void scale_weights(double factor) {
    for (double& sum : sums_) sum *= factor;
  }

  // Both need scratch for three rows of statistics.
  void add_zeros(const StreamSettings& settings, std::span<const double> totals,
                 std::span<double> scratch);
  // Leaves `best` alone unless this column does better. Returns the column's own best gain.
  double propose(const StreamSettings& settings, std::int32_t column, bool is_categorical,
                 std::span<const double> totals, std::int64_t rows, std::span<double> scratch,
                 StreamSplit& best) const;

  [[nodiscard]] static std::size_t bytes(std::size_t bins, std::size_t statistics) {
    // Vectors double as they grow, and the allocator adds a little to each.
    const std::size_t room = bins <= max_intervals ? max_intervals + 2 : 2 * (bins + 1);
    return sizeof(ColumnHistogram) + 48 + (room * (statistics + 2) * sizeof(double));
  }

  // The same for one that was never reserved, in a vector of such.
  [[nodiscard]] std::size_t grown_bytes() const {
    return (2 * sizeof(ColumnHistogram)) +
           (has_started() ? 64 + (3 * (sums_.size() + (2 * bins())) * sizeof(double) / 2) : 0);
  }

  void check(std::size_t statistics) const;

  template <class Archive>
  void store(Archive& archive) {
    archive(lows_, highs_, sums_);
  }

 private:
  // The first bin that does not end under the value.
  [[nodiscard]] std::size_t find(double value) const {
    const double* first = highs_.data();
    std::size_t size = bins();
    if (size == 0) return 0;
    // Two rounds of comparisons that do not wait for each other.
    const auto count_under = [&](std::size_t last) {
      const auto under = [&](std::size_t i) {
        return first[std::min(i, last)] < value ? std::size_t{1} : 0;
      };
      const std::size_t start = 4 * (under(3) + under(7) + under(11));
      return start + under(start) + under(start + 1) + under(start + 2) + under(start + 3);
    };
    if (size == max_intervals) return count_under(max_intervals - 1);
    if (size < max_intervals) return std::min(count_under(size - 1), size);
    for (; size > 1; size -= size / 2) first += first[(size / 2) - 1] < value ? size / 2 : 0;
    return (first - highs_.data()) + (*first < value ? 1 : 0);
  }

  double* open(const StreamSettings& settings, std::size_t bin, double value, bool is_categorical,
               std::size_t statistics);

  std::vector<double> lows_;
  std::vector<double> highs_;
  std::vector<double> sums_;  // by statistic: for the missing values, and then for each bin
};

}  // namespace hornbeam
