#include <numeric>
#include <utility>

#include "linear/newton.hpp"
#include "linear/rows.hpp"

namespace hornbeam {
namespace {

constexpr int max_sweeps = 200;
constexpr int idle_period = 4;
constexpr double least_curvature = 1e-12;

// Sweeps end when one gains under this fraction of what all have. The model is only a guide.
constexpr double least_fraction = 1e-2;

// A column whose rows are all well fitted has next to no curvature, and its huge move would make
// the line search cut all others short. Curvature is added to keep a move within this many log
// odds.
constexpr double max_score_step = 5;

// The columns that may join in one step, or as many again as are in use.
constexpr std::size_t max_newcomers = 100;

class ColumnModel final : public NewtonModel {
 public:
  ColumnModel(const Features& columns, std::span<const double> weights,
              const MarginSettings& settings)
      : cells_(columns.table().sparse),
        columns_(columns.rows()),
        settings_(settings),
        weighted_(cells_.values.size()),
        plain_(columns.sparse_rows({})),
        curved_{plain_.starts, plain_.columns, weighted_.data(), nullptr} {
    // A row pulls by at most its weight under the log loss, so a rare word can never overcome an
    // L1 penalty.
    const bool is_bounded = settings.is_l1 && settings.loss == MarginLoss::logistic;
    for (std::int32_t j = 0; j < columns_; ++j) {
      double pull = is_bounded ? 0 : 2;
      for (std::int64_t at = cells_.starts[j]; at < cells_.starts[j + 1] && pull <= 1; ++at)
        pull += std::abs(cells_.values[at] * weights[cells_.indices[at]]);
      if (pull > 1) candidates_.push_back(j);
    }
  }

  void propose(Job& job, NewtonState& state) override {
    choose(state);
    total_gradient_ = std::reduce(state.gradients.begin(), state.gradients.end());
    total_curvature_ = std::reduce(state.curvatures.begin(), state.curvatures.end());
    std::ranges::fill(state.move, 0);
    std::ranges::fill(state.shifts, 0);
    double total = 0;
    for (int sweep = 0; sweep < max_sweeps; ++sweep) {
      job.checkpoint();
      double gained = 0;
      // Most columns that stay at 0 in one sweep would in the next, so they sit out a few.
      for (const std::int32_t index : order_) {
        const Column& column = working_[index];
        const bool is_idle =
            settings_.is_l1 && state.coefficients[column.index] + state.move[column.index] == 0;
        if (!is_idle || sweep % idle_period == 0) gained += improve(column, state);
      }
      gained += improve_constant(state);
      total += gained;
      if (gained <= least_fraction * total && sweep % idle_period == 0) break;
    }
  }

 private:
  // A column of the working set.
  struct Column {
    std::int32_t index;
    double gradient;
    double curvature = 0;
    double damping = 0;  // the part of that which is not the loss's
  };

  // The columns in use, and those of the others that pull hardest against an L1 penalty.
  void choose(const NewtonState& state) {
    working_.clear();
    std::vector<Column> newcomers;
    for (const std::int32_t j : candidates_) {
      const double gradient = CsrRow(plain_, j).dot(state.gradients.data());
      if (state.coefficients[j] != 0 || !settings_.is_l1) {
        working_.push_back({j, gradient});
      } else if (std::abs(gradient) > 1) {
        newcomers.push_back({j, gradient});
      }
    }
    const std::size_t count = std::min(newcomers.size(), std::max(max_newcomers, working_.size()));
    std::ranges::stable_sort(newcomers, {},
                             [](const Column& column) { return -std::abs(column.gradient); });
    working_.insert(working_.end(), newcomers.begin(), newcomers.begin() + count);
    for (Column& column : working_) {
      double curvature = least_curvature;
      double sizes = 0;
      for (std::int64_t at = cells_.starts[column.index]; at < cells_.starts[column.index + 1];
           ++at) {
        const double weighted = cells_.values[at] * state.curvatures[cells_.indices[at]];
        weighted_[at] = weighted;
        sizes += std::abs(weighted);
        curvature += weighted * cells_.values[at];
      }
      column.curvature = curvature;
      if (settings_.loss == MarginLoss::logistic && sizes > 1e-300) {
        const double from = state.coefficients[column.index];
        const double pull =
            from == 0 ? std::abs(column.gradient) - 1 : column.gradient + std::copysign(1.0, from);
        column.damping = std::abs(pull) * (column.curvature / sizes) / max_score_step;
        column.curvature += column.damping;
      }
      if (settings_.loss == MarginLoss::hinge && column.curvature == least_curvature)
        column.curvature += hinge_damping * cells_.squared_norm(column.index);
    }
    order_.resize(working_.size());
    std::iota(order_.begin(), order_.end(), 0);
    // One order serves all sweeps: the processor then predicts the columns' lengths.
    shuffle(order_, random_.branch(steps_++));
  }

  // These return about twice the model's decrease.
  double improve(const Column& column, NewtonState& state) const {
    double* shifts = state.shifts.data();
    const double gradient = column.gradient + (column.damping * state.move[column.index]) +
                            CsrRow(curved_, column.index).dot(shifts);
    const double change = step(state, column.index, gradient, column.curvature, 1);
    if (change == 0) return 0;
    CsrRow(plain_, column.index).add_to(shifts, change);
    return change * change * column.curvature;
  }

  double improve_constant(NewtonState& state) const {
    const double unit = settings_.constant;
    const double curvature = least_curvature + (unit * unit * total_curvature_);
    const double gradient =
        unit * std::transform_reduce(state.curvatures.begin(), state.curvatures.end(),
                                     state.shifts.begin(), total_gradient_);
    const double change =
        step(state, columns_, gradient, curvature, settings_.penalises_constant ? 1 : 0);
    for (double& shift : state.shifts) shift += change * unit;
    return change * change * curvature;
  }

  double step(NewtonState& state, std::int32_t index, double gradient, double curvature,
              double penalty) const {
    const double from = state.coefficients[index];
    const double now = from + state.move[index];
    const double next = settings_.is_l1 ? soft_threshold(now, gradient, curvature, penalty)
                                        : ((now * curvature) - gradient) / (curvature + penalty);
    const double move = next - from;
    return move - std::exchange(state.move[index], move);
  }

  const SparseCells& cells_;
  std::int32_t columns_;
  MarginSettings settings_;
  std::vector<double> weighted_;  // the working set's cells, times their rows' curvatures
  SparseRows plain_;
  SparseRows curved_;  // with those values
  std::vector<std::int32_t> candidates_;
  std::vector<Column> working_;
  std::vector<std::int32_t> order_;
  double total_gradient_ = 0;
  double total_curvature_ = 0;
  Random random_;
  std::uint64_t steps_ = 0;
};

}  // namespace

MarginFit newton_by_columns(Job& job, const Features& columns, std::span<const double> weights,
                            const MarginSettings& settings) {
  require(columns.is_sparse() && std::ssize(weights) == columns.columns(),
          "X and the weights differ in length.");
  ColumnModel model(columns, weights, settings);
  return run_newton(job, model, columns.rows(), weights, settings);
}

}  // namespace hornbeam
