// Prediction from coefficients as Python holds them. Users assign and edit those, so nothing is
// packed beforehand: it is the rows that are transposed to suit the matrix kernel.
#pragma once

#include <span>

#include "core/job.hpp"
#include "dense/features.hpp"
#include "dense/predictions.hpp"

namespace hornbeam {

template <class Real>
struct LinearMap {
  Matrix<const Real> coefficients;   // outputs by columns, not padded
  std::span<const Real> intercepts;  // one for each output, or one for all
};

// If no rows are picked, all are. It refuses the sparse rows that it reads if they are not finite.
template <class Real>
void predict(Job& job, const LinearMap<Real>& map, const Features& features, RowList picked,
             const Predictions& predictions);

// One output with float coefficients, which would take longer to widen than a row to predict.
struct FloatMap {
  std::span<const float> coefficients;
  double intercept;
};

// For features that are one row of floats. The result is the same as from widened coefficients.
void predict(Job& job, const FloatMap& map, const Features& features, RowList picked,
             const Predictions& predictions);

}  // namespace hornbeam
