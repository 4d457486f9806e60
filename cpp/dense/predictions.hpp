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
  single_outputs,  // as `outputs`, but floats
  means,           // as `outputs`, but a mixture gives its mean for each target
};

struct Predictions {
  Output output;
  Wanted wanted;
  const double* line = nullptr;  // for `outputs` and `means`, if any: offsets, and then scales
  void* data = nullptr;          // for all rows
  std::int32_t components = 0;   // if the scores are a mixture's: see network/mixture.hpp

  // The numbers that a row with so many scores gets.
  [[nodiscard]] std::int32_t width(std::int32_t scores) const {
    if (wanted == Wanted::means && components > 0) return scores / components / 2;
    return wanted == Wanted::probabilities && scores == 1 ? 2 : scores;
  }

  // Overwrites the scores, whose padding must be finite.
  template <class Real>
  void write(const Matrix<Real>& scores, std::int64_t first_row) const;
};

// Turns each row of logarithms, which may be minus infinity, into probabilities that add up to 1.
void softmax(const Matrix<const double>& logarithms, double* probabilities);

void exponentiate(std::span<double> values);

}  // namespace hornbeam
