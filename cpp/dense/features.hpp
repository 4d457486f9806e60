// The user's rows as the numeric learners read them: a few at a time, centred and scaled in double
// precision and only then narrowed. The table is never copied as a whole.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/table.hpp"
#include "kernels/kernels.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {

using RowList = std::span<const std::int32_t>;

// A column's values become (value - centre) * factor. Empty centres are 0, and both are empty if
// nothing is to be done.
struct Scaling {
  std::span<const double> centres;
  std::span<const double> factors;
};

// A run of rows that is one example.
struct Sequence {
  std::int32_t first;
  std::int32_t length;
};

// When the values of a sparse table are checked. `by_reader` leaves it to `refuse_non_finite`.
enum class SparseCheck : std::uint8_t { at_once, by_reader };

// All that it is given must outlive it.
class Features {
 public:
  Features(Table table, Scaling scaling, SparseCheck sparse_check = SparseCheck::at_once);

  [[nodiscard]] std::int32_t rows() const { return static_cast<std::int32_t>(table_.rows); }
  [[nodiscard]] std::int32_t columns() const { return table_.columns; }
  [[nodiscard]] const Table& table() const { return table_; }
  [[nodiscard]] std::span<const double> centres() const { return centres_; }  // if scaled

  // Scaled sparse rows are no longer sparse, and are read like dense ones.
  [[nodiscard]] bool is_sparse() const { return table_.is_sparse() && centres_.empty(); }
  [[nodiscard]] SparseRows sparse_rows(RowList picked) const {
    const SparseCells& cells = table_.sparse;
    return {cells.starts.data(), cells.indices.data(), cells.values.data(), picked.data()};
  }

  // The numbers that a pass over one row touches, on average.
  [[nodiscard]] double row_size() const;
  // Whether nearly all columns are empty, as with a few rows of hashed features.
  [[nodiscard]] bool has_few_entries() const {
    return is_sparse() && table_.sparse.starts.back() < columns() / 256;
  }

  // An example is a row, unless the rows have been grouped into sequences.
  void group(std::vector<Sequence> sequences);
  [[nodiscard]] bool has_sequences() const { return !sequences_.empty(); }
  [[nodiscard]] Sequence sequence(std::int32_t example) const { return sequences_[example]; }
  [[nodiscard]] std::int32_t examples() const {
    return has_sequences() ? static_cast<std::int32_t>(sequences_.size()) : rows();
  }
  [[nodiscard]] double mean_length() const { return mean_length_; }

  // Throws unless each is the index of an example.
  void check(RowList picked) const;

  // Leaves the padding of `out` alone. Refuses what is not finite, before or after narrowing.
  template <class Real>
  void read(RowList picked, Real* out, std::ptrdiff_t stride) const;

  // Likewise for the columns from `first` on that fit in `out`. Only if it `has_whole_rows`.
  template <class Real>
  void read_slice(RowList picked, std::int32_t first, const Matrix<Real>& out) const;
  [[nodiscard]] bool has_whole_rows() const;

  // Whether every value of these rows is finite, and at most `limit` in size.
  [[nodiscard]] bool is_within(RowList picked, float limit) const;

  // Each row's dot product with `weights`, plus `start`. Refuses what `read` does.
  void dot(RowList picked, const double* weights, double start, double* out,
           Padded<double>& scratch) const;

  // The same number, without a widened copy of the weights, if the table `is_one_row_of_floats`.
  [[nodiscard]] double dot_one_row(const float* weights, double start) const;
  [[nodiscard]] bool is_one_row_of_floats() const;

  // Throws if any of these rows holds NaN or an infinity.
  void refuse_non_finite(RowList picked) const;

 private:
  void keep(Scaling scaling);
  [[nodiscard]] RunScaling scaling_from(std::int32_t column, bool is_shared) const;
  template <class Real>
  bool read_rows(RowList picked, Real* out, std::ptrdiff_t stride) const;
  template <class Real>
  bool read_cells(RowList picked, std::int32_t column, Real* out, std::ptrdiff_t stride) const;
  template <class Real>
  bool read_by_columns(RowList picked, Real* out, std::ptrdiff_t stride) const;
  template <class Real>
  bool read_sparse(RowList picked, Real* out, std::ptrdiff_t stride) const;
  void refuse_non_finite_entries() const;
  [[noreturn]] void refuse(RowList picked) const;

  Table table_;
  std::vector<double> centres_;
  std::vector<double> factors_;
  std::vector<Sequence> sequences_;
  double mean_length_ = 1;
};

}  // namespace hornbeam
