// The mean weighted log loss of a linear model, binary or multinomial.
//
// A model is its coefficients, columns by outputs, and then its intercepts. A lone output is the
// log odds of label 1.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "dense/features.hpp"

namespace hornbeam {

class LogLoss {
 public:
  struct Examples {
    std::vector<std::int32_t> rows;  // rising
    // These go with `rows`. The fractions are weights that add up to 1.
    std::vector<std::int32_t> labels;
    std::vector<double> fractions;
  };

  // Models are of the `features` after this `scaling`. It is applied to the model and not to the
  // rows, which can then be multiplied where they lie, so its centres must not be far from 0.
  // With `single`, the products are in float32. The features must be finite, and outlive this.
  LogLoss(const Features& features, Scaling scaling, Examples examples, std::int32_t outputs,
          bool single);

  // The gradient, and after it the loss.
  std::vector<double> evaluate(Job& job, std::span<const double> model) const;

  // Rows by outputs.
  std::vector<double> probabilities(Job& job, std::span<const double> model) const;

 private:
  template <class Real>
  class Pass;

  const Features& features_;
  std::vector<double> centres_;
  std::vector<double> factors_;
  Examples examples_;
  std::int32_t outputs_;
  bool single_;
};

}  // namespace hornbeam
