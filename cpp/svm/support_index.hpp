// Sparse support vectors listed by column: an inverted index. A query then meets only the entries
// in its own columns, which for text is a small part of them.
#pragma once

#include <cstdint>
#include <vector>

#include "dense/features.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {

class SupportIndex {
 public:
  SupportIndex() = default;
  // Empty if the supports are dense, or share so many columns that a panel is quicker.
  SupportIndex(const Features& features, RowList supports);

  [[nodiscard]] bool empty() const { return places_.empty(); }

  // Fills `line`, which is one padded row, with the kernel values of a query and each support.
  void fill(const KernelFunction& function, const SparseCells& queries, std::int32_t query,
            const Matrix<double>& line) const;

 private:
  [[nodiscard]] std::size_t list_of(std::int32_t column) const;

  // If nearly all columns are empty, only these have a list, and the others share one more.
  std::vector<std::int32_t> used_columns_;
  std::vector<std::int64_t> starts_;  // by list
  std::vector<std::int32_t> places_;  // of the entries' rows among the supports
  std::vector<double> values_;
  Padded<double> squared_norms_;
};

}  // namespace hornbeam
