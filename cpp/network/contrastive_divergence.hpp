// A restricted Boltzmann machine's step: persistent contrastive divergence (Tieleman 2008).
//
// The gradient is the difference between the statistics of the batch's rows and of *particles*,
// which each take one step of Gibbs sampling from where the last batch left them.
#pragma once

#include <cstdint>
#include <span>

#include "core/job.hpp"
#include "core/random.hpp"
#include "dense/features.hpp"
#include "kernels/padded.hpp"
#include "network/network.hpp"

namespace hornbeam {

template <class Real>
class ContrastiveDivergence {
 public:
  // `particles` holds their hidden units, and is kept up to date.
  ContrastiveDivergence(const Network<Real>& network, const Features& features,
                        std::span<double> particles);

  [[nodiscard]] std::int32_t capacity() const { return count_; }

  void run(Job& job, RowList rows, const TransposedWeights<Real>& transposes, Random random);
  void gradient(std::size_t layer, const ParameterBlock& block, Real* out) const;

 private:
  const Network<Real>& network_;
  const Features& features_;
  std::span<double> particles_;
  std::int32_t count_;
  std::int32_t rows_ = 0;
  Padded<Real> visible_;  // the particles', and then the rows'
  Padded<Real> hidden_;   // likewise; at the end, times each one's signed weight
  Padded<Real> signs_;
};

}  // namespace hornbeam
