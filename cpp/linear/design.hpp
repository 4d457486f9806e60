// The design matrix of a least-squares problem, as coordinate descent uses it: column by column,
// with the residual r = y - X w kept up to date. Each row is multiplied by the root of its weight.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "dense/features.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {

class Residual {
 public:
  virtual ~Residual() = default;
  [[nodiscard]] virtual double correlation(std::int32_t column) const = 0;  // its product with r
  [[nodiscard]] virtual double squared_norm() const = 0;
  virtual void move(std::int32_t column, double change) = 0;  // adds to its coefficient
};

class Design {
 public:
  virtual ~Design() = default;

  // The residual at w = 0, which must not outlive this.
  [[nodiscard]] virtual std::unique_ptr<Residual> start(std::span<const double> target) const = 0;

  std::vector<double> squared_norms;  // by column
  double column_size = 0;             // the numbers read for one correlation
};

// From X'X. A target is then X'y followed by y'y.
std::unique_ptr<Design> gram_design(const Matrix<const double>& gram);

// From a transposed copy of the picked rows. A target has a number for each of those. Sparse
// columns have their `means` subtracted implicitly, and then a target's mean must be 0.
std::unique_ptr<Design> column_design(Job& job, const Features& features, RowList picked,
                                      std::span<const double> roots, std::span<const double> means);

// `design`, which must outlive the result, with one more row. A target ends with that row's.
std::unique_ptr<Design> extended_design(const Design& design, std::span<const double> row);

}  // namespace hornbeam
