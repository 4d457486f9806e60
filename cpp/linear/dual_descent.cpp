#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/require.hpp"
#include "kernels/padded.hpp"
#include "linear/margins.hpp"

namespace hornbeam {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// Dense rows are read this many cells at a time, which stay in the first-level cache.
constexpr std::int32_t cells_per_chunk = 2048;

// Stepping this far past each minimum saves about a third of the passes.
constexpr double overshoot = 1.4;

// All that a visit reads, in one place, as visits come in random order.
struct RowState {
  double multiplier;
  double weight;             // times the row's sign
  double inverse_curvature;  // negative until the row has been read
};

class DualDescent {
 public:
  DualDescent(const Features& features, std::span<const double> weights,
              const MarginSettings& settings)
      : features_(features),
        settings_(settings),
        coefficients_(1, features.columns()),
        chunk_(features.is_sparse() ? 0 : std::max(1, cells_per_chunk / features.columns()),
               features.columns()) {
    states_.reserve(weights.size());
    for (std::int32_t row = 0; row < features.rows(); ++row) {
      states_.push_back({0, weights[row], -1});
      if (weights[row] != 0) order_.push_back(row);
    }
  }

  MarginFit run(Job& job, Random random) {
    MarginFit fit;
    std::size_t active = order_.size();
    while (!fit.converged && fit.steps < settings_.max_steps) {
      shuffle({order_.data(), active}, random.branch(fit.steps++));
      const bool was_whole = active == order_.size();
      seen_ = {infinity, -infinity};
      active = pass(job, active);
      if (seen_.high - seen_.low > settings_.tolerance) {
        last_ = {seen_.low < 0 ? seen_.low : -infinity, seen_.high > 0 ? seen_.high : infinity};
        continue;
      }
      // The rows that were set aside get another look.
      fit.converged = was_whole && active == order_.size();
      active = order_.size();
      last_ = {-infinity, infinity};
    }
    fit.coefficients.assign(coefficients_.row(0), coefficients_.row(0) + features_.columns());
    fit.coefficients.push_back(intercept_);
    return fit;
  }

 private:
  struct GradientRange {
    double low;
    double high;
  };

  // Returns how many rows stay active, which it moves to the front.
  std::size_t pass(Job& job, std::size_t active) {
    std::size_t kept = 0;
    const std::size_t chunk_rows = features_.is_sparse() ? 4096 : chunk_.view().rows;
    for (std::size_t first = 0, chunks = 0; first < active; first += chunk_rows) {
      if (chunks++ % 64 == 0) job.checkpoint();
      const RowList picked(order_.data() + first, std::min(chunk_rows, active - first));
      if (!features_.is_sparse()) {
        for (const std::int32_t row : picked) __builtin_prefetch(&states_[row]);
        features_.read(picked, chunk_.view().data, chunk_.view().stride);
      }
      for (std::size_t i = 0; i < picked.size(); ++i) {
        const bool stays =
            features_.is_sparse() ? visit_sparse(first + i, active) : visit_dense(picked[i], i);
        if (stays) std::swap(order_[kept++], order_[first + i]);
      }
    }
    return kept;
  }

  bool visit_dense(std::int32_t row, std::size_t index) {
    const Matrix<const double> values = constant(some_rows(chunk_.view(), index, 1));
    const auto dot = [&](const double* other) {
      double product = 0;
      dense_.dot_rows(values, other, 0, &product, 1);
      return product;
    };
    return visit(
        states_[row], dot(coefficients_.row(0)), [&] { return dot(values.data); },
        [&](double factor) {
          dense_.add_scaled(coefficients_.row(0), values.data, factor, values.columns);
        });
  }

  bool visit_sparse(std::size_t place, std::size_t active) {
    const SparseCells& cells = features_.table().sparse;
    const std::int32_t far = order_[std::min(place + 8, active - 1)];
    const std::int64_t near = cells.starts[order_[std::min(place + 4, active - 1)]];
    __builtin_prefetch(&states_[far]);
    __builtin_prefetch(&cells.starts[far]);
    __builtin_prefetch(cells.indices.data() + near);
    __builtin_prefetch(cells.values.data() + near);
    const std::int32_t row = order_[place];
    const std::int64_t size = cells.starts[row + 1] - cells.starts[row];
    const std::int32_t* columns = cells.indices.data() + cells.starts[row];
    const double* values = cells.values.data() + cells.starts[row];
    double* coefficients = coefficients_.row(0);
    double product = 0;
    for (std::int64_t i = 0; i < size; ++i) product += values[i] * coefficients[columns[i]];
    return visit(
        states_[row], product,
        [&] { return std::inner_product(values, values + size, values, 0.0); },
        [&](double factor) {
          for (std::int64_t i = 0; i < size; ++i) coefficients[columns[i]] += factor * values[i];
        });
  }

  // Returns false if the row is at a bound, and pressed against it harder than any other was in
  // the last pass.
  template <class SquaredNorm, class AddRow>
  bool visit(RowState& state, double product, const SquaredNorm& squared_norm,
             const AddRow& add_row) {
    const bool is_squared = settings_.loss == MarginLoss::squared_hinge;
    const double sign = std::copysign(1.0, state.weight);
    const double bound = is_squared ? infinity : std::abs(state.weight);
    const double ridge = is_squared ? 0.5 / std::abs(state.weight) : 0;
    const double gradient =
        (sign * (product + (intercept_ * settings_.constant))) - 1 + (ridge * state.multiplier);
    const bool is_stuck = gradient > 0 ? state.multiplier == 0 : state.multiplier == bound;
    if (is_stuck && (gradient > last_.high || gradient < last_.low)) return false;
    seen_ = {std::min(seen_.low, is_stuck ? 0 : gradient),
             std::max(seen_.high, is_stuck ? 0 : gradient)};
    if (is_stuck) return true;
    if (state.inverse_curvature < 0) {
      const double curvature = squared_norm() + (settings_.constant * settings_.constant) + ridge;
      require(curvature < infinity, "X has values too large for a linear SVM.");
      state.inverse_curvature = 1 / std::max(curvature, 1e-300);
    }
    const double next =
        std::clamp(state.multiplier - (overshoot * gradient * state.inverse_curvature), 0.0, bound);
    const double factor = sign * (next - std::exchange(state.multiplier, next));
    add_row(factor);
    intercept_ += factor * settings_.constant;
    return true;
  }

  const Features& features_;
  MarginSettings settings_;
  const DenseKernels<double>& dense_ = kernels().doubles;
  Padded<double> coefficients_;
  double intercept_ = 0;
  Padded<double> chunk_;
  std::vector<RowState> states_;
  std::vector<std::int32_t> order_;
  GradientRange seen_{};
  GradientRange last_{-infinity, infinity};
};

}  // namespace

MarginFit descend_dual(Job& job, const Features& features, std::span<const double> weights,
                       const MarginSettings& settings, Random random) {
  require(std::ssize(weights) == features.rows(), "X and the weights differ in length.");
  return DualDescent(features, weights, settings).run(job, random);
}

}  // namespace hornbeam
