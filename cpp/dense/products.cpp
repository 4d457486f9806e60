#include "dense/products.hpp"

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "core/require.hpp"
#include "core/shards.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {
namespace {

// Reading a number costs about as much as this many multiply-adds.
constexpr double read_cost = 16;

// A chunk of rows should stay in the first-level cache, but be long enough to repay adding to a
// sum.
constexpr std::int32_t chunk_bytes = 24'576;
constexpr std::int32_t max_chunk_rows = 240;

// Columns read at a time for the rows' products.
constexpr std::int32_t slice_columns = 256;

template <class Real>
std::int32_t chunk_rows(const Features& features, std::size_t picked, std::int32_t columns,
                        std::int32_t sum_rows) {
  const std::int32_t cached = chunk_bytes / std::int32_t{sizeof(Real)} / columns;
  // A table in column order is quick to read only by whole lines of rows. Float32 sums are rounded
  // by the chunk, which must then be the same in any order.
  const bool is_free = std::is_same_v<Real, double> && features.has_whole_rows();
  const std::size_t rows = std::min<std::size_t>(
      round_up(std::max(cached, sum_rows), is_free ? 1 : line_size<Real>), max_chunk_rows);
  return static_cast<std::int32_t>(std::clamp<std::size_t>(picked, 1, rows));
}

// Lets a small chunk arrive from memory while the one before it is worked on. GCC would drop a call
// to this, as one that has no effect.
[[gnu::always_inline]] inline void prefetch(const Table& table, RowList rows) {
  if (table.blocks.size() != 1 || rows.empty()) return;
  const Block& block = table.blocks[0];
  const std::ptrdiff_t bytes = (std::ptrdiff_t{rows.back()} - rows[0] + 1) * block.row_stride;
  if (bytes > 2 * std::ptrdiff_t{chunk_bytes} || block.row_stride < block.column_stride) return;
  const std::byte* first = block.data + (rows[0] * block.row_stride);
  for (std::ptrdiff_t at = 0; at < bytes; at += 64) __builtin_prefetch(first + at, 0, 2);
}

// Calls add(rows, first, sum, worker) with each chunk of the picked rows and its shard's sum, which
// comes from make(). The rows have `columns` columns; those past the features' are left to `add`.
template <class Real, class Make, class Add>
auto sum_chunks(Job& job, const Features& features, RowList picked, std::int32_t columns,
                std::int32_t sum_rows, const Make& make, const Add& add) {
  features.check(picked);
  const Shards shards(picked.size(), (read_cost + (sum_rows / 2.0)) * columns,
                      1.0 * sum_rows * columns);
  const std::int32_t chunk_size = chunk_rows<Real>(features, picked.size(), columns, sum_rows);
  std::vector<decltype(make())> sums(shards.count());
  std::vector<Padded<Real>> buffers(shards.threads(job));
  for (auto& sum : sums) sum = make();
  for (auto& buffer : buffers) buffer = Padded<Real>(chunk_size, columns);
  shards.run(job, chunk_size,
             [&](std::size_t shard, int worker, std::size_t first, std::size_t size) {
               const Matrix<Real> rows = some_rows(buffers[worker].view(), 0, size);
               features.read(picked.subspan(first, size), rows.data, rows.stride);
               const RowList later = picked.subspan(first + size);
               prefetch(features.table(), later.first(std::min(size, later.size())));
               add(rows, first, sums[shard], worker);
             });
  return sums;
}

// The same for a sum of `sum_rows` rows, of which those from `first_maximum` on hold maxima.
template <class Add>
std::vector<double> sum_rows_of(Job& job, const Features& features, RowList picked,
                                std::int32_t columns, std::int32_t sum_rows,
                                std::int32_t first_maximum, const Add& add) {
  const auto make = [&] { return Padded<double>(sum_rows, columns); };
  std::vector<double> total(std::size_t{1} * sum_rows * columns);
  for (const auto& sum : sum_chunks<double>(job, features, picked, columns, sum_rows, make, add)) {
    for (std::ptrdiff_t i = 0; i < sum_rows; ++i) {
      double* to = total.data() + (i * columns);
      const double* from = sum.row(i);
      for (std::int32_t j = 0; j < columns; ++j) {
        to[j] = i < first_maximum ? to[j] + from[j] : std::max(to[j], from[j]);
      }
    }
  }
  return total;
}

// A symmetric sum of products of Real factors. It keeps the lower triangle as *strips* of one
// panel's width that start at the diagonal.
template <class Real>
class SymmetricSum {
 public:
  static constexpr std::int32_t panel = panel_size<Real>;

  explicit SymmetricSum(std::int32_t size = 0) : size_(size) {}

  // Adds left * right to the strip at `column`. `left` has a row for each of the strip's. Each
  // product must be added to all strips in turn.
  void add(std::int32_t column, const Factor<Real>& left, const Matrix<const Real>& right) {
    // The thread that first touches the memory pays for it.
    if (strips_.view().data == nullptr) strips_ = {first_row(round_up(size_, panel)), panel, panel};
    if (std::is_same_v<Real, float> && column == 0 && ++products_ % carry_period == 0) carry();
    // The top rows of a strip end before its middle. This many fill whole register tiles.
    constexpr std::int32_t top = panel / 2 / 6 * 6;
    const std::int32_t rows = size_ - column;
    Real* strip = strips_.row(first_row(column));
    add_block(left, some_columns(right, 0, panel / 2), std::min(rows, top), strip);
    if (rows <= top) return;
    add_block({left.data + (top * left.row_stride), left.row_stride, left.column_stride}, right,
              rows - top, strip + (std::ptrdiff_t{top} * panel));
  }

  // The whole matrix that is the total of these.
  static std::vector<double> total(Job& job, const std::vector<SymmetricSum>& sums) {
    job.checkpoint();  // a cancelled loop may have left some without strips
    const std::ptrdiff_t size = sums[0].size_;
    std::vector<double> whole(size * size);
    if (sums[0].strips_.view().data == nullptr) return whole;
    for (std::int32_t column = 0; column < size; column += panel) {
      for (std::int32_t i = column; i < size; ++i) {
        const std::int32_t row = sums[0].first_row(column) + i - column;
        std::array<double, panel> line{};
        for (const SymmetricSum& sum : sums) {
          add_row(sum.strips_, row, line.data());
          if (sum.carried_.view().data != nullptr) add_row(sum.carried_, row, line.data());
        }
        for (std::ptrdiff_t j = column; j <= std::min(i, column + panel - 1); ++j)
          whole[(i * size) + j] = whole[(j * size) + i] = line[j - column];
      }
    }
    return whole;
  }

 private:
  [[nodiscard]] std::int32_t first_row(std::ptrdiff_t column) const {
    const std::ptrdiff_t row = column / panel * (size_ - ((column - panel) / 2));
    require(std::in_range<std::int32_t>(row), "X is too large for a matrix of its products.");
    return static_cast<std::int32_t>(row);
  }

  template <class From>
  static void add_row(const Padded<From>& from, std::int32_t row, double* __restrict to) {
    const From* values = from.row(row);
    for (std::int32_t j = 0; j < panel; ++j) to[j] += values[j];
  }

  void carry() {
    const std::int32_t rows = strips_.view().rows;
    if (carried_.view().data == nullptr) carried_ = {rows, panel, panel};
    for (std::int32_t row = 0; row < rows; ++row) {
      add_row(strips_, row, carried_.row(row));
      std::fill_n(strips_.row(row), panel, Real{0});
    }
  }

  static void add_block(Factor<Real> left, const Matrix<const Real>& right, std::int32_t rows,
                        Real* to) {
    if constexpr (std::is_same_v<Real, double>) {
      kernels().doubles.multiply({left, right, to, panel, {to, panel, rows, right.columns}});
    } else {
      // The product is finished before it is added, so that the larger sum is rounded only once.
      constexpr std::int32_t step = 12;
      alignas(64) std::array<float, std::size_t{step} * panel> product{};
      for (std::ptrdiff_t first = 0; first < rows; first += step) {
        const auto count = static_cast<std::int32_t>(std::min<std::ptrdiff_t>(step, rows - first));
        for (std::int32_t at = 0; at < count * panel; at += line_size<float>)
          __builtin_prefetch(to + (first * panel) + at);
        kernels().floats.multiply(
            {left, right, nullptr, 0, {product.data(), panel, count, right.columns}});
        kernels().floats.add_scaled(to + (first * panel), product.data(), 1, count * panel);
        left.data += step * left.row_stride;
      }
    }
  }

  // Float32 strips are moved into double precision after this many products.
  static constexpr std::int64_t carry_period = 32;

  std::int32_t size_;
  std::int64_t products_ = 0;
  Padded<Real> strips_;
  Padded<double> carried_;
};

template <class Real>
std::vector<double> gram_in(Job& job, const Features& features, RowList picked,
                            std::span<const double> weights, std::span<const double> targets) {
  constexpr std::int32_t panel = panel_size<Real>;
  const auto outputs =
      static_cast<std::int32_t>(targets.size() / std::max<std::size_t>(picked.size(), 1));
  const std::int32_t size = features.columns() + 1 + outputs;
  std::vector<Padded<Real>> panels(job.threads());
  const auto add = [&](const Matrix<Real>& rows, std::size_t first, SymmetricSum<Real>& sum,
                       int worker) {
    Padded<Real>& weighted = panels[worker];
    if (weighted.view().rows < rows.rows) weighted = {rows.rows, panel};
    Real* const ones = rows.data + features.columns();
    for (std::ptrdiff_t i = 0; i < rows.rows; ++i) ones[i * rows.stride] = 1;
    for (std::ptrdiff_t k = 0; k < outputs; ++k) {
      for (std::ptrdiff_t i = 0; i < rows.rows; ++i)
        ones[(i * rows.stride) + 1 + k] = static_cast<Real>(targets[((first + i) * outputs) + k]);
    }
    for (std::int32_t column = 0; column < size; column += panel) {
      const std::int32_t width = std::min(panel, size - column);
      Matrix<Real> right = some_columns(rows, column, width);
      // Long rows are copied even without weights: the kernel reads a packed panel faster.
      if (!weights.empty() || size > 2 * panel) {
        for (std::ptrdiff_t i = 0; i < rows.rows; ++i) {
          const Real* __restrict from = right.data + (i * right.stride);
          Real* __restrict to = weighted.row(i);
          const auto weight = static_cast<Real>(weights.empty() ? 1 : weights[first + i]);
          for (std::int32_t j = 0; j < width; j += line_size<Real>) {
            for (std::int32_t k = j; k < j + line_size<Real>; ++k) to[k] = from[k] * weight;
          }
        }
        right = some_columns(some_rows(weighted.view(), 0, rows.rows), 0, width);
      }
      sum.add(column, transposed(constant(some_columns(rows, column, size))), constant(right));
    }
  };
  const auto make = [&] { return SymmetricSum<Real>(size); };
  return SymmetricSum<Real>::total(job,
                                   sum_chunks<Real>(job, features, picked, size, size, make, add));
}

Features slice_of(const Table& table, Scaling scaling, std::int32_t first, std::int32_t count) {
  Table slice{table.rows, count, {}};
  for (std::int32_t column = first; column < first + count; column += slice.blocks.back().columns) {
    Block block = table.block_of(column);
    block.data += (column - block.first_column) * block.column_stride;
    block.first_column = column - first;
    block.columns = std::min(block.columns, count);
    slice.blocks.push_back(block);
  }
  return {std::move(slice),
          {scaling.centres.subspan(first, count), scaling.factors.subspan(first, count)}};
}

template <class Real>
std::vector<double> row_products_in(Job& job, const Table& table, Scaling scaling, RowList picked) {
  constexpr std::int32_t panel = panel_size<Real>;
  const auto size = static_cast<std::int32_t>(picked.size());
  const Shards shards(table.columns, (read_cost + (size / 2.0)) * size, 1.0 * size * size);
  std::vector<SymmetricSum<Real>> sums(shards.count());
  for (auto& sum : sums) sum = SymmetricSum<Real>(size);
  struct Scratch {
    Padded<Real> rows;
    Padded<Real> turned;
  };
  std::vector<Scratch> scratch(shards.threads(job));
  const auto add = [&](std::size_t shard, int worker, std::size_t first, std::size_t count) {
    auto& [rows, turned] = scratch[worker];
    if (rows.view().data == nullptr) {
      rows = {static_cast<std::int32_t>(round_up(size, line_size<Real>)), slice_columns};
      turned = {slice_columns, panel};
    }
    const auto depth = static_cast<std::int32_t>(count);
    slice_of(table, scaling, static_cast<std::int32_t>(first), depth)
        .read(picked, rows.row(0), rows.view().stride);
    for (std::int32_t column = 0; column < size; column += panel) {
      const Matrix<const Real> part{rows.row(column), rows.view().stride,
                                    std::min(panel, size - column), depth};
      kernels().dense<Real>().transpose(part, turned.row(0), panel);
      sums[shard].add(column, as_factor(part), {turned.row(0), panel, depth, part.rows});
    }
  };
  shards.run(job, slice_columns, add);
  return SymmetricSum<Real>::total(job, sums);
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
  return sum_rows_of(job, features, picked, features.columns(), 4, 2, add);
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
  sum_rows_of(job, features, picked, features.columns(), 1, 1, add);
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
  return sum_rows_of(job, features, picked, features.columns(), width, width, add);
}

std::vector<double> project_residuals(Job& job, const Features& features, RowList picked,
                                      std::span<const double> weights,
                                      std::span<const double> targets,
                                      std::span<const double> coefficients) {
  const std::int32_t size = features.columns() + 1;
  const auto outputs = static_cast<std::int32_t>(coefficients.size() / size);
  require(weights.size() == picked.size() && targets.size() == picked.size() * outputs &&
              coefficients.size() % size == 0,
          "The weights, targets or coefficients do not match X.");
  const Padded<double> models(outputs, size);
  for (std::int32_t k = 0; k < outputs; ++k)
    std::ranges::copy(coefficients.subspan(std::size_t{1} * k * size, size), models.row(k));
  std::vector<Padded<double>> residuals(job.threads());
  const auto add = [&](const Matrix<double>& rows, std::size_t first, Padded<double>& sum,
                       int worker) {
    Padded<double>& amounts = residuals[worker];
    if (amounts.view().columns < rows.rows) amounts = {outputs + 1, rows.rows};
    for (std::ptrdiff_t i = 0; i < rows.rows; ++i) {
      rows.data[(i * rows.stride) + size - 1] = 1;
      amounts.row(outputs)[i] = weights[first + i];
    }
    for (std::int32_t k = 0; k < outputs; ++k) {
      double* amount = amounts.row(k);
      kernels().doubles.dot_rows(constant(rows), models.row(k), 0, amount, 1);
      for (std::ptrdiff_t i = 0; i < rows.rows; ++i)
        amount[i] = weights[first + i] * (targets[((first + i) * outputs) + k] - amount[i]);
    }
    const Matrix<double>& out = sum.view();
    kernels().doubles.multiply(
        {as_factor(constant(amounts.view())), constant(rows), out.data, out.stride, out});
  };
  return sum_rows_of(job, features, picked, size, outputs + 1, outputs + 1, add);
}

std::vector<double> row_products(Job& job, const Table& table, Scaling scaling, RowList picked,
                                 bool single) {
  require(!table.is_sparse() && !scaling.centres.empty(), "Expected dense, scaled columns.");
  const Features features(table, scaling);
  features.check(picked);
  try {
    return (single ? row_products_in<float> : row_products_in<double>)(job, table, scaling, picked);
  } catch (const BadCell&) {
    squared_norms(job, features, picked);  // finds the cell again, under its own column's number
    throw;
  }
}

}  // namespace hornbeam
