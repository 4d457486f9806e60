// A loss, the rows' targets, and their current *scores*: the raw predictions, before the link. Both
// the histogram booster and the exact one take their gradients and leaf values from it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "core/job.hpp"
#include "data/weighted_quantile.hpp"
#include "kernels/boosting_types.hpp"

namespace hornbeam::boosting {

class Objective {
 public:
  // Threads share out rows in multiples of this, so that their vectors never overlap.
  static constexpr std::int32_t row_step = 64;

  // Targets are class numbers for a classifier's loss. `weights` may be empty. A row that is held
  // out, or has weight 0, has a score but teaches nothing. Scores start at the best constant.
  Objective(Loss loss, double parameter, std::int32_t outputs, std::span<const double> targets,
            std::span<const double> weights, std::span<const std::uint8_t> is_held_out);

  [[nodiscard]] Loss loss() const { return loss_; }
  [[nodiscard]] std::int32_t rows() const { return rows_; }
  [[nodiscard]] std::int32_t outputs() const { return outputs_; }
  [[nodiscard]] std::ptrdiff_t stride() const { return stride_; }
  [[nodiscard]] double* scores(std::int32_t output) const { return &scores_[output * stride_]; }
  [[nodiscard]] const std::vector<double>& base_scores() const { return base_scores_; }

  // By row, or null if all are 1.
  [[nodiscard]] const double* weights() const { return is_weighted_ ? weights_.data() : nullptr; }

  // By row, 1 if it teaches nothing.
  [[nodiscard]] const std::uint8_t* is_excluded() const { return is_excluded_.data(); }
  [[nodiscard]] const std::vector<std::int32_t>& training_rows() const { return training_rows_; }

  // Must follow a change of the scores, and come before the next two.
  void refresh(Job& job);

  // Fills the arrays, which are by row, from `first` for `count` rows. Returns their largest sizes.
  GradientPair differentiate(std::int32_t output, std::int32_t first, std::int32_t count,
                             double* gradients, double* hessians, bool times_weights = true) const;

  [[nodiscard]] LossSums mean_losses(Job& job) const {
    return mean_losses(job, is_excluded(), total_weights_);
  }
  // For another division of the rows, given `stride` flags and the weights of its two parts.
  [[nodiscard]] LossSums mean_losses(Job& job, const std::uint8_t* is_validation,
                                     LossSums weights) const;

  // Huber's delta is the quantile `parameter` of the absolute residuals. Other losses ignore this.
  void update_huber_delta();

  // Makes `differentiate` return these, outputs by rows, times the rows' weights.
  void set_derivatives(std::span<const double> gradients, std::span<const double> hessians);

  // Whether a leaf's value is a quantile of its residuals rather than a Newton step.
  [[nodiscard]] bool needs_line_search() const;
  [[nodiscard]] WeightedValue residual(std::int32_t row) const {
    return {targets_[row] - scores_[row], weight(row)};
  }
  // `averages` is as in weighted_quantile.
  [[nodiscard]] double line_search(std::span<const WeightedValue> residuals,
                                   bool averages = true) const;

 private:
  [[nodiscard]] double weight(std::int32_t row) const { return is_weighted_ ? weights_[row] : 1; }
  [[nodiscard]] LossRows rows_from(std::int32_t first, std::int32_t count) const;
  [[nodiscard]] std::vector<WeightedValue> training_residuals() const;
  void start_at_best_constant();

  Loss loss_;
  double parameter_;
  double huber_delta_ = 0;
  std::int32_t outputs_;
  std::int32_t rows_;
  std::ptrdiff_t stride_;
  bool is_weighted_;
  Buffer<double> targets_;
  Buffer<double> weights_;
  Buffer<std::uint8_t> is_excluded_;
  std::vector<std::int32_t> training_rows_;
  LossSums total_weights_{};
  std::vector<double> base_scores_;
  Buffer<double> scores_;
  Buffer<double> peaks_;
  Buffer<double> reciprocals_;
  std::vector<double> given_gradients_;
  std::vector<double> given_hessians_;
};

}  // namespace hornbeam::boosting
