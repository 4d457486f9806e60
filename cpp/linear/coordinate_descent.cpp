#include "linear/coordinate_descent.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "linear/cholesky.hpp"
#include "linear/newton.hpp"

namespace hornbeam {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double cells_per_thread = 100'000;

// The columns that may join in one round, or as many again as are in use.
constexpr std::size_t max_newcomers = 100;

// The sweeps that one extrapolation combines.
constexpr std::int32_t memory = 5;

// A round ends when a sweep's largest change is this fraction of the first sweep's, as the working
// set may still be wrong.
constexpr double round_reduction = 0.03;

class Descent {
 public:
  Descent(const Design& design, const ElasticNetProblem& problem, std::span<const double> start)
      : design_(design),
        problem_(problem),
        residual_(design.start(problem.target)),
        target_squares_(residual_->squared_norm()),
        weights_(start.size()),
        correlations_(start.size()) {
    for (std::int32_t j = 0; j < std::ssize(start); ++j) {
      if (is_usable(j)) set(j, problem.positive ? std::max(start[j], 0.0) : start[j]);
    }
  }

  ElasticNetFit run(Job& job) {
    ElasticNetFit fit;
    // Where a column has next to no penalty, only rounding keeps the gap open. The gradient shows
    // that.
    const double flat = std::max(std::pow(problem_.tolerance, 3), 1e-30) * target_squares_;
    double goal = problem_.tolerance;
    bool is_settled = true;
    while (true) {
      correlate(job);
      fit.gap = duality_gap();
      const double steepest = choose_working_set();
      fit.converged = fit.gap <= problem_.tolerance * target_squares_ || steepest <= flat;
      if ((fit.converged && is_settled &&
           (fit.sweeps > 0 || steepest * problem_.tolerance <= flat)) ||
          steepest <= flat || fit.sweeps >= problem_.max_sweeps)
        break;
      if (is_settled && fit.sweeps > 0) goal /= 3;
      is_settled = run_round(job, goal, fit.sweeps);
    }
    fit.coefficients = std::move(weights_);
    return fit;
  }

 private:
  [[nodiscard]] bool is_usable(std::int32_t j) const {
    return design_.squared_norms[j] > 0 && problem_.l1[j] + problem_.l2[j] < infinity;
  }

  [[nodiscard]] double penalty(std::int32_t j) const {
    const double size = std::abs(weights_[j]);
    return size * (problem_.l1[j] + (problem_.l2[j] * size / 2));
  }

  // The best coefficient for one column, given the others.
  [[nodiscard]] double optimum(std::int32_t j, double correlation) const {
    const double l2 = problem_.l2[j];
    const double best = soft_threshold(weights_[j], (l2 * weights_[j]) - correlation,
                                       design_.squared_norms[j] + l2, problem_.l1[j]);
    return problem_.positive ? std::max(best, 0.0) : best;
  }

  void set(std::int32_t j, double value) {
    if (value != weights_[j]) residual_->move(j, value - std::exchange(weights_[j], value));
  }

  void correlate(Job& job) {
    constexpr std::int32_t chunk = 256;
    const auto columns = static_cast<std::int32_t>(weights_.size());
    const int threads = job.threads_for(design_.column_size * columns, cells_per_thread);
    parallel_for(
        job, (columns + chunk - 1) / chunk, threads, [&](std::int32_t task, int /*worker*/) {
          for (std::int32_t j = task * chunk; j < std::min(columns, (task + 1) * chunk); ++j)
            correlations_[j] = residual_->correlation(j);
        });
  }

  // The better of two bounds: that of the residual scaled until it is feasible for the lasso's
  // dual, and with an L2 term that of the residual itself.
  [[nodiscard]] double duality_gap() const {
    const auto pull_of = [&](double value) { return problem_.positive ? value : std::abs(value); };
    double scale = 1;
    double penalties = 0;
    double squares = 0;
    double explained = 0;
    double conjugates = 0;
    for (std::int32_t j = 0; j < std::ssize(weights_); ++j) {
      if (!is_usable(j)) continue;
      const double l1 = problem_.l1[j];
      const double l2 = problem_.l2[j];
      const double pull = pull_of(correlations_[j] - (l2 * weights_[j]));
      if (pull * scale > l1) scale = l1 / pull;
      if (const double excess = pull_of(correlations_[j]) - l1; excess > 0)
        conjugates += l2 > 0 ? excess * excess / (2 * l2) : infinity;
      penalties += penalty(j);
      squares += l2 * weights_[j] * weights_[j];
      explained += weights_[j] * correlations_[j];
    }
    const double scaled = ((1 - scale) * (1 - scale) * residual_->squared_norm() / 2) + penalties +
                          (scale * ((scale * squares / 2) - explained));
    return std::max(std::min(scaled, penalties - explained + conjugates), 0.0);
  }

  // Returns about twice the most that moving any one coefficient would gain.
  double choose_working_set() {
    working_.clear();
    std::vector<std::pair<double, std::int32_t>> newcomers;
    double steepest = 0;
    for (std::int32_t j = 0; j < std::ssize(weights_); ++j) {
      if (!is_usable(j) || (weights_[j] == 0 && std::abs(correlations_[j]) <= problem_.l1[j]))
        continue;
      const double change = optimum(j, correlations_[j]) - weights_[j];
      const double gain = change * change * (design_.squared_norms[j] + problem_.l2[j]);
      steepest = std::max(steepest, gain);
      if (weights_[j] != 0 || problem_.l1[j] == 0) {
        working_.push_back(j);
      } else if (gain > 0) {
        newcomers.emplace_back(-gain, j);
      }
    }
    const std::size_t count = std::min(newcomers.size(), std::max(max_newcomers, working_.size()));
    std::ranges::nth_element(newcomers, newcomers.begin() + count);
    for (std::size_t i = 0; i < count; ++i) working_.push_back(newcomers[i].second);
    std::ranges::sort(working_);
    return steepest;
  }

  // Returns whether the last sweep's relative change was within `goal`.
  bool run_round(Job& job, double goal, std::int32_t& sweeps) {
    const Padded<double> moves(memory, static_cast<std::int32_t>(working_.size()));
    double first = 0;
    for (std::int32_t count = 0; sweeps < problem_.max_sweeps; ++count) {
      if (count > 0 && count % memory == 0) extrapolate(moves);
      const double change = sweep(job, moves.row(count % memory));
      ++sweeps;
      if (count == 0) first = change;
      if (change <= goal) return true;
      if (change <= round_reduction * first || count == 10 * memory) break;
    }
    return false;
  }

  // Returns the largest change as a fraction of the largest coefficient, in standardised units.
  double sweep(Job& job, double* moves) {
    double largest = 0;
    double change = 0;
    for (std::size_t i = 0; i < working_.size(); ++i) {
      if (i % 256 == 0) job.checkpoint();
      const std::int32_t j = working_[i];
      const double next = optimum(j, residual_->correlation(j));
      moves[i] = next - weights_[j];
      set(j, next);
      largest = std::max(largest, next * next * design_.squared_norms[j]);
      change = std::max(change, moves[i] * moves[i] * design_.squared_norms[j]);
    }
    return change > 0 ? std::sqrt(change / std::max(largest, change)) : 0;
  }

  [[nodiscard]] double objective() const {
    double total = residual_->squared_norm() / 2;
    for (const std::int32_t j : working_) total += penalty(j);
    return total;
  }

  // Tries the combination of the last iterates whose moves cancel best, and keeps it if it helps.
  void extrapolate(const Padded<double>& moves) {
    const Padded<double> products(memory, memory);
    for (std::int32_t a = 0; a < memory; ++a) {
      kernels().doubles.dot_rows(constant(moves.view()), moves.row(a), 0, products.row(a), 1);
      if (!std::isnormal(products.row(a)[a])) return;
    }
    std::vector<double> fractions(memory, 1);
    solve_definite(products, fractions);
    std::partial_sum(fractions.begin(), fractions.end(), fractions.begin());
    const double before = objective();
    std::vector<double> saved;
    for (std::size_t i = 0; i < working_.size(); ++i) {
      const double last = saved.emplace_back(weights_[working_[i]]);
      double value = last;
      for (std::int32_t a = 1; a < memory; ++a)
        value -= moves.row(a)[i] * fractions[a - 1] / fractions.back();
      // No coefficient leaves 0 or changes its sign.
      if (std::isfinite(value)) set(working_[i], value * last > 0 ? value : 0);
    }
    if (objective() <= before) return;
    for (std::size_t i = 0; i < working_.size(); ++i) set(working_[i], saved[i]);
  }

  const Design& design_;
  ElasticNetProblem problem_;
  std::unique_ptr<Residual> residual_;
  double target_squares_;
  std::vector<double> weights_;
  std::vector<double> correlations_;
  std::vector<std::int32_t> working_;
};

}  // namespace

ElasticNetFit descend_coordinates(Job& job, const Design& design, const ElasticNetProblem& problem,
                                  std::span<const double> start) {
  require(start.size() == design.squared_norms.size() && problem.l1.size() == start.size() &&
              problem.l2.size() == start.size(),
          "The coefficients do not match the columns of X.");
  return Descent(design, problem, start).run(job);
}

}  // namespace hornbeam
