// Stochastic gradient descent for linear models, an epoch at a time. A *unit* is one model: that of
// a regression target, or that of one class against the rest.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "dense/features.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {

enum class SgdLoss : std::uint8_t {
  perceptron,
  hinge,
  squared_hinge,
  log_loss,
  modified_huber,
  squared_error,
  huber,
  epsilon_insensitive,
  squared_epsilon_insensitive,
};

// At step t, a unit's rate is divided by (t + delay)^power. The passive-aggressive rules (Crammer
// et al. 2006) instead take the step that removes the row's loss, held back by the rate.
enum class SgdRule : std::uint8_t { gradient, pa1, pa2 };

struct SgdSettings {
  SgdLoss loss;
  double epsilon;
  SgdRule rule;
  double delay;
  double power;
  double l2;  // the penalty is l2 / 2 * w^2 + l1 * |w|
  double l1;
  double intercept_rate;  // as a fraction of the coefficients'
  double average_from;    // the first step whose model is added to the sums; 0 for none
  bool shuffle;
};

struct alignas(64) SgdUnit {
  SgdUnit(std::span<const double> start, const SgdSettings& settings);

  double positive_label = -1;  // negative for regression
  double positive_weight = 1;
  double negative_weight = 1;

  Padded<double> weights;
  double intercept;
  // Of the models after each step.
  Padded<double> weight_sums;
  double intercept_sum = 0;
  // The L1 penalty is cumulative (Tsuruoka, Tsujii and Ananiadou, 2009): each weight is pulled by
  // what it could have received so far, `owed`, less what it has, `paid`.
  std::vector<double> paid;
  double owed = 0;
  double largest_squared_norm = 0;  // of the rows seen

  // Of the last epoch: the mean loss, each row's before it was learned, plus the final penalty;
  // and the steps that were shortened because they would have raised their own row's loss.
  double objective = 0;
  std::int64_t shortened = 0;
};

class SgdTrainer {
 public:
  // `targets` and `weights` (empty if all are 1) go by row of the features, which must outlive
  // this.
  SgdTrainer(const Features& features, RowList rows, std::span<const double> targets,
             std::span<const double> weights, const SgdSettings& settings);

  // `start` has the coefficients and then the intercept.
  SgdUnit& add_unit(std::span<const double> start);
  [[nodiscard]] const std::vector<SgdUnit>& units() const { return units_; }

  // Trains the units whose rate is not 0. The epoch's first row is step number `step`.
  void run_epoch(Job& job, std::span<const double> rates, double step, std::uint64_t seed);

 private:
  const Features& features_;
  std::vector<std::int32_t> rows_;
  std::vector<double> targets_;
  std::vector<double> weights_;
  SgdSettings settings_;
  std::vector<SgdUnit> units_;
  bool has_seen_rows_ = false;
};

}  // namespace hornbeam
