// Kernel values between a panel's rows and any others, and weighted sums of them.
#pragma once

#include <cstdint>

#include "dense/panel.hpp"

namespace hornbeam {

// Rows of a tile. Their weighted sum is taken in Real, and only then added to a double.
constexpr std::int32_t tile_rows = 48;

template <class Real>
void load_rows(RowBlock<Real>& block, const KernelFunction& function, const Features& features,
               RowList rows) {
  if (function.kind == KernelKind::precomputed) return block.name(features, rows);
  block.load(features, rows);
}

template <class Real>
class KernelPanel {
 public:
  // A precomputed table has a row for each of the panel's if `has_rows`, and otherwise a column.
  void load(const KernelFunction& function, const Features& features, RowList rows,
            RowBlock<Real>& scratch, bool has_rows = false) {
    function_ = function;
    table_ = &features.table();
    rows_ = rows;
    has_rows_ = has_rows;
    if (function.kind == KernelKind::precomputed) return;
    scratch.load(features, rows);
    panel_.load(scratch);
  }

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(rows_.size()); }

  // Fills a tile for tile.rows of the block's rows, from `first` on.
  void fill(const RowBlock<Real>& block, std::int32_t first, const Matrix<Real>& tile) const {
    if (function_.kind == KernelKind::precomputed)
      return look_up(block.picked().subspan(first), tile);
    panel_.multiply(block, first, tile);
    kernels().pairs<Real>().apply_kernel(function_, block.squared_norms() + first,
                                         panel_.squared_norms(), tile);
  }

 private:
  void look_up(RowList others, const Matrix<Real>& tile) const {
    table_->blocks[0].visit([&](auto cells) {
      if (has_rows_) std::swap(cells.row_stride, cells.column_stride);
      for (std::ptrdiff_t i = 0; i < tile.rows; ++i) {
        for (std::int32_t j = 0; j < size(); ++j) {
          tile.data[(i * tile.stride) + j] = static_cast<Real>(cells(others[i], rows_[j]));
        }
      }
    });
  }

  KernelFunction function_{};
  const Table* table_ = nullptr;
  RowList rows_;
  bool has_rows_ = false;
  Panel<Real> panel_;
};

// One thread's room for tiles.
template <class Real>
class TileSums {
 public:
  explicit TileSums(std::int32_t outputs = 1, std::int32_t rows = tile_rows)
      : tile_(rows, panel_size<Real>), sums_(outputs, panel_size<Real>) {}

  [[nodiscard]] Matrix<Real> tile(std::int32_t rows, std::int32_t columns) const {
    return {tile_.view().data, tile_.view().stride, rows, columns};
  }

  // Adds weights * tile to totals_of(output), which has a double for each of the tile's columns.
  template <class TotalsOf>
  void add(const Factor<Real>& weights, const Matrix<Real>& tile, const TotalsOf& totals_of) const {
    const Matrix<Real> sums = some_columns(sums_.view(), 0, tile.columns);
    kernels().dense<Real>().multiply({weights, constant(tile), nullptr, 0, sums});
    for (std::int32_t output = 0; output < sums.rows; ++output) {
      const Real* __restrict partial = sums_.row(output);
      double* __restrict totals = totals_of(output);
      for (std::int32_t j = 0; j < sums.columns; ++j) totals[j] += partial[j];
    }
  }

 private:
  Padded<Real> tile_;
  Padded<Real> sums_;
};

}  // namespace hornbeam
