#include "network/contrast.hpp"

#include <algorithm>

#include "core/require.hpp"

namespace hornbeam {

template <class Real>
ContrastStep<Real>::ContrastStep(const Network<Real>& network, const Features& features,
                                 std::span<double> particles)
    : network_(network),
      features_(features),
      particles_(particles),
      count_(static_cast<std::int32_t>(particles.size() / network.architecture().sizes[1])),
      visible_(2 * count_, features.columns()),
      hidden_(2 * count_, network.architecture().sizes[1]),
      signs_(2 * count_, 1, 1) {
  require(
      count_ > 0 && !features.is_sparse() && features.columns() == network.architecture().sizes[0],
      "A Boltzmann machine needs particles, and dense rows of its own size.");
}

template <class Real>
void ContrastStep<Real>::run(RowList rows, const Mirrors<Real>& mirrors, Random random) {
  const DenseKernels<Real>& dense = kernels().dense<Real>();
  const Real* parameters = network_.data(Slot::values);
  const DenseLayer<Real>& layer = network_.layers()[1];
  const std::ptrdiff_t units = layer.outputs();
  const auto draw = [&](Real chance) { return static_cast<Real>(random.unit() < chance ? 1 : 0); };
  rows_ = count_ + static_cast<std::int32_t>(rows.size());

  for (std::ptrdiff_t i = 0; i < count_; ++i)
    std::copy_n(&particles_[i * units], units, hidden_.row(i));
  const Matrix<Real> dreamt = some_rows(visible_.view(), 0, count_);
  layer.backward(parameters, mirrors.of(1), constant(some_rows(hidden_.view(), 0, count_)), dreamt);
  for (std::ptrdiff_t i = 0; i < count_; ++i)
    dense.add_scaled(visible_.row(i), parameters + network_.layers()[0].bias_offset(), 1,
                     dreamt.columns);
  dense.activate(Activation::logistic, {}, dreamt);
  for (std::ptrdiff_t i = 0; i < count_; ++i)
    std::transform(visible_.row(i), visible_.row(i) + dreamt.columns, visible_.row(i), draw);

  features_.read(rows, visible_.row(count_), dreamt.stride);
  const Matrix<Real> hidden = some_rows(hidden_.view(), 0, rows_);
  layer.forward(parameters, {constant(some_rows(visible_.view(), 0, rows_)), {}}, hidden);
  dense.activate(Activation::logistic, {}, hidden);
  for (std::ptrdiff_t i = 0; i < rows_; ++i) {
    Real* own = hidden_.row(i);
    if (i < count_) std::transform(own, own + units, &particles_[i * units], draw);
    const Real sign = *signs_.row(i) =
        static_cast<Real>(i < count_ ? 1.0 / count_ : -1.0 / (rows_ - count_));
    std::transform(own, own + units, own, [sign](Real value) { return value * sign; });
  }
}

template <class Real>
void ContrastStep<Real>::gradient(std::size_t layer, const Slab& slab, Real* out) const {
  const Matrix<const Real> visible = constant(some_rows(visible_.view(), 0, rows_));
  if (layer == 1)
    return network_.layers()[1].gradient(slab, {visible, {}},
                                         constant(some_rows(hidden_.view(), 0, rows_)), false, out);
  std::fill_n(out, slab.size, Real{0});
  kernels().dense<Real>().multiply(
      {{signs_.row(0), 0, 1}, visible, nullptr, 0, {out, 0, 1, visible.columns}});
}

template class ContrastStep<float>;
template class ContrastStep<double>;

}  // namespace hornbeam
