// Two-class linear models that minimise a penalty plus the rows' weighted losses of their margins.
//
// The penalty is half the squared length of the coefficients, or the sum of their sizes. The last
// coefficient is that of a constant column.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "core/random.hpp"
#include "dense/features.hpp"

namespace hornbeam {

enum class MarginLoss : std::uint8_t { hinge, squared_hinge, logistic };

struct MarginSettings {
  MarginLoss loss;
  bool is_l1;
  double constant;          // the last column's value: 0 for no intercept
  bool penalises_constant;  // only Newton's method can leave it free
  double tolerance;
  std::int32_t max_steps;
};

struct MarginFit {
  std::vector<double> coefficients;
  std::int32_t steps = 0;
  bool converged = false;
};

// In each of these, `weights` has each row's weight times its sign; a row of weight 0 is ignored.

// Coordinate descent on the dual (Hsieh et al. 2008), for a hinge under the L2 penalty. A step is
// a pass over the rows that are not yet settled.
MarginFit descend_dual(Job& job, const Features& features, std::span<const double> weights,
                       const MarginSettings& settings, Random random);

// Newton's method with the whole Hessian, for dense rows of few columns. A plain hinge's corner is
// rounded off, ever more tightly, down to the tolerance.
MarginFit newton_by_rows(Job& job, const Features& features, std::span<const double> weights,
                         const MarginSettings& settings);

// Newton's method with steps found by conjugate gradients, for sparse rows and a smooth loss under
// the L2 penalty.
MarginFit newton_by_gradients(Job& job, const Features& features, std::span<const double> weights,
                              const MarginSettings& settings);

// Newton's method with steps found by coordinate descent (Yuan, Ho and Lin 2012). `columns` is the
// table's sparse transpose.
MarginFit newton_by_columns(Job& job, const Features& columns, std::span<const double> weights,
                            const MarginSettings& settings);

}  // namespace hornbeam
