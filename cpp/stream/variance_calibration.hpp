// Turns the mean of a Mondrian forest's variances into the variance of the forest's own error.
//
// Each tree gives the error of one tree. Averaging removes none of the noise in that, but most of
// the rest, so the ratio is measured: on a sample of the rows, each predicted before it is learned.
// Noisy and quiet regions need different ratios, so there is one for each *level* of the variance.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "stream/example.hpp"
#include "stream/stream_batch.hpp"

namespace hornbeam {

class VarianceCalibration {
 public:
  [[nodiscard]] static bool is_sampled(std::size_t row);

  // Calls learn_batch(votes), which has the forest learn the batch and write what it predicted for
  // the sampled rows. The votes go to `out` unless that is null.
  template <class LearnBatch>
  void learn(const StreamBatch& batch, double* out, const LearnBatch& learn_batch) {
    std::vector<double> room(out == nullptr ? batch.targets.size() * batch.outputs : 0);
    double* votes = out == nullptr ? room.data() : out;
    learn_batch(votes);
    for (const double target : batch.targets) {
      learn_row(target, votes[0], votes[1]);
      votes += batch.outputs;
    }
  }
  // Rescales the variances among the batch's votes.
  void calibrate(const StreamBatch& batch, double* votes) const;

  // Also restores what follows from the targets so far.
  void check(std::span<const double> targets);

  template <class Archive>
  void store(Archive& archive) {
    archive(ratios_, weights_);
  }

 private:
  // Level k is the variance of all targets over 2^k.
  static constexpr std::size_t levels = 12;

  struct Place {
    std::size_t level;
    double toward_next;  // from 0 to 1
    double kept;         // the fraction of the variance that is not rescaled
  };

  [[nodiscard]] Place place_of(double variance) const;
  // `mean` and `variance` are read only if the row is sampled.
  void learn_row(double target, double mean, double variance);
  [[nodiscard]] double calibrated(double variance) const;

  // NOLINTBEGIN(*-avoid-c-arrays)
  double ratios_[levels]{};  // weighted sums of squared errors over variances
  double weights_[levels]{};
  // NOLINTEND(*-avoid-c-arrays)
  Moments targets_;
};

}  // namespace hornbeam
