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

// If no rows are picked, all are.
template <class Real>
void predict(Job& job, const LinearMap<Real>& map, const Features& features, RowList picked,
             const Predictions& predictions);

}  // namespace hornbeam
