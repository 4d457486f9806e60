#include "linear/design.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/buffer.hpp"
#include "core/parallel.hpp"
#include "core/require.hpp"
#include "linear/rows.hpp"

namespace hornbeam {
namespace {

constexpr double cells_per_thread = 100'000;

// Holds X'r in place of r.
class GramResidual final : public Residual {
 public:
  GramResidual(const Padded<double>& gram, std::span<const double> target)
      : gram_(gram), correlations_(padded_copy(target)), squared_norm_(target.back()) {}

  [[nodiscard]] double correlation(std::int32_t column) const override {
    return correlations_.row(0)[column];
  }
  [[nodiscard]] double squared_norm() const override { return std::max(squared_norm_, 0.0); }
  void move(std::int32_t column, double change) override {
    squared_norm_ += change * ((change * gram_.row(column)[column]) - (2 * correlation(column)));
    row_of(gram_, column).add_to(correlations_.row(0), -change);
  }

 private:
  const Padded<double>& gram_;
  Padded<double> correlations_;
  double squared_norm_;
};

class GramDesign final : public Design {
 public:
  explicit GramDesign(const Matrix<const double>& gram) : gram_(gram.rows, gram.columns) {
    column_size = 1;
    for (std::int32_t j = 0; j < gram.rows; ++j) {
      std::copy_n(gram.data + (j * gram.stride), gram.columns, gram_.row(j));
      squared_norms.push_back(gram_.row(j)[j]);
    }
  }

  [[nodiscard]] std::unique_ptr<Residual> start(std::span<const double> target) const override {
    require(target.size() == squared_norms.size() + 1, "The target does not match X.");
    return std::make_unique<GramResidual>(gram_, target);
  }

 private:
  Padded<double> gram_;
};

class DenseResidual final : public Residual {
 public:
  DenseResidual(const Padded<double>& columns, std::span<const double> target)
      : columns_(columns), values_(padded_copy(target)) {}

  [[nodiscard]] double correlation(std::int32_t column) const override {
    return row_of(columns_, column).dot(values_.row(0));
  }
  [[nodiscard]] double squared_norm() const override { return row_of(values_, 0).squared_norm(); }
  void move(std::int32_t column, double change) override {
    row_of(columns_, column).add_to(values_.row(0), -change);
  }

 private:
  const Padded<double>& columns_;
  Padded<double> values_;
};

class DenseDesign final : public Design {
 public:
  DenseDesign(Job& job, const Features& features, RowList picked, std::span<const double> roots) {
    constexpr std::int32_t line = line_size<double>;
    const std::int32_t columns = features.columns();
    const auto rows = static_cast<std::int32_t>(picked.size());
    column_size = rows;
    columns_ = Padded<double>(static_cast<std::int32_t>(round_up(columns, line)), rows);
    columns_.touch(job);
    const int threads = job.threads_for(column_size * columns, cells_per_thread);
    std::vector<Padded<double>> buffers(threads);
    constexpr std::int32_t chunk = 2 * line;
    parallel_for(job, (rows + chunk - 1) / chunk, threads, [&](std::size_t task, int worker) {
      const std::size_t first = task * chunk;
      const std::size_t count = std::min<std::size_t>(chunk, rows - first);
      Padded<double>& buffer = buffers[worker];
      if (buffer.view().data == nullptr || count < chunk) buffer = Padded<double>(chunk, columns);
      features.read(picked.subspan(first, count), buffer.row(0), buffer.view().stride);
      for (std::size_t i = 0; i < count; ++i) {
        const double root = roots[first + i];
        for (double& value : std::span(buffer.row(i), columns)) value *= root;
      }
      kernels().doubles.transpose(constant(some_rows(buffer.view(), 0, count)),
                                  columns_.row(0) + first, columns_.view().stride);
    });
    squared_norms.resize(columns);
    parallel_for(job, (columns + 63) / 64, threads, [&](std::int32_t task, int /*worker*/) {
      for (std::int32_t j = task * 64; j < std::min(columns, (task + 1) * 64); ++j)
        squared_norms[j] = row_of(columns_, j).squared_norm();
    });
  }

  [[nodiscard]] std::unique_ptr<Residual> start(std::span<const double> target) const override {
    require(std::ssize(target) == columns_.view().columns, "The target does not match X.");
    return std::make_unique<DenseResidual>(columns_, target);
  }

 private:
  Padded<double> columns_;
};

// Holds the residual of the uncentred columns. The true one is that plus `shift_` in every row.
class SparseResidual final : public Residual {
 public:
  SparseResidual(const SparseRows& columns, std::span<const double> means,
                 std::span<const double> target)
      : columns_(columns), means_(means), values_(padded_copy(target)) {}

  [[nodiscard]] double correlation(std::int32_t column) const override {
    return CsrRow(columns_, column).dot(values_.row(0)) + (means_[column] * shift_);
  }
  [[nodiscard]] double squared_norm() const override {
    return std::max(row_of(values_, 0).squared_norm() - (shift_ * shift_), 0.0);
  }
  void move(std::int32_t column, double change) override {
    CsrRow(columns_, column).add_to(values_.row(0), -change);
    shift_ += change * means_[column];
  }

 private:
  SparseRows columns_;
  std::span<const double> means_;
  Padded<double> values_;
  double shift_ = 0;
};

class SparseDesign final : public Design {
 public:
  SparseDesign(Job& job, const Features& features, RowList picked, std::span<const double> roots,
               std::span<const double> means)
      : rows_(picked.size()), starts_(features.columns() + 2), means_(means.begin(), means.end()) {
    const SparseCells& cells = features.table().sparse;
    const auto for_each_entry = [&](const auto& visit) {
      for (std::size_t i = 0; i < picked.size(); ++i) {
        if (i % 1024 == 0) job.checkpoint();
        const std::int64_t end = cells.starts[picked[i] + 1];
        for (std::int64_t at = cells.starts[picked[i]]; at < end; ++at) visit(i, at);
      }
    };
    // A counting sort. Placing the entries moves each column's start one place down.
    for_each_entry([&](std::size_t, std::int64_t at) { ++starts_[cells.indices[at] + 2]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    std::int32_t* indices = indices_.reserve(starts_.back() + 1);
    double* values = values_.reserve(starts_.back() + 1);
    for_each_entry([&](std::size_t i, std::int64_t at) {
      const std::int64_t place = starts_[cells.indices[at] + 1]++;
      indices[place] = static_cast<std::int32_t>(i);
      values[place] = cells.values[at] * roots[i];
    });
    columns_ = {starts_.data(), indices, values, nullptr};
    column_size = 4.0 * static_cast<double>(starts_.back()) / features.columns();
    for (std::int32_t j = 0; j < features.columns(); ++j) {
      const double squares = CsrRow(columns_, j).squared_norm();
      require(std::isfinite(squares), "X has values too large for least squares.");
      const double centred = squares - (means[j] * means[j]);
      squared_norms.push_back(centred > 1e-12 * squares ? centred : 0);
    }
  }

  [[nodiscard]] std::unique_ptr<Residual> start(std::span<const double> target) const override {
    require(target.size() == rows_, "The target does not match X.");
    return std::make_unique<SparseResidual>(columns_, means_, target);
  }

 private:
  std::size_t rows_;
  std::vector<std::int64_t> starts_;
  Buffer<std::int32_t> indices_;
  Buffer<double> values_;
  SparseRows columns_{};
  std::vector<double> means_;
};

class ExtendedResidual final : public Residual {
 public:
  ExtendedResidual(std::unique_ptr<Residual> others, std::span<const double> row, double target)
      : others_(std::move(others)), row_(row), last_(target) {}

  [[nodiscard]] double correlation(std::int32_t column) const override {
    return others_->correlation(column) + (row_[column] * last_);
  }
  [[nodiscard]] double squared_norm() const override {
    return others_->squared_norm() + (last_ * last_);
  }
  void move(std::int32_t column, double change) override {
    others_->move(column, change);
    last_ -= change * row_[column];
  }

 private:
  std::unique_ptr<Residual> others_;
  std::span<const double> row_;
  double last_;
};

class ExtendedDesign final : public Design {
 public:
  ExtendedDesign(const Design& others, std::span<const double> row)
      : others_(others), row_(row.begin(), row.end()) {
    column_size = others.column_size;
    squared_norms = others.squared_norms;
    for (std::size_t j = 0; j < row.size(); ++j) squared_norms[j] += row[j] * row[j];
  }

  [[nodiscard]] std::unique_ptr<Residual> start(std::span<const double> target) const override {
    require(!target.empty(), "The target does not match X.");
    return std::make_unique<ExtendedResidual>(others_.start(target.first(target.size() - 1)), row_,
                                              target.back());
  }

 private:
  const Design& others_;
  std::vector<double> row_;
};

}  // namespace

std::unique_ptr<Design> gram_design(const Matrix<const double>& gram) {
  require(gram.rows == gram.columns, "Expected a square matrix.");
  return std::make_unique<GramDesign>(gram);
}

std::unique_ptr<Design> column_design(Job& job, const Features& features, RowList picked,
                                      std::span<const double> roots,
                                      std::span<const double> means) {
  features.check(picked);
  require(roots.size() == picked.size() && std::ssize(means) == features.columns(),
          "Each row needs a weight, and each column a mean.");
  if (features.is_sparse())
    return std::make_unique<SparseDesign>(job, features, picked, roots, means);
  return std::make_unique<DenseDesign>(job, features, picked, roots);
}

std::unique_ptr<Design> extended_design(const Design& design, std::span<const double> row) {
  require(row.size() == design.squared_norms.size(), "The row does not match the columns of X.");
  return std::make_unique<ExtendedDesign>(design, row);
}

}  // namespace hornbeam
