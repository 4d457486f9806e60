// Dot products between two sets of rows, dense or sparse, through the matrix kernels. One set is a
// *block* of rows as they are. The other is a *panel*, turned so that each row has a vector lane.
#pragma once

#include <cstdint>
#include <vector>

#include "dense/features.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {

template <class Real>
class RowBlock {
 public:
  // Both must outlive their use here. A block that is never turned into a panel needs less room.
  void load(const Features& features, RowList picked, bool is_turned = true);

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(picked_.size()); }
  [[nodiscard]] RowList picked() const { return picked_; }
  [[nodiscard]] const Features& features() const { return *features_; }
  [[nodiscard]] const Real* squared_norms() const { return norms_.data(); }

  // Only if the features are dense. Rows are padded to whole lines, and so is their number.
  [[nodiscard]] Matrix<const Real> rows(std::int32_t first, std::int32_t count) const {
    return constant(some_rows(rows_.view(), first, count));
  }

  // Sets the rows without reading them, for a table that holds their products already.
  void name(const Features& features, RowList picked) {
    features_ = &features;
    picked_ = picked;
  }

 private:
  const Features* features_ = nullptr;
  RowList picked_;
  Padded<Real> rows_;
  std::vector<Real> norms_;
};

template <class Real>
class Panel {
 public:
  // A sparse panel is as long as the table is wide, so a very wide table gets narrow ones.
  static std::int32_t width_for(const Features& features) {
    return features.is_sparse() && features.columns() > 1 << 16 ? line_size<Real>
                                                                : panel_size<Real>;
  }

  // The block has at most width_for rows.
  void load(const RowBlock<Real>& block);

  [[nodiscard]] const Real* squared_norms() const { return norms_.data(); }
  [[nodiscard]] Matrix<const Real> values() const { return values_; }

  // Fills a tile with the products of tile.rows of the block's rows, from `first` on.
  void multiply(const RowBlock<Real>& block, std::int32_t first, const Matrix<Real>& tile) const;

 private:
  Padded<Real> storage_;
  Matrix<const Real> values_{};
  std::vector<Real> norms_;
  std::vector<std::size_t> scattered_;  // where a sparse panel is not zero
};

}  // namespace hornbeam
