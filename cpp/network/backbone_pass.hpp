#pragma once

#include <memory>

#include "core/job.hpp"
#include "dense/features.hpp"
#include "network/network.hpp"

namespace hornbeam {

// A few examples on their way through a backbone and back, with all that the way back needs.
template <class Real>
class BackbonePass {
 public:
  // Enough to fill the matrix kernel's tiles, and few enough to stay in the second-level cache.
  static constexpr std::int32_t max_rows = line_size<Real>;

  virtual ~BackbonePass() = default;

  virtual void forward(Job& job, RowList rows, const Matrix<Real>& out) = 0;

  // Adds to `gradient`, which is laid out as the start of the network's parameters.
  virtual void backward(Job& job, const Matrix<const Real>& deltas,
                        const TransposedWeights<Real>& transposes, Real* gradient) = 0;
};

template <class Real>
std::unique_ptr<BackbonePass<Real>> make_convolution_pass(const Network<Real>& network,
                                                          const Features& features,
                                                          std::int32_t capacity);

template <class Real>
std::unique_ptr<BackbonePass<Real>> make_recurrent_pass(const Network<Real>& network,
                                                        const Features& features, bool learns);

}  // namespace hornbeam
