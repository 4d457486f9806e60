#include "linear/sgd.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/parallel.hpp"
#include "core/random.hpp"
#include "core/require.hpp"
#include "linear/rows.hpp"

namespace hornbeam {
namespace {

// Numbers read, over all units, that repay starting a thread.
constexpr double cells_per_thread = 200'000;

// The second derivative of a loss whose gradient has no bound, or else 0.
double curvature_of(SgdLoss loss) {
  if (loss == SgdLoss::squared_error) return 1;
  return loss == SgdLoss::squared_hinge || loss == SgdLoss::squared_epsilon_insensitive ? 2 : 0;
}

double decay_at(double step, const SgdSettings& settings) {
  const double time = step + settings.delay;
  if (settings.power == 0) return 1;
  if (settings.power == 1) return 1 / time;
  if (settings.power == 0.25) return 1 / std::sqrt(std::sqrt(time));  // the regressor's default
  return std::pow(time, -settings.power);
}

struct Example {
  double target;
  double weight;
  double decay;
  bool is_averaged;
};

// A unit during an epoch. Its weights are `scale_` times those stored, so that L2 shrinking is one
// product. Likewise the true sums are those stored plus `scale_sum_` times the stored weights.
class alignas(64) Learner {
 public:
  Learner(SgdUnit& unit, double rate, const SgdSettings& settings, bool knows_norms)
      : unit_(unit),
        settings_(settings),
        rate_(rate),
        curvature_(curvature_of(settings.loss)),
        // The sums lose as many digits as the scale has.
        min_scale_(settings.average_from > 0 ? 1e-4 : 1e-9),
        measures_norms_(curvature_ > 0 && !knows_norms) {
    unit.shortened = 0;
  }

  template <class Row>
  [[gnu::always_inline]] void learn(const Row& row, const Example& example) {
    double* stored = unit_.weights.row(0);
    const bool positive = example.target == unit_.positive_label;
    const double target = unit_.positive_label < 0 ? example.target : (2.0 * positive) - 1;
    const double class_weight = positive ? unit_.positive_weight : unit_.negative_weight;
    const double rate = rate_ * example.decay;
    const auto [loss, descent] = evaluate((scale_ * row.dot(stored)) + unit_.intercept, target);
    loss_ += loss;
    if (settings_.l2 > 0) {
      scale_ *= std::max(0.0, 1 - (rate * settings_.l2));
      if (scale_ < min_scale_) fold_scale();
    }
    if (measures_norms_)
      unit_.largest_squared_norm = std::max(unit_.largest_squared_norm, row.squared_norm());
    if (descent != 0) take_step(row, rate, example.weight * class_weight, {loss, descent});
    if (settings_.l1 > 0) truncate(row, rate);
    if (example.is_averaged) {
      scale_sum_ += scale_;
      unit_.intercept_sum += unit_.intercept;
    }
  }

  void finish(std::size_t rows) {
    fold_scale();
    const Matrix<const double> weights = constant(unit_.weights.view());
    // Even times 0 this carries an overflow of any weight into the objective.
    double squares = 0;
    kernels().doubles.dot_rows(weights, weights.data, 0, &squares, 0);
    double sizes = 0;
    for (std::int32_t j = 0; settings_.l1 > 0 && j < weights.columns; ++j)
      sizes += std::abs(weights.data[j]);
    const double penalty = (settings_.l2 / 2 * squares) + (settings_.l1 * sizes);
    unit_.objective = ((loss_ + std::log(odds_product_)) / static_cast<double>(rows)) +
                      (penalty * (settings_.rule == SgdRule::gradient ? 1 : 0)) +
                      (0 * unit_.intercept);
  }

 private:
  struct LossAndGradient {
    double loss;
    double descent;  // minus the loss's derivative by the score
  };

  [[gnu::always_inline]] LossAndGradient evaluate(double score, double target) {
    const double margin = score * target;
    const double error = target - score;
    const double epsilon = settings_.epsilon;
    switch (settings_.loss) {
      case SgdLoss::perceptron:
        return margin > 0 ? LossAndGradient{} : LossAndGradient{-margin, target};
      case SgdLoss::hinge:
        return margin > 1 ? LossAndGradient{} : LossAndGradient{1 - margin, target};
      case SgdLoss::modified_huber:
        if (margin < -1) return {-4 * margin, 4 * target};
        [[fallthrough]];
      case SgdLoss::squared_hinge:
        return margin > 1 ? LossAndGradient{} : LossAndGradient{error * error, 2 * error};
      case SgdLoss::log_loss: {
        // One logarithm serves hundreds of rows.
        const double odds = std::exp(-std::abs(margin));
        odds_product_ *= 1 + odds;
        if (odds_product_ > 1e200) loss_ += std::log(std::exchange(odds_product_, 1));
        return {std::max(-margin, 0.0), target * (margin > 0 ? odds : 1) / (1 + odds)};
      }
      case SgdLoss::squared_error: return {error * error / 2, error};
      case SgdLoss::huber: {
        const double clipped = std::min(std::max(error, -epsilon), epsilon);
        return {clipped * (error - (clipped / 2)), clipped};
      }
      default: {
        const double excess = std::abs(error) - epsilon;
        if (excess <= 0) return {};
        if (settings_.loss == SgdLoss::epsilon_insensitive)
          return {excess, std::copysign(1.0, error)};
        return {excess * excess, std::copysign(2 * excess, error)};
      }
    }
  }

  // This and `truncate` stay out of the loop over rows, which then keeps its state in registers.
  template <class Row>
  [[gnu::noinline]] void take_step(const Row& row, double rate, double weight, LossAndGradient at) {
    double length = settings_.rule == SgdRule::gradient ? rate : aggressive_length(row, at.loss);
    length *= weight;
    if (curvature_ > 0) length = stable_length(row, length);
    const double step = at.descent * length;
    const double stored_step = at.descent * (length / scale_);  // the division need not wait
    row.add_to(unit_.weights.row(0), stored_step);
    if (scale_sum_ > 0) row.add_to(unit_.weight_sums.row(0), -scale_sum_ * stored_step);
    unit_.intercept += step * settings_.intercept_rate;
  }

  template <class Row>
  [[nodiscard]] double aggressive_length(const Row& row, double loss) const {
    const double norm = row.squared_norm();
    if (settings_.rule == SgdRule::pa2) return loss / (norm + (0.5 / rate_));
    return norm > 0 ? std::min(rate_, loss / norm) : 0;
  }

  // A step over twice the way to a parabola's bottom makes the error grow, and repeating it makes
  // the weights explode. Such a step goes to the bottom instead.
  template <class Row>
  double stable_length(const Row& row, double length) {
    const double intercept = settings_.intercept_rate;
    if (length * curvature_ * (unit_.largest_squared_norm + intercept) <= 2) return length;
    const double steepness = curvature_ * (row.squared_norm() + intercept);
    if (length * steepness <= 2) return length;
    ++unit_.shortened;
    return std::isfinite(steepness) ? 1 / steepness : steepness;
  }

  template <class Row>
  [[gnu::noinline]] void truncate(const Row& row, double rate) {
    unit_.owed += rate * settings_.l1;
    double* stored = unit_.weights.row(0);
    const auto pull = [stored, paid = unit_.paid.data(), owed = unit_.owed, scale = scale_,
                       unscale = 1 / scale_](std::int32_t j) {
      const double before = stored[j] * scale;
      const double lowered = std::max(0.0, before - (owed + paid[j]));
      const double raised = std::min(0.0, before + (owed - paid[j]));
      const double after = (before > 0 ? lowered : 0) + (before < 0 ? raised : 0);
      paid[j] += after - before;
      stored[j] = after * unscale;
    };
    if (scale_sum_ == 0) return row.for_each_column(pull);
    row.for_each_column([&](std::int32_t j) {
      const double before = stored[j];
      pull(j);
      unit_.weight_sums.row(0)[j] += scale_sum_ * (before - stored[j]);
    });
  }

  [[gnu::noinline]] void fold_scale() {
    const auto [stored, stride, rows, columns] = unit_.weights.view();
    if (scale_sum_ > 0)
      kernels().doubles.add_scaled(unit_.weight_sums.row(0), stored, scale_sum_, columns);
    if (const double scale = scale_; scale != 1) {
      for (double& weight : std::span(stored, columns)) weight *= scale;
    }
    scale_ = 1;
    scale_sum_ = 0;
  }

  SgdUnit& unit_;
  SgdSettings settings_;
  double rate_;
  double curvature_;
  double min_scale_;
  bool measures_norms_;
  double scale_ = 1;
  double scale_sum_ = 0;
  double loss_ = 0;
  double odds_product_ = 1;
};

}  // namespace

SgdUnit::SgdUnit(std::span<const double> start, const SgdSettings& settings)
    : weights(1, static_cast<std::int32_t>(start.size()) - 1),
      intercept(start.back()),
      weight_sums(settings.average_from > 0 ? 1 : 0, weights.view().columns),
      paid(settings.l1 > 0 ? start.size() : 0) {
  std::copy(start.begin(), start.end() - 1, weights.row(0));
}

SgdTrainer::SgdTrainer(const Features& features, RowList rows, std::span<const double> targets,
                       std::span<const double> weights, const SgdSettings& settings)
    : features_(features),
      rows_(rows.begin(), rows.end()),
      targets_(targets.begin(), targets.end()),
      weights_(weights.begin(), weights.end()),
      settings_(settings) {
  features.check(rows);
  require(std::ssize(targets) == features.rows() &&
              (weights.empty() || weights.size() == targets.size()),
          "X, y and the weights differ in length.");
}

SgdUnit& SgdTrainer::add_unit(std::span<const double> start) {
  require(std::ssize(start) == features_.columns() + 1,
          "The coefficients do not match the columns of X.");
  return units_.emplace_back(start, settings_);
}

void SgdTrainer::run_epoch(Job& job, std::span<const double> rates, double step,
                           std::uint64_t seed) {
  require(rates.size() == units_.size(), "Each unit needs a rate.");
  std::vector<Learner> learners;
  for (std::size_t k = 0; k < rates.size(); ++k) {
    if (rates[k] != 0) learners.emplace_back(units_[k], rates[k], settings_, has_seen_rows_);
  }
  std::vector<std::int32_t> order = rows_;
  if (settings_.shuffle) shuffle(order, Random(seed));

  // Each chunk of rows is shown to all of a thread's units while it is in cache.
  const double cells = static_cast<double>(order.size() * learners.size()) * features_.row_size();
  const auto groups =
      std::min<std::size_t>(job.threads_for(cells, cells_per_thread), learners.size());
  parallel_for(job, groups, static_cast<int>(groups), [&](std::size_t group, int /*worker*/) {
    const std::span team(learners.data() + (learners.size() * group / groups),
                         learners.data() + (learners.size() * (group + 1) / groups));
    std::array<Example, RowReader::max_chunk_rows> examples;
    double now = step;
    RowReader(features_).for_each_chunk(job, order, [&](RowList chunk, const auto& row_at) {
      for (std::size_t i = 0; i < chunk.size(); ++i, ++now) {
        examples[i] = {targets_[chunk[i]], weights_.empty() ? 1 : weights_[chunk[i]],
                       decay_at(now, settings_),
                       settings_.average_from > 0 && now >= settings_.average_from};
      }
      if (team.size() == 1) {
        for (std::size_t i = 0; i < chunk.size(); ++i) team[0].learn(row_at(i), examples[i]);
        return;
      }
      for (std::size_t i = 0; i < chunk.size(); ++i) {
        const auto& row = row_at(i);
        for (Learner& learner : team) learner.learn(row, examples[i]);
      }
    });
    for (Learner& learner : team) learner.finish(order.size());
  });
  has_seen_rows_ = true;
}

}  // namespace hornbeam
