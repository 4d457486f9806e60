#include "data/features.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

#include "core/require.hpp"

namespace hornbeam {
namespace {

// How far ahead, in bytes of rows, to prefetch: shuffled rows defeat the hardware's own.
constexpr std::ptrdiff_t prefetch_bytes = 2048;

void refuse_unless_finite(double value, std::int64_t row, std::int32_t column) {
  if (std::isfinite(value)) return;
  throw std::invalid_argument(std::string("Input X contains ") +
                              (std::isnan(value) ? "NaN" : "infinity") + " (row " +
                              std::to_string(row) + ", column " + std::to_string(column) +
                              "). This model needs finite numbers: fill the gap, for example with "
                              "sklearn.impute.SimpleImputer, or drop the row.");
}

}  // namespace

Features::Features(Table table, Scaling scaling) : table_(std::move(table)) {
  keep(scaling);
  if (!table_.is_sparse()) return;
  const SparseCells& cells = table_.sparse;
  for (std::int32_t row = 0; row < rows(); ++row) {
    for (std::int64_t entry = cells.starts[row]; entry < cells.starts[row + 1]; ++entry) {
      refuse_unless_finite(cells.values[entry], row, cells.indices[entry]);
    }
  }
}

void Features::keep(Scaling scaling) {
  require(table_.rows < std::numeric_limits<std::int32_t>::max(),
          "This model takes fewer than 2,147,483,647 rows at a time.");
  require(columns() > 0 && columns() <= Table::max_columns, "X needs 1 to 16,777,216 columns.");
  scaled_ = !scaling.centres.empty();
  require(scaling.factors.size() == scaling.centres.size() &&
              (!scaled_ || std::ssize(scaling.centres) == columns()),
          "X has the wrong number of columns.");
  if (is_sparse()) return;
  centres_.assign(scaling.centres.begin(), scaling.centres.end());
  factors_.assign(scaling.factors.begin(), scaling.factors.end());
  centres_.resize(columns() + line_size<double>, 0);
  factors_.resize(columns(), 1);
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
  const auto outside = [&](std::int32_t row) { return row < 0 || row >= examples(); };
  require(std::count_if(picked.begin(), picked.end(), outside) == 0, "A row is out of range.");
}

template <class Real>
bool Features::read_block(const Block& block, RowList picked, Real* out,
                          std::ptrdiff_t stride) const {
  const double* centres = centres_.data() + block.first_column;
  const double* factors = factors_.data() + block.first_column;
  out += block.first_column;
  return block.visit([&]<class T>(Cells<T> cells) {
    const DenseKernels<Real>& dense = kernels().dense<Real>();
    const Standardise<Real> kernel = std::is_same_v<T, float>          ? dense.standardise_floats
                                     : std::is_same_v<T, double>       ? dense.standardise_doubles
                                     : std::is_same_v<T, std::uint8_t> ? dense.standardise_bytes
                                                                       : nullptr;
    const std::ptrdiff_t count = std::ssize(picked);
    bool finite = true;
    if (kernel != nullptr && cells.column_stride == sizeof(T) && block.columns > 1) {
      const auto bytes = std::min<std::ptrdiff_t>(block.columns * sizeof(T), 2 * prefetch_bytes);
      const std::ptrdiff_t ahead = 1 + (prefetch_bytes / std::max<std::ptrdiff_t>(bytes, 128));
      for (std::ptrdiff_t i = -ahead; i < count; ++i) {
        if (i + ahead < count) {
          const std::byte* later = cells.address(picked[i + ahead], 0);
          for (std::ptrdiff_t at = 0; at < bytes; at += 64) __builtin_prefetch(later + at);
          __builtin_prefetch(later + bytes - 1);
        }
        if (i < 0) continue;
        finite &= kernel(cells.address(picked[i], 0), centres, factors, block.columns,
                         out + (i * stride));
      }
      return finite;
    }
    // A few rows at a time, so that the lines being written stay in cache from column to column.
    constexpr std::ptrdiff_t rows_together = 64;
    for (std::ptrdiff_t first = 0; first < count; first += rows_together) {
      const std::ptrdiff_t end = std::min(first + rows_together, count);
      for (std::int32_t j = 0; j < block.columns; ++j) {
        const double centre = centres[j];
        const double factor = factors[j];
        for (std::ptrdiff_t i = first; i < end; ++i) {
          const auto value =
              static_cast<Real>((static_cast<double>(cells(picked[i], j)) - centre) * factor);
          out[(i * stride) + j] = value;
          finite &= std::isfinite(value);
        }
      }
    }
    return finite;
  });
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
    finite &= kernels().dense<Real>().standardise_doubles(full.data(), centres_.data(),
                                                          factors_.data(), columns(), out);
    out += stride;
  }
  return finite;
}

template <class Real>
void Features::read(RowList picked, Real* out, std::ptrdiff_t stride) const {
  require(!is_sparse(), "Sparse rows must be given a scaling to be read in full.");
  bool finite = !table_.blocks.empty() || read_sparse(picked, out, stride);
  for (const Block& block : table_.blocks) finite &= read_block(block, picked, out, stride);
  if (!finite) refuse(picked);
}

void Features::refuse(RowList picked) const {
  for (const std::int32_t row : picked) {
    for (std::int32_t column = 0; column < columns() && !table_.blocks.empty(); ++column) {
      refuse_unless_finite(table_.at(row, column), row, column);
    }
  }
  throw std::invalid_argument("Input X contains a value too large for the model's precision.");
}

template void Features::read(RowList, float*, std::ptrdiff_t) const;
template void Features::read(RowList, double*, std::ptrdiff_t) const;

}  // namespace hornbeam
