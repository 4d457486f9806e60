#include <numeric>
#include <utility>

#include "core/parallel.hpp"
#include "dense/products.hpp"
#include "kernels/padded.hpp"
#include "linear/cholesky.hpp"
#include "linear/newton.hpp"

namespace hornbeam {
namespace {

constexpr int max_sweeps = 2000;
constexpr int max_leaps = 8;  // in a row
constexpr double cells_per_thread = 50'000;

class RowModel final : public NewtonModel {
 public:
  RowModel(const Features& features, const MarginSettings& settings)
      : features_(features),
        settings_(settings),
        size_(features.columns() + 1),
        counted_(features.rows()) {}

  void propose(Job& job, NewtonState& state) override {
    std::vector<double> gradients = loss_gradient(job, state);
    update_gram(job, state);
    Padded<double> hessian(size_, size_);
    const auto unit = [&](std::int32_t j) { return j + 1 < size_ ? 1 : settings_.constant; };
    for (std::int32_t i = 0; i < size_; ++i) {
      for (std::int32_t j = 0; j < size_; ++j)
        hessian.row(i)[j] = gram_[(std::size_t{1} * i * size_) + j] * unit(i) * unit(j);
      hessian.row(i)[i] =
          std::max(hessian.row(i)[i], 0.0) + std::max(settings_.is_l1 ? 0 : penalty(i), 1e-12);
    }
    if (settings_.loss == MarginLoss::hinge) damp(hessian);
    if (settings_.is_l1) {
      descend(job, hessian, gradients, state);
    } else {
      for (std::int32_t j = 0; j < size_; ++j)
        state.move[j] = -(gradients[j] + (penalty(j) * state.coefficients[j]));
      solve_definite(hessian, state.move);
    }
    shift(job, state);
  }

 private:
  [[nodiscard]] double penalty(std::int32_t column) const {
    return column + 1 < size_ || settings_.penalises_constant ? 1 : 0;
  }

  std::vector<double> loss_gradient(Job& job, const NewtonState& state) {
    const std::size_t count = pick([&](std::size_t i) { return state.gradients[i]; });
    job.checkpoint();
    std::vector<double> gradients(size_ - 1);
    if (count > 0) gradients = project(job, features_, rows_, amounts_, 1, false);
    gradients.push_back(settings_.constant *
                        std::accumulate(amounts_.begin(), amounts_.end(), 0.0));
    return gradients;
  }

  void damp(Padded<double>& hessian) {
    for (std::int32_t j = 0; j < size_; ++j) {
      double& curvature = hessian.row(j)[j];
      if (std::ssize(first_curvatures_) == j) first_curvatures_.push_back(curvature);
      if (curvature == 1) curvature += hinge_damping * first_curvatures_[j];
    }
  }

  // Only rows that cross the margin change it, and those become few.
  void update_gram(Job& job, const NewtonState& state) {
    const auto change_of = [&](std::size_t i) { return state.curvatures[i] - counted_[i]; };
    const std::size_t inside = counted_.size() - std::ranges::count(state.curvatures, 0);
    if (gram_.empty() || 2 * pick(change_of) >= inside) {
      gram_.assign(std::size_t{1} * size_ * size_, 0);
      std::ranges::fill(counted_, 0);
    }
    for (const double sign : {1, -1}) {
      if (pick([&](std::size_t i) { return std::max(sign * change_of(i), 0.0); }) == 0) continue;
      const std::vector<double> part = gram(job, features_, rows_, amounts_, {}, false);
      for (std::size_t i = 0; i < part.size(); ++i) gram_[i] += sign * part[i];
    }
    counted_ = state.curvatures;
  }

  // Lists the rows whose amount is not 0.
  template <class AmountOf>
  std::size_t pick(const AmountOf& amount_of) {
    rows_.resize(counted_.size());
    amounts_.resize(counted_.size());
    std::size_t count = 0;
    for (std::size_t i = 0; i < counted_.size(); ++i) {
      rows_[count] = static_cast<std::int32_t>(i);
      amounts_[count] = amount_of(i);
      count += amounts_[count] != 0 ? 1 : 0;
    }
    rows_.resize(count);
    amounts_.resize(count);
    return count;
  }

  // Coordinate descent on the model, until a sweep gains next to nothing beside the others.
  void descend(Job& job, const Padded<double>& hessian, const std::vector<double>& gradients,
               NewtonState& state) const {
    const Padded<double> current(1, size_);
    std::ranges::copy(gradients, current.row(0));
    std::vector<double> values = state.coefficients;
    double total = 0;
    for (int sweep = 0; sweep < max_sweeps; ++sweep) {
      job.checkpoint();
      double gained = 0;
      for (std::int32_t j = 0; j < size_; ++j) {
        const double next =
            soft_threshold(values[j], current.row(0)[j], hessian.row(j)[j], penalty(j));
        const double change = next - std::exchange(values[j], next);
        if (change == 0) continue;
        gained += change * change * hessian.row(j)[j];
        kernels().doubles.add_scaled(current.row(0), hessian.row(j), change, size_);
      }
      // A leap costs about as much as the sweeps between two.
      bool goes_on = (sweep + 1) % (4 + (size_ / 2)) == 0;
      for (int leaps = 0; goes_on && leaps < max_leaps; ++leaps) {
        job.checkpoint();
        goes_on = leap(hessian, current.row(0), values, gained);
      }
      total += gained;
      if (gained <= 1e-7 * total) break;
    }
    for (std::int32_t j = 0; j < size_; ++j) state.move[j] = values[j] - state.coefficients[j];
  }

  // Sweeps only creep along correlated columns. This moves the coefficients in use towards their
  // joint minimum, adds twice the model's decrease to `gained`, and returns whether it was cut
  // short by one that reached 0.
  bool leap(const Padded<double>& hessian, double* gradients, std::vector<double>& values,
            double& gained) const {
    std::vector<std::int32_t> used;
    std::vector<double> pulls;
    for (std::int32_t j = 0; j < size_; ++j) {
      if (values[j] == 0) continue;
      used.push_back(j);
      pulls.push_back(-(gradients[j] + std::copysign(penalty(j), values[j])));
    }
    const auto count = static_cast<std::int32_t>(used.size());
    const Padded<double> part(count, count);
    for (std::int32_t i = 0; i < count; ++i) {
      for (std::int32_t k = 0; k < count; ++k) part.row(i)[k] = hessian.row(used[i])[used[k]];
    }
    std::vector<double> move = pulls;
    solve_definite(part, move);

    // The matrix may be all but singular, so the way to the minimum is measured and not assumed.
    const double descent = std::inner_product(move.begin(), move.end(), pulls.begin(), 0.0);
    double curvature = 0;
    for (std::int32_t i = 0; i < count; ++i)
      curvature += move[i] * std::inner_product(move.begin(), move.end(), part.row(i), 0.0);
    double length = curvature > descent ? descent / curvature : 1;
    std::int32_t dropped = -1;
    for (std::int32_t i = 0; i < count; ++i) {
      const double reach = -values[used[i]] / move[i];
      if (penalty(used[i]) > 0 && reach > 0 && reach < length) {
        length = reach;
        dropped = used[i];
      }
    }
    const double gain = length * ((2 * descent) - (length * curvature));
    const bool helps = descent > 0 && gain > 0 && std::isfinite(gain);
    if (!helps) return false;
    gained += gain;
    for (std::int32_t i = 0; i < count; ++i) {
      values[used[i]] = used[i] == dropped ? 0 : values[used[i]] + (length * move[i]);
      kernels().doubles.add_scaled(gradients, hessian.row(used[i]), length * move[i], size_);
    }
    return dropped >= 0;
  }

  void shift(Job& job, NewtonState& state) const {
    const std::int32_t columns = size_ - 1;
    const Padded<double> move(1, columns);
    std::copy_n(state.move.begin(), columns, move.row(0));
    const std::int32_t chunk = std::max(16, 4096 / columns);
    const int threads = job.threads_for(1.0 * features_.rows() * columns, cells_per_thread);
    parallel_for(job, (features_.rows() + (16 * chunk) - 1) / (16 * chunk), threads,
                 [&](std::size_t task, int /*worker*/) {
                   const Padded<double> values(chunk, columns);
                   std::vector<std::int32_t> picked;
                   const auto end = static_cast<std::int32_t>(
                       std::min<std::size_t>((task + 1) * 16 * chunk, features_.rows()));
                   for (auto first = static_cast<std::int32_t>(task * 16 * chunk); first < end;
                        first += chunk) {
                     picked.resize(std::min(chunk, end - first));
                     std::iota(picked.begin(), picked.end(), first);
                     features_.read(picked, values.row(0), values.view().stride);
                     kernels().doubles.dot_rows(
                         constant(some_rows(values.view(), 0, std::ssize(picked))), move.row(0),
                         state.move.back() * settings_.constant, &state.shifts[first], 1);
                   }
                 });
  }

  const Features& features_;
  MarginSettings settings_;
  std::int32_t size_;
  std::vector<double> counted_;  // by row, its weight in gram_
  std::vector<double> gram_;
  std::vector<double> first_curvatures_;
  std::vector<std::int32_t> rows_;
  std::vector<double> amounts_;
};

}  // namespace

MarginFit newton_by_rows(Job& job, const Features& features, std::span<const double> weights,
                         const MarginSettings& settings) {
  require(std::ssize(weights) == features.rows(), "X and the weights differ in length.");
  RowModel model(features, settings);
  return run_newton(job, model, features.columns(), weights, settings);
}

}  // namespace hornbeam
