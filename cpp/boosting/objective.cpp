#include "boosting/objective.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "data/training_set.hpp"
#include "kernels/kernels.hpp"
#include "kernels/logarithm.hpp"
#include "kernels/padded.hpp"

namespace hornbeam::boosting {
namespace {

constexpr std::int32_t chunk_rows = 2048;
constexpr double scores_per_thread = 20'000;

// A class without rows starts at this probability.
constexpr double least_probability = 1e-15;

// Calls body(chunk, first, count). The chunks do not depend on the number of threads.
template <class Body>
void for_each_chunk(Job& job, std::int32_t rows, std::int32_t outputs, const Body& body) {
  const int threads = job.threads_for(static_cast<double>(rows) * outputs, scores_per_thread);
  parallel_for(job, (rows + chunk_rows - 1) / chunk_rows, threads, [&](std::int32_t chunk, int) {
    body(chunk, chunk * chunk_rows, std::min(chunk_rows, rows - (chunk * chunk_rows)));
  });
}

template <class T>
Buffer<T> padded_copy(std::span<const T> values, std::size_t size) {
  Buffer<T> copy(size);
  std::fill(std::ranges::copy(values, copy.data()).out, copy.data() + size, T{});
  return copy;
}

}  // namespace

Objective::Objective(Loss loss, double parameter, std::int32_t outputs,
                     std::span<const double> targets, std::span<const double> weights,
                     std::span<const std::uint8_t> is_held_out)
    : loss_(loss),
      parameter_(parameter),
      outputs_(outputs),
      rows_(static_cast<std::int32_t>(targets.size())),
      stride_(round_up(rows_, row_step) + row_step),
      is_weighted_(!weights.empty()) {
  require(targets.size() <= TrainingSet::max_rows && is_held_out.size() == targets.size() &&
              (weights.empty() || weights.size() == targets.size()),
          "The targets, weights and held-out flags differ in number.");
  require(outputs > 0 && outputs <= TrainingSet::max_classes &&
              (outputs == 1 || loss == Loss::multinomial),
          "The number of outputs does not suit the loss.");
  const auto is_class = [&](double target) { return target >= 0 && target < outputs; };
  require(loss != Loss::multinomial || std::ranges::all_of(targets, is_class),
          "A class is out of range.");
  targets_ = padded_copy(targets, stride_);
  if (is_weighted_) weights_ = padded_copy(weights, stride_);
  is_excluded_ = padded_copy(is_held_out, stride_);
  training_rows_.reserve(rows_);
  for (std::int32_t row = 0; row < rows_; ++row) {
    (is_held_out[row] != 0 ? total_weights_.validation : total_weights_.training) += weight(row);
    is_excluded_[row] = is_held_out[row] == 0 && weight(row) > 0 ? 0 : 1;
    if (is_excluded_[row] == 0) training_rows_.push_back(row);
  }
  require(!training_rows_.empty(), "No training row has a weight above 0.");
  if (loss == Loss::multinomial) {
    peaks_.reserve(stride_);
    reciprocals_.reserve(stride_);
  }
  start_at_best_constant();
}

void Objective::start_at_best_constant() {
  std::fill_n(scores_.reserve(outputs_ * stride_), stride_, 0.0);
  base_scores_.assign(outputs_, 0);
  double& base = base_scores_[0];
  if (needs_line_search()) {
    base =
        weighted_quantile(training_residuals(), loss_ == Loss::quantile ? parameter_ : 0.5, true);
  } else if (loss_ == Loss::multinomial) {
    for (const std::int32_t row : training_rows_)
      base_scores_[static_cast<std::size_t>(targets_[row])] += weight(row);
    double mean = 0;
    for (double& score : base_scores_) {
      score = natural_logarithm(std::max(score / total_weights_.training, least_probability));
      mean += score / outputs_;
    }
    for (double& score : base_scores_) score -= mean;
  } else {
    // Measuring from one of the targets keeps an offset from swamping the rest.
    const double origin = loss_ == Loss::squared_error ? targets_[training_rows_[0]] : 0;
    const double reciprocal = 1 / total_weights_.training;
    for (const std::int32_t row : training_rows_)
      base += weight(row) * reciprocal * (targets_[row] - origin);
    base += origin;
    if (loss_ == Loss::poisson || loss_ == Loss::gamma) {
      require(base > 0, "The training rows' targets must have a positive mean.");
      base = natural_logarithm(base);
    } else if (loss_ != Loss::squared_error) {
      base = std::clamp(base, least_probability, 1 - least_probability);
      base = natural_logarithm(base / (1 - base)) / (loss_ == Loss::exponential ? 2 : 1);
    }
  }
  for (std::int32_t k = 0; k < outputs_; ++k) std::fill_n(scores(k), stride_, base_scores_[k]);
}

void Objective::refresh(Job& job) {
  if (loss_ != Loss::multinomial) return;
  for_each_chunk(job, rows_, outputs_, [&](std::int32_t, std::int32_t first, std::int32_t count) {
    kernels().boosting.normalise(
        {&scores_[first], stride_, outputs_, count, &peaks_[first], &reciprocals_[first]});
  });
}

LossRows Objective::rows_from(std::int32_t first, std::int32_t count) const {
  const bool is_softmax = loss_ == Loss::multinomial;
  return {.loss = loss_,
          .parameter = loss_ == Loss::huber ? huber_delta_ : parameter_,
          .targets = &targets_[first],
          .weights = is_weighted_ ? &weights_[first] : nullptr,
          .scores = &scores_[first],
          .peaks = is_softmax ? &peaks_[first] : nullptr,
          .reciprocals = is_softmax ? &reciprocals_[first] : nullptr,
          .count = count};
}

GradientPair Objective::differentiate(std::int32_t output, std::int32_t first, std::int32_t count,
                                      double* gradients, double* hessians,
                                      bool times_weights) const {
  if (given_gradients_.empty()) {
    LossRows rows = rows_from(first, count);
    rows.scores = scores(output) + first;
    if (!times_weights) rows.weights = nullptr;
    if (loss_ == Loss::multinomial) rows.parameter = output;
    return kernels().boosting.differentiate(rows, gradients + first, hessians + first);
  }
  GradientPair largest{};
  for (std::int32_t row = first; row < first + count; ++row) {
    const std::size_t place = (static_cast<std::size_t>(output) * rows_) + row;
    gradients[row] = weight(row) * given_gradients_[place];
    hessians[row] = weight(row) * given_hessians_[place];
    largest = {std::max(largest.gradient, std::abs(gradients[row])),
               std::max(largest.hessian, hessians[row])};
  }
  return largest;
}

void Objective::set_derivatives(std::span<const double> gradients,
                                std::span<const double> hessians) {
  const std::size_t size = static_cast<std::size_t>(outputs_) * rows_;
  require(gradients.size() == size && hessians.size() == size,
          "The loss must return a gradient and a hessian for each score.");
  require(std::ranges::all_of(gradients, [](double x) { return std::isfinite(x); }),
          "The loss returned a gradient that is not finite.");
  require(std::ranges::all_of(hessians, [](double x) { return x >= 0 && x < INFINITY; }),
          "The loss returned a hessian that is negative or not finite.");
  given_gradients_.assign(gradients.begin(), gradients.end());
  given_hessians_.assign(hessians.begin(), hessians.end());
}

LossSums Objective::mean_losses(Job& job, const std::uint8_t* is_validation,
                                LossSums weights) const {
  std::vector<LossSums> by_chunk((rows_ / chunk_rows) + 1);
  for_each_chunk(job, rows_, 1, [&](std::int32_t chunk, std::int32_t first, std::int32_t count) {
    LossRows rows = rows_from(first, count);
    std::array<double, chunk_rows> of_own_class;
    if (loss_ == Loss::multinomial) {
      for (std::int32_t i = 0; i < round_up(count, row_step); ++i)
        of_own_class[i] = scores(static_cast<std::int32_t>(rows.targets[i]))[first + i];
      rows.scores = of_own_class.data();
    }
    by_chunk[chunk] = kernels().boosting.sum_losses(rows, is_validation + first);
  });
  LossSums means{};
  for (const LossSums& sums : by_chunk) {
    means.training += sums.training / weights.training;
    means.validation += sums.validation / weights.validation;
  }
  return means;
}

bool Objective::needs_line_search() const {
  return loss_ == Loss::absolute_error || loss_ == Loss::quantile || loss_ == Loss::huber;
}

// Huber's is one step from the median towards the optimum (Friedman 2001).
double Objective::line_search(std::span<const WeightedValue> residuals, bool averages) const {
  const double centre =
      weighted_quantile(residuals, loss_ == Loss::quantile ? parameter_ : 0.5, averages);
  if (loss_ != Loss::huber) return centre;
  double total = 0;
  for (const WeightedValue& item : residuals) total += item.weight;
  double step = 0;
  for (const auto [value, weight] : residuals)
    step += weight / total * std::clamp(value - centre, -huber_delta_, huber_delta_);
  return centre + step;
}

std::vector<WeightedValue> Objective::training_residuals() const {
  std::vector<WeightedValue> residuals(training_rows_.size());
  std::ranges::transform(training_rows_, residuals.begin(),
                         [&](std::int32_t row) { return residual(row); });
  return residuals;
}

void Objective::update_huber_delta() {
  if (loss_ != Loss::huber) return;
  std::vector<WeightedValue> sizes = training_residuals();
  for (WeightedValue& size : sizes) size.value = std::abs(size.value);
  huber_delta_ = weighted_quantile(sizes, parameter_, false);
}

}  // namespace hornbeam::boosting
