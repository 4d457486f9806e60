// The last step of a prediction: from scores to what the caller asked for.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/dense_types.hpp"

namespace hornbeam {

enum class Wanted : std::uint8_t {
  outputs,         // the output function's values, as doubles
  native_outputs,  // the same, in the precision of the scores
  probabilities,   // doubles that add up to 1. A single output gives both classes'
  classes,         // an int64 for each row: its highest output, or the side of a single one
};

struct Predictions {
  Output output;
  Wanted wanted;
  const double* line = nullptr;  // for `outputs`, if any: an offset for each, and then a scale
  void* data = nullptr;          // for all rows

  // Overwrites the scores, whose padding must be finite.
  template <class Real>
  void write(const Matrix<Real>& scores, std::int64_t first_row) const;
};

// Turns each row of logarithms, which may be minus infinity, into probabilities that add up to 1.
void softmax(const Matrix<const double>& logarithms, double* probabilities);

void exponentiate(std::span<double> values);

}  // namespace hornbeam
