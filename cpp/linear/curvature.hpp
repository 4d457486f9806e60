// Row samples from which logistic regression estimates its Hessian.
//
// The Hessian is a sum of *terms*, each a weighted Gram matrix of the rows. A class's own block
// has the weights p (1 - p). The whole has a term for each pair of classes, with the weights p q.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "dense/features.hpp"

namespace hornbeam {

struct WeightedRows {
  std::vector<std::int32_t> rows;
  std::vector<double> weights;
};

// These go with `rows`.
struct CurvatureInputs {
  RowList rows;
  std::span<const double> probabilities;  // rows by outputs
  std::span<const double> fractions;
  std::span<const double> squared_norms;
};

// For each class, or each pair (0, 1), (0, 2), ..., about `size` rows whose Gram matrix estimates
// that term. A row's odds are its part of the term's trace, so that the few rows of a rare column
// or an outlier are all taken.
std::vector<WeightedRows> sample_terms(Job& job, const CurvatureInputs& inputs, bool by_pair,
                                       double size);

}  // namespace hornbeam
