#include "dense/features.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "core/require.hpp"

namespace hornbeam {
namespace {

// Columns are read this many rows at a time, so that the lines being written stay in cache.
constexpr std::int32_t rows_together = 64;

constexpr std::int32_t only_run = 0;

// Null if the dtype has none.
template <class Real>
Standardise<Real> kernel_for(Dtype dtype) {
  const DenseKernels<Real>& dense = kernels().dense<Real>();
  return dtype == Dtype::f32   ? dense.standardise_floats
         : dtype == Dtype::f64 ? dense.standardise_doubles
         : dtype == Dtype::u8  ? dense.standardise_bytes
                               : nullptr;
}

std::ptrdiff_t size_of(const Block& block) {
  return block.visit([]<class T>(Cells<T>) { return std::ptrdiff_t{sizeof(T)}; });
}

Runs rows_of(const Block& block, RowList picked) {
  return {block.data, block.row_stride, picked.data(), static_cast<std::int32_t>(picked.size()),
          block.columns};
}

bool is_consecutive(RowList picked) {
  const auto breaks = [](std::int32_t row, std::int32_t next) { return next != row + 1; };
  return std::ranges::adjacent_find(picked, breaks) == picked.end();
}

bool are_finite(std::span<const double> values) {
  return kernels().scans.are_finite_doubles(values.data(), values.size());
}

void refuse_unless_finite(double value, const Table& table, std::int64_t row, std::int32_t column) {
  if (std::isfinite(value)) return;
  refuse_cell(table, row, column, std::isnan(value) ? "NaN" : "infinity",
              "This model needs finite numbers: fill in the missing value, for example with "
              "sklearn.impute.SimpleImputer, or drop the row.");
}

}  // namespace

Features::Features(Table table, Scaling scaling, SparseCheck sparse_check)
    : table_(std::move(table)) {
  keep(scaling);
  if (table_.is_sparse() && sparse_check == SparseCheck::at_once) refuse_non_finite_entries();
}

void Features::refuse_non_finite_entries() const {
  const SparseCells& cells = table_.sparse;
  if (are_finite(cells.values.first(cells.starts.back()))) return;
  for (std::int32_t row = 0; row < rows(); ++row) {
    for (std::int64_t entry = cells.starts[row]; entry < cells.starts[row + 1]; ++entry) {
      refuse_unless_finite(cells.values[entry], table_, row, cells.indices[entry]);
    }
  }
}

void Features::keep(Scaling scaling) {
  require(table_.rows < std::numeric_limits<std::int32_t>::max(),
          "This model takes fewer than 2,147,483,647 rows at a time.");
  require(columns() > 0 && columns() <= Table::max_columns, "X needs 1 to 16,777,216 columns.");
  require((scaling.factors.empty() || std::ssize(scaling.factors) == columns()) &&
              (scaling.centres.empty() || scaling.centres.size() == scaling.factors.size()),
          "X has the wrong number of columns.");
  centres_.assign(scaling.centres.begin(), scaling.centres.end());
  centres_.resize(scaling.factors.size());
  factors_.assign(scaling.factors.begin(), scaling.factors.end());
}

double Features::row_size() const {
  return is_sparse() ? 1 + (static_cast<double>(table_.sparse.values.size()) / std::max(rows(), 1))
                     : columns();
}

void Features::group(std::vector<Sequence> sequences) {
  require(!is_sparse() && !sequences.empty() && std::ssize(sequences) <= rows(),
          "Sequences need dense steps.");
  double steps = 0;
  for (const auto [first, length] : sequences) {
    require(first >= 0 && length > 0 && length <= rows() - first, "A sequence is out of range.");
    steps += length;
  }
  mean_length_ = steps / static_cast<double>(sequences.size());
  sequences_ = std::move(sequences);
}

void Features::check(RowList picked) const {
  const std::uint32_t last = examples() - 1;
  std::uint32_t signs = 0;
  for (const std::uint32_t row : picked) signs |= row | (last - row);
  require(signs >> 31 == 0, "A row is out of range.");
}

RunScaling Features::scaling_from(std::int32_t column, bool is_shared) const {
  if (centres_.empty()) return {};
  return {&centres_[column], &factors_[column], is_shared};
}

bool Features::has_whole_rows() const {
  return table_.blocks.size() == 1 && kernel_for<double>(table_.blocks[0].dtype) != nullptr &&
         (columns() == 1 || table_.blocks[0].column_stride == size_of(table_.blocks[0]));
}

// One column, of any dtype and layout.
template <class Real>
bool Features::read_cells(RowList picked, std::int32_t column, Real* out,
                          std::ptrdiff_t stride) const {
  const Block& block = table_.block_of(column);
  const double centre = centres_.empty() ? 0 : centres_[column];
  const double factor = centres_.empty() ? 1 : factors_[column];
  return block.visit([&](auto cells) {
    cells.data = cells.address(0, column - block.first_column);
    bool finite = true;
    for (std::size_t i = 0; i < picked.size(); ++i) {
      const auto value =
          static_cast<Real>((static_cast<double>(cells(picked[i], 0)) - centre) * factor);
      out[i * stride] = value;
      finite &= std::isfinite(value);
    }
    return finite;
  });
}

// At most `rows_together` rows. Where they allow it, lines of columns are read whole and turned.
template <class Real>
bool Features::read_by_columns(RowList picked, Real* out, std::ptrdiff_t stride) const {
  constexpr std::int32_t line = line_size<Real>;
  const bool may_turn = columns() >= line && is_consecutive(picked);
  const auto turned = static_cast<std::int32_t>(may_turn ? picked.size() / line * line : 0);
  bool finite = true;
  alignas(64) std::array<Real, std::size_t{line} * rows_together> tile;
  for (std::int32_t next = 0; turned > 0 && next < columns(); next += line) {
    const std::int32_t first = std::min(next, columns() - line);
    for (std::int32_t column = first; column < first + line; ++column) {
      const Block& block = table_.block_of(column);
      Real* run = tile.data() + ((column - first) * rows_together);
      const Standardise<Real> kernel = kernel_for<Real>(block.dtype);
      if (kernel != nullptr && block.row_stride == size_of(block)) {
        const void* start = block.cells<Real>().address(picked[0], column - block.first_column);
        finite &= kernel({start, 0, &only_run, 1, turned}, scaling_from(column, true), run, 0);
      } else {
        finite &= read_cells(picked.first(turned), column, run, 1);
      }
    }
    kernels().dense<Real>().transpose({tile.data(), rows_together, line, turned}, out + first,
                                      stride);
  }
  for (std::int32_t column = 0; turned < std::ssize(picked) && column < columns(); ++column)
    finite &= read_cells(picked.subspan(turned), column, out + (turned * stride) + column, stride);
  return finite;
}

template <class Real>
bool Features::read_sparse(RowList picked, Real* out, std::ptrdiff_t stride) const {
  std::vector<double> full(columns());
  bool finite = true;
  for (const std::int32_t row : picked) {
    std::fill(full.begin(), full.end(), 0.0);
    for (std::int64_t entry = table_.sparse.starts[row]; entry < table_.sparse.starts[row + 1];
         ++entry) {
      full[table_.sparse.indices[entry]] += table_.sparse.values[entry];
    }
    finite &= kernel_for<Real>(Dtype::f64)({full.data(), 0, &only_run, 1, columns()},
                                           scaling_from(0, false), out, 0);
    out += stride;
  }
  return finite;
}

template <class Real>
bool Features::read_rows(RowList picked, Real* out, std::ptrdiff_t stride) const {
  require(!is_sparse(), "Sparse rows must be given a scaling to be read in full.");
  if (picked.empty()) return true;
  bool finite = true;
  if (table_.is_sparse()) {
    finite = read_sparse(picked, out, stride);
  } else if (const Block& block = table_.blocks[0]; has_whole_rows()) {
    finite =
        kernel_for<Real>(block.dtype)(rows_of(block, picked), scaling_from(0, false), out, stride);
  } else {
    for (std::size_t first = 0; first < picked.size(); first += rows_together) {
      const std::size_t count = std::min<std::size_t>(rows_together, picked.size() - first);
      finite &= read_by_columns(picked.subspan(first, count), out + (first * stride), stride);
    }
  }
  return finite;
}

template <class Real>
void Features::read(RowList picked, Real* out, std::ptrdiff_t stride) const {
  if (!read_rows(picked, out, stride)) refuse(picked);
}

template <class Real>
void Features::read_slice(RowList picked, std::int32_t first, const Matrix<Real>& out) const {
  const Block& block = table_.blocks[0];
  Runs runs = rows_of(block, picked);
  runs.data = block.cells<Real>().address(0, first);
  runs.length = out.columns;
  if (!kernel_for<Real>(block.dtype)(runs, scaling_from(first, false), out.data, out.stride))
    refuse(picked);
}

void Features::refuse(RowList picked) const {
  refuse_non_finite(picked);
  throw std::invalid_argument("Input X contains a value too large for the model's precision.");
}

bool Features::is_within(RowList picked, float limit) const {
  const std::size_t count = std::clamp(8192 / columns(), 1, rows_together);  // to stay in cache
  std::vector<float> values(std::min(count, picked.size()) * columns());
  for (std::size_t first = 0; first < picked.size(); first += count) {
    const RowList chunk = picked.subspan(first, std::min(count, picked.size() - first));
    if (!read_rows(chunk, values.data(), columns())) return false;
    int far = 0;
    for (const float value : values) far |= static_cast<int>(std::abs(value) > limit);
    if (far != 0) return false;
  }
  return true;
}

void Features::dot(RowList picked, const double* weights, double start, double* out,
                   Padded<double>& scratch) const {
  if (centres_.empty() && has_whole_rows() && table_.blocks[0].dtype <= Dtype::f64) {
    const Block& block = table_.blocks[0];
    const auto kernel = block.dtype == Dtype::f32 ? kernels().dot_floats : kernels().dot_doubles;
    kernel(rows_of(block, picked), weights, start, out);
    if (!are_finite({out, picked.size()})) refuse_non_finite(picked);
    return;
  }
  if (scratch.view().data == nullptr)
    scratch = Padded<double>(
        static_cast<std::int32_t>(std::min<std::size_t>(rows_together, picked.size())), columns());
  std::array<std::int32_t, rows_together> numbers{};
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto [data, stride, room, length] = scratch.view();
  for (std::size_t first = 0; first < picked.size(); first += room) {
    const auto count =
        static_cast<std::int32_t>(std::min<std::size_t>(room, picked.size() - first));
    read(picked.subspan(first, count), data, stride);
    kernels().dot_doubles(
        {data, stride * std::ptrdiff_t{sizeof(double)}, numbers.data(), count, length}, weights,
        start, out + first);
  }
}

bool Features::is_one_row_of_floats() const {
  return rows() == 1 && centres_.empty() && has_whole_rows() &&
         table_.blocks[0].dtype == Dtype::f32;
}

double Features::dot_one_row(const float* weights, double start) const {
  const RowList picked(&only_run, 1);
  double product = 0;
  kernels().dot_floats_by_floats(rows_of(table_.blocks[0], picked), weights, start, &product);
  if (!std::isfinite(product)) refuse_non_finite(picked);
  return product;
}

void Features::refuse_non_finite(RowList picked) const {
  const SparseCells& cells = table_.sparse;
  for (const std::int32_t row : picked) {
    if (table_.is_sparse()) {
      const std::int64_t first = cells.starts[row];
      // The error names the table's first, whichever thread gets here.
      if (!are_finite(cells.values.subspan(first, cells.starts[row + 1] - first)))
        refuse_non_finite_entries();
      continue;
    }
    for (std::int32_t column = 0; column < columns(); ++column) {
      refuse_unless_finite(table_.at(row, column), table_, row, column);
    }
  }
}

template void Features::read(RowList, float*, std::ptrdiff_t) const;
template void Features::read(RowList, double*, std::ptrdiff_t) const;
template void Features::read_slice(RowList, std::int32_t, const Matrix<float>&) const;
template void Features::read_slice(RowList, std::int32_t, const Matrix<double>&) const;

}  // namespace hornbeam
