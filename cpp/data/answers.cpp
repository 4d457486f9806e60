#include "data/answers.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/finite.hpp"
#include "core/require.hpp"
#include "data/padded.hpp"
#include "kernels/kernels.hpp"

namespace hornbeam {
namespace {

template <class Real, class Out>
void copy_rows(const Matrix<Real>& from, Out* to) {
  if (from.stride == from.columns) {
    std::copy_n(from.data, from.rows * from.stride, to);
    return;
  }
  for (std::ptrdiff_t i = 0; i < from.rows; ++i)
    std::copy_n(from.data + (i * from.stride), from.columns, to + (i * from.columns));
}

void normalise(double* row, std::int32_t columns) {
  const double total = std::reduce(row, row + columns);
  for (std::int32_t k = 0; k < columns; ++k) row[k] /= total;
}

template <class Real>
void write_probabilities(const Matrix<Real>& outputs, double* to) {
  if (outputs.columns > 1) {
    copy_rows(outputs, to);
    for (std::ptrdiff_t i = 0; i < outputs.rows; ++i)
      normalise(to + (i * outputs.columns), outputs.columns);
    return;
  }
  for (std::ptrdiff_t i = 0; i < outputs.rows; ++i) {
    to[(2 * i) + 1] = outputs.data[i * outputs.stride];
    to[2 * i] = 1 - to[(2 * i) + 1];
  }
}

}  // namespace

template <class Real>
void Answers::write(const Matrix<Real>& scores, std::int64_t first_row) const {
  const DenseKernels<Real>& dense = kernels().dense<Real>();
  const auto [values, stride, rows, columns] = scores;
  if (output != Output::linear) dense.finish(output, scores);
  require(all_finite<Real>(values, rows * stride),
          "A prediction overflowed: X has values too large for this model.");
  switch (wanted) {
    case Wanted::outputs:
      return copy_rows(scores, static_cast<double*>(data) + (first_row * columns));
    case Wanted::own_outputs:
      return copy_rows(scores, static_cast<Real*>(data) + (first_row * columns));
    case Wanted::probabilities:
      return write_probabilities(scores,
                                 static_cast<double*>(data) + (first_row * std::max(columns, 2)));
    case Wanted::classes: break;
  }
  std::int64_t* classes = static_cast<std::int64_t*>(data) + first_row;
  if (columns > 1) return dense.best_columns(constant(scores), classes);
  const Real middle = output == Output::linear ? 0 : 0.5;
  for (std::ptrdiff_t i = 0; i < rows; ++i) classes[i] = values[i * stride] > middle ? 1 : 0;
}

void softmax(const Matrix<const double>& logarithms, double* shares) {
  for (std::ptrdiff_t i = 0; i < logarithms.rows; ++i, shares += logarithms.columns) {
    const double* row = logarithms.data + (i * logarithms.stride);
    const double top = *std::max_element(row, row + logarithms.columns);
    require(std::isfinite(top), "Input X has a value too far from every class to compare them.");
    std::transform(row, row + logarithms.columns, shares,
                   [top](double own) { return std::exp(own - top); });
    normalise(shares, logarithms.columns);
  }
}

template void Answers::write(const Matrix<float>&, std::int64_t) const;
template void Answers::write(const Matrix<double>&, std::int64_t) const;

}  // namespace hornbeam
