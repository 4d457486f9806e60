// One row at a time, dense or sparse, for the solvers that visit rows in random order.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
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

inline DenseRow row_of(const Padded<double>& matrix, std::int32_t index = 0) {
  return {matrix.row(index), matrix.view().columns, kernels().doubles};
}

inline Padded<double> padded_copy(std::span<const double> values) {
  Padded<double> copy(1, static_cast<std::int32_t>(values.size()));
  std::ranges::copy(values, copy.row(0));
  return copy;
}

// A row's columns must differ from each other.
class CsrRow {
 public:
  CsrRow() = default;
  CsrRow(const SparseRows& rows, std::int32_t row)
      : columns_(rows.columns),
        values_(rows.values),
        begin_(rows.starts[row]),
        end_(rows.starts[row + 1]) {}

  double dot(const double* weights) const {
    if (end_ < 4) {
      double total = 0;
      for (auto i = begin_; i < end_; ++i) total += values_[i] * weights[columns_[i]];
      return total;
    }
    const auto terms = [&](std::int64_t i) { return pair_at(values_ + i) * gather(weights, i); };
    Pair total{};
    auto i = begin_;
    for (; i + 4 < end_; i += 4) total += terms(i) + terms(i + 2);
    // A loop over the rest could not be predicted. So the table's four entries before the row's end
    // are taken, and those already added, or of earlier rows, are masked.
    static constexpr std::array<std::int64_t, 8> masks{0, 0, 0, 0, -1, -1, -1, -1};
    const auto masked = [&](std::int64_t k) {
      PairBits mask;
      std::memcpy(&mask, masks.data() + (end_ - i) + k, sizeof(mask));
      return std::bit_cast<Pair>(std::bit_cast<PairBits>(terms(end_ - 4 + k)) & mask);
    };
    total += masked(0) + masked(2);
    return total[0] + total[1];
  }

  [[nodiscard]] double squared_norm() const {
    return std::inner_product(values_ + begin_, values_ + end_, values_ + begin_, 0.0);
  }

  void add_to(double* weights, double factor) const {
    auto i = begin_;
    for (; i + 4 <= end_; i += 4) {
      const Pair low = gather(weights, i) + (factor * pair_at(values_ + i));
      const Pair high = gather(weights, i + 2) + (factor * pair_at(values_ + i + 2));
      weights[columns_[i]] = low[0];
      weights[columns_[i + 1]] = low[1];
      weights[columns_[i + 2]] = high[0];
      weights[columns_[i + 3]] = high[1];
    }
    for (; i < end_; ++i) weights[columns_[i]] += factor * values_[i];
  }

  template <class Visit>
  void for_each_column(const Visit& visit) const {
    for (auto i = begin_; i < end_; ++i) visit(columns_[i]);
  }

  // Asks for the first `entries`. A fixed number keeps this loop predictable.
  [[gnu::always_inline]] void prefetch(std::int64_t entries) const {
    for (std::int64_t k = 0; k < entries; k += 16) {
      const std::int64_t at = std::min(begin_ + k, end_);
      __builtin_prefetch(columns_ + at);
      __builtin_prefetch(values_ + at);
      __builtin_prefetch(values_ + std::min(at + 8, end_));
    }
  }

 private:
  // Every processor has vectors of this size.
  using Pair = double __attribute__((vector_size(16)));
  using PairBits = std::int64_t __attribute__((vector_size(16)));

  static Pair pair_at(const double* values) { return Pair{values[0], values[1]}; }
  Pair gather(const double* weights, std::int64_t i) const {
    return Pair{weights[columns_[i]], weights[columns_[i + 1]]};
  }

  const std::int32_t* columns_ = nullptr;
  const double* values_ = nullptr;
  std::int64_t begin_ = 0;
  std::int64_t end_ = 0;
};

// Reads or fetches shuffled rows a chunk at a time, so that their cache misses overlap.
class RowReader {
 public:
  static constexpr std::int32_t max_chunk_rows = 32;

  explicit RowReader(const Features& features)
      : features_(features),
        chunk_rows_(features.is_sparse()
                        ? max_chunk_rows
                        : std::clamp(chunk_cells / features.columns(), 1, max_chunk_rows)),
        buffer_(features.is_sparse() ? 0 : chunk_rows_, features.columns()) {}

  // Calls visit(chunk, row_at) for each chunk of `order`, where row_at(i) is the row chunk[i].
  template <class Visit>
  void for_each_chunk(Job& job, RowList order, const Visit& visit) const {
    const DenseKernels<double>& dense = kernels().doubles;
    const std::size_t step = chunk_rows_;
    const double row_size = features_.row_size();
    const bool is_cached = row_size * static_cast<double>(order.size()) < cached_entries;
    const auto fetched_entries =
        static_cast<std::int64_t>(is_cached ? 0 : std::min(row_size + 4, 128.0));
    std::array<CsrRow, max_chunk_rows> sparse_rows;
    for (std::size_t first = 0, chunks = 0; first < order.size(); first += step) {
      if (++chunks % 16 == 0) job.checkpoint();
      const RowList chunk = order.subspan(first, std::min(step, order.size() - first));
      if (features_.is_sparse()) {
        const SparseRows sparse = features_.sparse_rows(chunk);
        for (std::size_t i = 0; i < chunk.size(); ++i) {
          __builtin_prefetch(sparse.starts + order[std::min(first + step + i, order.size() - 1)]);
          sparse_rows[i] = CsrRow(sparse, chunk[i]);
          sparse_rows[i].prefetch(fetched_entries);
        }
        visit(chunk, [&](std::size_t i) -> const CsrRow& { return sparse_rows[i]; });
      } else {
        features_.read(chunk, buffer_.row(0), buffer_.view().stride);
        visit(chunk,
              [&](std::size_t i) { return DenseRow(buffer_.row(i), features_.columns(), dense); });
      }
    }
  }

 private:
  static constexpr std::int32_t chunk_cells = 4096;
  static constexpr double cached_entries = 75'000;  // so few need no fetching

  const Features& features_;
  std::int32_t chunk_rows_;
  Padded<double> buffer_;
};

}  // namespace hornbeam
