#include "linear/crammer_singer.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "core/require.hpp"
#include "linear/rows.hpp"

namespace hornbeam {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// Stepping this far past each maximum saves passes, as in the two-class dual.
constexpr double overshoot = 1.4;

// For each row. The default limit on steps then suffices for classes that overlap heavily.
constexpr std::size_t visits_per_step = 10;

// Replaces the values by the nearest that are not negative and add up to `total` (Michelot 1986).
void project_on_simplex(std::span<double> values, double total) {
  double level = -infinity;
  for (std::size_t before = values.size() + 1;;) {
    double sum = 0;
    std::size_t count = 0;
    for (const double value : values) {
      sum += value > level ? value : 0;
      count += value > level ? 1 : 0;
    }
    if (count >= before || count == 0) break;
    before = count;
    level = (sum - total) / static_cast<double>(count);
  }
  for (double& value : values) value = std::max(value - level, 0.0);
}

class DualAscent {
 public:
  DualAscent(const Features& features, std::span<const std::int32_t> labels, std::int32_t classes,
             std::span<const double> costs, const MarginSettings& settings)
      : reader_(features),
        labels_(labels),
        costs_(costs),
        classes_(classes),
        settings_(settings),
        weights_(classes, features.columns()),
        anchors_(classes, features.columns()),
        intercepts_(classes),
        multipliers_(labels.size() * classes),
        candidates_(multipliers_.size()),
        counts_(labels.size()),
        step_sizes_(labels.size()),
        scores_(classes) {
    for (std::int32_t row = 0; row < features.rows(); ++row) {
      multipliers_[(row * classes_) + labels[row]] = costs[row];
      if (costs[row] > 0) rows_.push_back(row);
    }
  }

  MarginFit run(Job& job, std::span<const double> factors, Random random) {
    MarginFit fit;
    const std::size_t step_visits = visits_per_step * rows_.size();
    const std::size_t budget = step_visits * settings_.max_steps;
    std::size_t visits = 0;
    std::uint64_t passes = 0;
    double goal = 1;
    survey(job);
    while (!fit.converged && visits < budget) {
      // Rows that were set aside may have become wrong, so a round is kept short.
      const std::size_t end = std::min(budget, visits + (20 * rows_.size()));
      do {
        visits += std::max<std::size_t>(active_.size(), 1);
        shuffle(active_, random.branch(passes++));
        pass(job);
      } while (violation_ > goal && visits < end);
      if (violation_ <= goal) goal /= 3;
      const auto [penalty, drift] = move_anchors(factors);
      const auto [loss, gap] = survey(job);
      visits += rows_.size();
      fit.converged = gap + (10 * drift) <= settings_.tolerance * (loss + penalty);
    }
    fit.steps =
        static_cast<std::int32_t>((std::min(visits, budget) + step_visits - 1) / step_visits);
    for (std::int32_t k = 0; k < classes_; ++k) {
      for (std::size_t j = 0; j < factors.size(); ++j)
        fit.coefficients.push_back(weights_.row(k)[j] * factors[j]);
      fit.coefficients.push_back(intercepts_[k]);
    }
    return fit;
  }

 private:
  // The class's score, plus the margin by which the row's own class should beat it.
  template <class Row>
  [[nodiscard]] double score(const Row& values, std::int32_t row, std::int32_t k) const {
    return values.dot(weights_.row(k)) + (intercepts_[k] * settings_.constant) +
           (k == labels_[row] ? 0 : 1);
  }

  // Reconsiders every class for every row. Returns the loss and the duality gap.
  std::pair<double, double> survey(Job& job) {
    double loss = 0;
    double gap = 0;
    active_.clear();
    slack_ = violation_;
    reader_.for_each_chunk(job, rows_, [&](RowList chunk, const auto& row_at) {
      for (std::size_t i = 0; i < chunk.size(); ++i) {
        const std::int32_t row = chunk[i];
        const auto values = row_at(i);
        if (step_sizes_[row] == 0) {
          const double norm = values.squared_norm() + (settings_.constant * settings_.constant);
          require(norm < infinity, "X has values too large for a linear SVM.");
          step_sizes_[row] = overshoot / std::max(norm, 1e-100);
        }
        for (std::int32_t k = 0; k < classes_; ++k) {
          candidates_[(row * classes_) + k] = k;
          scores_[k] = score(values, row, k);
        }
        const double highest = std::ranges::max(scores_);
        loss += costs_[row] * (highest - scores_[labels_[row]]);
        for (std::int32_t k = 0; k < classes_; ++k)
          gap += multipliers_[(row * classes_) + k] * (highest - scores_[k]);
        counts_[row] = static_cast<std::int32_t>(classes_);
        shrink(row);
        if (counts_[row] > 1) active_.push_back(row);
      }
    });
    return {loss, gap};
  }

  // Sets aside the candidates that hold no cost, and whose scores are too low to get any soon.
  // Returns how far the highest score is above the lowest that holds some.
  double shrink(std::int32_t row) {
    const double* multipliers = &multipliers_[row * classes_];
    std::int32_t* candidates = &candidates_[row * classes_];
    double lowest = infinity;
    double highest = -infinity;
    for (std::int32_t c = 0; c < counts_[row]; ++c) {
      lowest = std::min(lowest, multipliers[candidates[c]] > 0 ? scores_[c] : infinity);
      highest = std::max(highest, scores_[c]);
    }
    std::int32_t kept = 0;
    for (std::int32_t c = 0; c < counts_[row]; ++c) {
      candidates[kept] = candidates[c];
      scores_[kept] = scores_[c];
      kept += scores_[c] >= lowest - (slack_ / 4) ? 1 : 0;
    }
    counts_[row] = kept;
    return highest - lowest;
  }

  void pass(Job& job) {
    job.checkpoint();
    slack_ = std::exchange(violation_, 0);
    reader_.for_each_chunk(job, active_, [&](RowList chunk, const auto& row_at) {
      for (const std::int32_t row : chunk) {
        __builtin_prefetch(&multipliers_[row * classes_]);
        __builtin_prefetch(&candidates_[row * classes_]);
      }
      for (std::size_t i = 0; i < chunk.size(); ++i) visit(row_at(i), chunk[i]);
    });
    std::erase_if(active_, [&](std::int32_t row) { return counts_[row] < 2; });
  }

  template <class Row>
  void visit(const Row& values, std::int32_t row) {
    double* multipliers = &multipliers_[row * classes_];
    const std::int32_t* candidates = &candidates_[row * classes_];
    for (std::int32_t c = 0; c < counts_[row]; ++c) scores_[c] = score(values, row, candidates[c]);
    const double violation = shrink(row);
    violation_ = std::max(violation_, violation);
    if (!(violation > 0)) return;
    const std::span next(scores_.data(), static_cast<std::size_t>(counts_[row]));
    const double highest = std::ranges::max(next);
    for (std::size_t c = 0; c < next.size(); ++c)
      next[c] = multipliers[candidates[c]] + ((next[c] - highest) * step_sizes_[row]);
    project_on_simplex(next, costs_[row]);
    for (std::size_t c = 0; c < next.size(); ++c) {
      const std::int32_t k = candidates[c];
      const double change = std::exchange(multipliers[k], next[c]) - next[c];
      if (change == 0) continue;
      values.add_to(weights_.row(k), change);
      intercepts_[k] += change * settings_.constant;
    }
  }

  // Returns the true penalty, and the squared distance that the anchors moved.
  std::pair<double, double> move_anchors(std::span<const double> factors) {
    double squares =
        std::inner_product(intercepts_.begin(), intercepts_.end(), intercepts_.begin(), 0.0);
    double drift = 0;
    for (std::int32_t k = 0; k < classes_; ++k) {
      for (std::size_t j = 0; j < factors.size(); ++j) {
        double& weight = weights_.row(k)[j];
        const double anchor = weight * (1 - (factors[j] * factors[j]));
        const double move = anchor - std::exchange(anchors_.row(k)[j], anchor);
        weight += move;
        drift += move * move;
        squares += weight * factors[j] * weight * factors[j];
      }
    }
    return {squares / 2, drift};
  }

  RowReader reader_;
  std::span<const std::int32_t> labels_;
  std::span<const double> costs_;
  std::ptrdiff_t classes_;
  MarginSettings settings_;
  Padded<double> weights_;
  Padded<double> anchors_;
  std::vector<double> intercepts_;
  std::vector<double> multipliers_;       // rows by classes
  std::vector<std::int32_t> candidates_;  // for each row, the `counts_` classes not set aside
  std::vector<std::int32_t> counts_;
  std::vector<double> step_sizes_;
  std::vector<double> scores_;  // of one row's candidates
  std::vector<std::int32_t> rows_;
  std::vector<std::int32_t> active_;
  double violation_ = 1;  // the largest in a pass
  double slack_ = 1;      // the same for the pass before
};

}  // namespace

MarginFit fit_crammer_singer(Job& job, const Features& features, std::span<const double> factors,
                             std::span<const std::int32_t> labels, std::int32_t classes,
                             std::span<const double> costs, const MarginSettings& settings,
                             Random random) {
  require(std::ssize(labels) == features.rows() && costs.size() == labels.size() &&
              std::ssize(factors) == features.columns(),
          "X, y and the weights differ in length.");
  require(std::ranges::all_of(labels, [&](std::int32_t k) { return k >= 0 && k < classes; }) &&
              std::ranges::any_of(costs, [](double cost) { return cost > 0; }) &&
              settings.max_steps >= 0,
          "Each row needs a class, and some row a weight.");
  return DualAscent(features, labels, classes, costs, settings).run(job, factors, random);
}

}  // namespace hornbeam
