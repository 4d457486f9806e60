// One row at a time, dense or sparse, for the solvers that visit rows in random order.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>

#include "core/job.hpp"
#include "dense/features.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {

// The vectors that a dense row meets must be padded.
class DenseRow {
 public:
  DenseRow(const double* values, std::int32_t size, const DenseKernels<double>& kernels)
      : row_{values, 0, 1, size}, kernels_(kernels) {}

  double dot(const double* weights) const {
    double total = 0;
    kernels_.dot_rows(row_, weights, 0, &total, 0);
    return total;
  }

  [[nodiscard]] double squared_norm() const { return dot(row_.data); }

  void add_to(double* weights, double factor) const {
    kernels_.add_scaled(weights, row_.data, factor, row_.columns);
  }

  template <class Visit>
  void for_each_column(const Visit& visit) const {
    for (std::int32_t column = 0; column < row_.columns; ++column) visit(column);
  }

 private:
  Matrix<const double> row_;
  const DenseKernels<double>& kernels_;
};

class SparseRow {
 public:
  SparseRow(const SparseRows& rows, std::int32_t row)
      : rows_(rows), begin_(rows.starts[row]), end_(rows.starts[row + 1]) {}

  double dot(const double* weights) const {
    const auto term = [&](std::int64_t i) { return rows_.values[i] * weights[rows_.columns[i]]; };
    double total = 0;
    auto i = begin_;
    for (; i + 4 <= end_; i += 4) total += (term(i) + term(i + 1)) + (term(i + 2) + term(i + 3));
    // The last few are added without a loop, whose length could not be predicted.
    for (std::int64_t k = 0; k < 3 && begin_ < end_; ++k)
      total += term(std::min(i + k, end_ - 1)) * static_cast<double>(i + k < end_);
    return total;
  }

  [[nodiscard]] double squared_norm() const {
    return std::inner_product(rows_.values + begin_, rows_.values + end_, rows_.values + begin_,
                              0.0);
  }

  void add_to(double* weights, double factor) const {
    for (auto i = begin_; i < end_; ++i) weights[rows_.columns[i]] += factor * rows_.values[i];
  }

  template <class Visit>
  void for_each_column(const Visit& visit) const {
    for (auto i = begin_; i < end_; ++i) visit(rows_.columns[i]);
  }

 private:
  const SparseRows& rows_;
  std::int64_t begin_;
  std::int64_t end_;
};

// Reads dense rows a chunk at a time, and fetches sparse ones a few ahead, to hide cache misses.
class RowReader {
 public:
  static constexpr std::int32_t max_chunk_rows = 32;

  explicit RowReader(const Features& features)
      : features_(features),
        fetched_entries_(features.row_size() * features.rows() < cached_entries
                             ? 0
                             : std::min<std::int64_t>(std::llround(features.row_size()) + 8, 128)),
        chunk_rows_(features.is_sparse()
                        ? max_chunk_rows
                        : std::clamp(chunk_cells / features.columns(), 1, max_chunk_rows)),
        buffer_(features.is_sparse() ? 0 : chunk_rows_, features.columns()) {}

  // Calls visit(chunk, row_at) for each chunk of `order`, where row_at(i) is the row chunk[i].
  template <class Visit>
  void for_each_chunk(Job& job, RowList order, const Visit& visit) const {
    const DenseKernels<double>& dense = kernels().doubles;
    const std::size_t step = chunk_rows_;
    for (std::size_t first = 0, chunks = 0; first < order.size(); first += step) {
      if (++chunks % 8 == 0) job.checkpoint();
      const RowList chunk = order.subspan(first, std::min(step, order.size() - first));
      if (features_.is_sparse()) {
        const SparseRows sparse = features_.sparse_rows(chunk);
        const std::int64_t entries = sparse.starts[features_.rows()];
        const auto later = [&](std::size_t i) {
          return sparse.starts + order[std::min(first + i, order.size() - 1)];
        };
        visit(chunk, [&](std::size_t i) {
          __builtin_prefetch(later(i + (2 * rows_ahead)));
          const std::int64_t begin = *later(i + rows_ahead);
          for (std::int64_t k = 0; k < fetched_entries_; k += 16) {
            const std::int64_t at = std::min(begin + k, entries);
            __builtin_prefetch(sparse.columns + at);
            __builtin_prefetch(sparse.values + at);
            __builtin_prefetch(sparse.values + std::min(at + 8, entries));
          }
          return SparseRow(sparse, chunk[i]);
        });
      } else {
        features_.read(chunk, buffer_.row(0), buffer_.view().stride);
        visit(chunk,
              [&](std::size_t i) { return DenseRow(buffer_.row(i), features_.columns(), dense); });
      }
    }
  }

 private:
  static constexpr std::int32_t chunk_cells = 4096;
  static constexpr std::size_t rows_ahead = 4;
  static constexpr double cached_entries = 150'000;  // a smaller table needs no fetching

  const Features& features_;
  std::int64_t
      fetched_entries_;  // of each sparse row: a fixed number, so that the loop is predicted
  std::int32_t chunk_rows_;
  Padded<double> buffer_;
};

}  // namespace hornbeam
