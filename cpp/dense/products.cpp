#include "dense/products.hpp"

#include <algorithm>
#include <functional>

#include "core/require.hpp"
#include "core/shards.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {
namespace {

// Reading a number costs about as much as this many multiply-adds.
constexpr double read_cost = 16;

// Rows read at a time: as many as stay in the second-level cache, but for a large sum enough to
// amortise adding to it.
std::int32_t chunk_rows(std::size_t picked, std::int32_t columns, std::int32_t sum_rows) {
  const std::size_t rows = std::clamp(std::max(16'384 / columns, sum_rows), 8, 240);
  return static_cast<std::int32_t>(std::clamp<std::size_t>(picked, 1, rows));
}

// Calls add(rows, first, sum, worker) with each chunk of the picked rows and its shard's sum.
// The rows have `columns` columns, of which those past the features' are left to `add`.
template <class Real, class Add>
std::vector<Padded<double>> sum_chunks(Job& job, const Features& features, RowList picked,
                                       std::int32_t columns, std::int32_t sum_rows,
                                       const Add& add) {
  features.check(picked);
  const Shards shards(picked.size(), (read_cost + (sum_rows / 2.0)) * columns,
                      1.0 * sum_rows * columns);
  const std::int32_t chunk_size = chunk_rows(picked.size(), columns, sum_rows);
  std::vector<Padded<double>> sums(shards.count());
  std::vector<Padded<Real>> buffers(shards.threads(job));
  for (auto& sum : sums) sum = Padded<double>(sum_rows, columns);
  for (auto& buffer : buffers) buffer = Padded<Real>(chunk_size, columns);
  shards.run(job, chunk_size,
             [&](std::size_t shard, int worker, std::size_t first, std::size_t size) {
               const Matrix<Real> rows = some_rows(buffers[worker].view(), 0, size);
               features.read(picked.subspan(first, size), rows.data, rows.stride);
               add(rows, first, sums[shard], worker);
             });
  return sums;
}

// Adds the shards' sums, or takes the larger from row `first_maximum` on.
std::vector<double> combine(const std::vector<Padded<double>>& sums, std::int32_t first_maximum) {
  const auto [data, stride, rows, columns] = sums[0].view();
  std::vector<double> total(std::size_t{1} * rows * columns);
  for (const Padded<double>& sum : sums) {
    for (std::ptrdiff_t i = 0; i < rows; ++i) {
      double* to = total.data() + (i * columns);
      const double* from = sum.row(i);
      for (std::int32_t j = 0; j < columns; ++j) {
        to[j] = i < first_maximum ? to[j] + from[j] : std::max(to[j], from[j]);
      }
    }
  }
  return total;
}

template <class Real>
std::vector<double> gram_in(Job& job, const Features& features, RowList picked,
                            std::span<const double> weights, std::span<const double> targets) {
  constexpr std::int32_t panel = panel_size<Real>;
  const auto outputs =
      static_cast<std::int32_t>(targets.size() / std::max<std::size_t>(picked.size(), 1));
  const std::int32_t size = features.columns() + 1 + outputs;
  const std::int32_t chunk_size = chunk_rows(picked.size(), size, size);
  struct Scratch {
    Padded<Real> weighted;
    Padded<Real> product;
  };
  std::vector<Scratch> scratch(job.threads());
  const auto add = [&](const Matrix<Real>& rows, std::size_t first, Padded<double>& sum,
                       int worker) {
    auto& [weighted, product] = scratch[worker];
    if (weighted.view().data == nullptr) scratch[worker] = {{chunk_size, panel}, {size, panel}};
    Real* const ones = rows.data + features.columns();
    for (std::ptrdiff_t i = 0; i < rows.rows; ++i) ones[i * rows.stride] = 1;
    for (std::ptrdiff_t k = 0; k < outputs; ++k) {
      for (std::ptrdiff_t i = 0; i < rows.rows; ++i)
        ones[(i * rows.stride) + 1 + k] = static_cast<Real>(targets[((first + i) * outputs) + k]);
    }
    // Only the lower triangle's panels are computed.
    for (std::int32_t column = 0; column < size; column += panel) {
      const std::int32_t width = std::min(panel, size - column);
      Matrix<Real> right = some_columns(rows, column, width);
      // Long rows are copied even without weights: the kernel reads a packed panel faster.
      if (!weights.empty() || size > panel) {
        for (std::ptrdiff_t i = 0; i < rows.rows; ++i) {
          const Real* __restrict from = right.data + (i * right.stride);
          Real* __restrict to = weighted.row(i);
          const auto weight = static_cast<Real>(weights.empty() ? 1 : weights[first + i]);
          for (std::int32_t j = 0; j < width; j += line_size<Real>) {
            for (std::int32_t k = j; k < j + line_size<Real>; ++k) to[k] = from[k] * weight;
          }
        }
        right = some_rows(weighted.view(), 0, rows.rows);
      }
      const Matrix<Real> out = some_columns(some_rows(product.view(), 0, size - column), 0, width);
      kernels().dense<Real>().multiply({transposed(constant(some_columns(rows, column, size))),
                                        constant(right), nullptr, 0, out});
      for (std::int32_t i = 0; i < out.rows; ++i) {
        double* to = sum.row(column + i) + column;
        std::transform(to, to + width, product.row(i), to, std::plus{});
      }
    }
  };
  std::vector<double> total =
      combine(sum_chunks<Real>(job, features, picked, size, size, add), size);
  for (std::size_t i = 0; i < static_cast<std::size_t>(size); ++i) {
    for (std::size_t j = 0; j < i; ++j) total[(j * size) + i] = total[(i * size) + j];
  }
  return total;
}

}  // namespace

std::vector<double> column_sums(Job& job, const Features& features, RowList picked,
                                std::span<const double> weights) {
  require(weights.size() == picked.size(), "Each row needs a weight.");
  const Padded<double> centres(1, features.columns());
  std::ranges::copy(features.centres(), centres.row(0));
  const auto add = [&](const Matrix<double>& rows, std::size_t first, Padded<double>& sum, int) {
    kernels().add_column_sums(constant(rows), weights.data() + first, centres.row(0),
                              {sum.row(0), sum.row(1), sum.row(2), sum.row(3)});
  };
  return combine(sum_chunks<double>(job, features, picked, features.columns(), 4, add), 2);
}

std::vector<double> squared_norms(Job& job, const Features& features, RowList picked) {
  std::vector<double> norms(picked.size());
  if (features.is_sparse()) {
    features.check(picked);
    std::ranges::transform(picked, norms.begin(), [&](std::int32_t row) {
      return features.table().sparse.squared_norm(row);
    });
    return norms;
  }
  const auto add = [&](const Matrix<double>& rows, std::size_t first, Padded<double>&, int) {
    const auto dot_rows = kernels().dense<double>().dot_rows;
    for (std::ptrdiff_t i = 0; i < rows.rows; ++i) {
      const Matrix<const double> row = constant(some_rows(rows, i, 1));
      dot_rows(row, row.data, 0, &norms[first + i], 0);
    }
  };
  sum_chunks<double>(job, features, picked, features.columns(), 1, add);
  return norms;
}

std::vector<double> gram(Job& job, const Features& features, RowList picked,
                         std::span<const double> weights, std::span<const double> targets,
                         bool single) {
  require(weights.empty() || weights.size() == picked.size(), "Each row needs a weight.");
  require(targets.empty() || (!picked.empty() && targets.size() % picked.size() == 0 &&
                              targets.size() / picked.size() <= Table::max_columns),
          "Each row needs its targets.");
  return (single ? gram_in<float> : gram_in<double>)(job, features, picked, weights, targets);
}

std::vector<double> project(Job& job, const Features& features, RowList picked,
                            std::span<const double> targets, std::int32_t width, bool squared) {
  require(width > 0 && targets.size() == picked.size() * width, "Each row needs its targets.");
  const auto add = [&](const Matrix<double>& rows, std::size_t first, Padded<double>& sum, int) {
    for (std::ptrdiff_t i = 0; squared && i < rows.rows * rows.stride; ++i) {
      rows.data[i] *= rows.data[i];
    }
    const Matrix<double>& out = sum.view();
    kernels().dense<double>().multiply(
        {{targets.data() + (first * width), 1, width}, constant(rows), out.data, out.stride, out});
  };
  return combine(sum_chunks<double>(job, features, picked, features.columns(), width, add), width);
}

}  // namespace hornbeam
