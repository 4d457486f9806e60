#include "dense/panel.hpp"

#include <algorithm>

namespace hornbeam {

template <class Real>
void RowBlock<Real>::load(const Features& features, RowList picked, bool is_turned) {
  name(features, picked);
  norms_.assign(picked.size(), 0);
  if (features.is_sparse()) {
    for (std::int32_t i = 0; i < size(); ++i)
      norms_[i] = static_cast<Real>(features.table().sparse.squared_norm(picked[i]));
    return;
  }
  if (rows_.view().rows < size() || rows_.view().columns != features.columns()) {
    rows_ =
        Padded<Real>(static_cast<std::int32_t>(round_up(size(), is_turned ? line_size<Real> : 1)),
                     features.columns());
  }
  features.read(picked, rows_.view().data, rows_.view().stride);
  const auto dot_rows = kernels().dense<Real>().dot_rows;
  for (std::int32_t i = 0; i < size(); ++i) dot_rows(rows(i, 1), rows_.row(i), 0, &norms_[i], 1);
}

template <class Real>
void Panel<Real>::load(const RowBlock<Real>& block) {
  const Features& features = block.features();
  const std::int32_t width = width_for(features);
  const auto length = static_cast<std::int32_t>(round_up(features.columns(), line_size<Real>));
  // One more line of zeros starts the sparse products' sums.
  if (storage_.view().data == nullptr) {
    storage_ = Padded<Real>(length + 1, width);
    if (features.has_few_entries())
      prefer_huge_pages(storage_.row(0), sizeof(Real) * length * width, false);
  }
  Real* values = storage_.view().data;
  values_ = {values, width, features.columns(), block.size()};
  norms_.assign(block.squared_norms(), block.squared_norms() + block.size());
  norms_.resize(width);
  if (!features.is_sparse()) {
    return kernels().dense<Real>().transpose(block.rows(0, block.size()), values, width);
  }
  for (const std::size_t place : scattered_) values[place] = 0;
  scattered_.clear();
  const SparseRows cells = features.sparse_rows(block.picked());
  for (std::int32_t lane = 0; lane < block.size(); ++lane) {
    const std::int32_t row = block.picked()[lane];
    for (std::int64_t at = cells.starts[row]; at < cells.starts[row + 1]; ++at) {
      scattered_.push_back((std::size_t{1} * cells.columns[at] * width) + lane);
      values[scattered_.back()] = static_cast<Real>(cells.values[at]);
    }
  }
}

template <class Real>
void Panel<Real>::multiply(const RowBlock<Real>& block, std::int32_t first,
                           const Matrix<Real>& tile) const {
  const DenseKernels<Real>& dense = kernels().dense<Real>();
  if (block.features().is_sparse()) {
    const SparseRows rows = block.features().sparse_rows(block.picked().subspan(first));
    dense.multiply_sparse(rows, values_, storage_.row(storage_.view().rows - 1), tile);
  } else {
    dense.multiply({as_factor(block.rows(first, tile.rows)), values_, nullptr, 0, tile});
  }
}

template class RowBlock<float>;
template class RowBlock<double>;
template class Panel<float>;
template class Panel<double>;

}  // namespace hornbeam
