// The weighted counts of categorical and multinomial naive Bayes. Each sum is in the order of the
// rows, whatever the number of threads.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "core/table.hpp"

namespace hornbeam {

struct LabelledRows {
  std::span<const std::int32_t> labels;
  std::span<const double> weights;  // empty if all are 1
  std::int32_t classes;

  [[nodiscard]] double weight(std::int64_t row) const { return weights.empty() ? 1 : weights[row]; }

  // Throws unless each row of the table has a class and a weight.
  void check(const Table& table) const;
};

// For each column of a dense table of category codes: classes by its `sizes` categories. Any other
// value is missing.
std::vector<std::vector<double>> count_categories(Job& job, const Table& table,
                                                  std::span<const std::int32_t> sizes,
                                                  const LabelledRows& rows);

// Whether no cell is negative or missing.
bool are_counts(Job& job, const Table& table);

// Fills `sums`, classes by columns, from a sparse table. Refuses infinities.
void sum_by_class(Job& job, const Table& table, const LabelledRows& rows, std::span<double> sums);

}  // namespace hornbeam
