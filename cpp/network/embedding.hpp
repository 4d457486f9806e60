// The piecewise linear embedding of a table's columns (Gorishniy et al., 2022), with learned
// scales.
//
// Each column feeds some adjacent *units*, whose value is
//   (clamp(x, low, high) - centre) * factor * scale.
// The embedding is the network's first layer. Its four rows of weights hold each unit's low, high,
// centre and factor, and training leaves them alone. Its biases are the scales.
#pragma once

#include <cstdint>
#include <vector>

#include "dense/features.hpp"
#include "network/network.hpp"

namespace hornbeam {

// A batch's rows on their way through the embedding and back. `first` is a place in the batch.
template <class Real>
class EmbeddingPass {
 public:
  EmbeddingPass(const Network<Real>& network, const Features& features, std::int32_t capacity);

  void forward(std::int32_t first, RowList rows, const Matrix<Real>& out);

  // Turns the deltas of the units into each row's gradient of the scales.
  void backward(std::int32_t first, const Matrix<Real>& deltas) const;

 private:
  const Network<Real>& network_;
  const Features& features_;
  std::vector<std::int32_t> sources_;  // each unit's column
  Padded<Real> columns_;
  Padded<Real> unscaled_;
};

}  // namespace hornbeam
