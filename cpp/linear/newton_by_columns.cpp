#include <numeric>
#include <utility>

#include "linear/newton.hpp"

namespace hornbeam {
namespace {

constexpr int max_sweeps = 200;
constexpr int idle_period = 4;
constexpr double least_curvature = 1e-12;

// Sweeps end when one gains under this fraction of what all have. The model is only a guide.
constexpr double least_fraction = 1e-2;

// The columns that may join in one step, or as many again as are in use.
constexpr std::size_t max_newcomers = 100;

class ColumnModel final : public NewtonModel {
 public:
  ColumnModel(const Features& columns, const MarginSettings& settings)
      : cells_(columns.table().sparse), columns_(columns.rows()), settings_(settings) {}

  void propose(Job& job, NewtonState& state) override {
    choose(state);
    std::ranges::fill(state.move, 0);
    std::ranges::fill(state.shifts, 0);
    double total = 0;
    for (int sweep = 0; sweep < max_sweeps; ++sweep) {
      job.checkpoint();
      shuffle(order_, random_.branch(sweeps_++));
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
  // A column of the working set, and its cells in packed_.
  struct Column {
    std::int32_t index;
    double gradient;
    double curvature;
    std::size_t begin;
    std::size_t end;
  };

  struct Cell {
    std::int32_t row;
    double value;
    double weighted;  // times the row's curvature
  };

  // The columns in use, and those of the others that pull hardest against an L1 penalty.
  void choose(const NewtonState& state) {
    working_.clear();
    std::vector<Column> newcomers;
    for (std::int32_t j = 0; j < columns_; ++j) {
      double gradient = 0;
      for (std::int64_t at = cells_.starts[j]; at < cells_.starts[j + 1]; ++at)
        gradient += cells_.values[at] * state.gradients[cells_.indices[at]];
      if (state.coefficients[j] != 0 || !settings_.is_l1) {
        working_.push_back({j, gradient, 0, 0, 0});
      } else if (std::abs(gradient) > 1) {
        newcomers.push_back({j, gradient, 0, 0, 0});
      }
    }
    const std::size_t count = std::min(newcomers.size(), std::max(max_newcomers, working_.size()));
    std::ranges::stable_sort(newcomers, {},
                             [](const Column& column) { return -std::abs(column.gradient); });
    working_.insert(working_.end(), newcomers.begin(), newcomers.begin() + count);
    packed_.clear();
    for (Column& column : working_) {
      column.begin = packed_.size();
      column.curvature = least_curvature;
      for (std::int64_t at = cells_.starts[column.index]; at < cells_.starts[column.index + 1];
           ++at) {
        const double weighted = cells_.values[at] * state.curvatures[cells_.indices[at]];
        packed_.push_back({cells_.indices[at], cells_.values[at], weighted});
        column.curvature += weighted * cells_.values[at];
      }
      if (settings_.loss == MarginLoss::hinge && column.curvature == least_curvature)
        column.curvature += hinge_damping * cells_.squared_norm(column.index);
      column.end = packed_.size();
    }
    order_.resize(working_.size());
    std::iota(order_.begin(), order_.end(), 0);
  }

  // These return about twice the model's decrease.
  double improve(const Column& column, NewtonState& state) const {
    const std::span cells(packed_.data() + column.begin, packed_.data() + column.end);
    double* shifts = state.shifts.data();
    const auto term = [&](std::size_t i) { return cells[i].weighted * shifts[cells[i].row]; };
    double gradient = column.gradient;
    std::size_t i = 0;
    for (; i + 4 <= cells.size(); i += 4)
      gradient += (term(i) + term(i + 1)) + (term(i + 2) + term(i + 3));
    for (; i < cells.size(); ++i) gradient += term(i);
    const double change = step(state, column.index, gradient, column.curvature, 1);
    if (change == 0) return 0;
    for (const Cell& cell : cells) shifts[cell.row] += change * cell.value;
    return change * change * column.curvature;
  }

  double improve_constant(NewtonState& state) const {
    const double unit = settings_.constant;
    double gradient = 0;
    double curvature = least_curvature;
    for (std::size_t i = 0; i < state.shifts.size(); ++i) {
      gradient += unit * (state.gradients[i] + (state.curvatures[i] * state.shifts[i]));
      curvature += unit * unit * state.curvatures[i];
    }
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
  std::vector<Column> working_;
  std::vector<Cell> packed_;
  std::vector<std::int32_t> order_;
  Random random_;
  std::uint64_t sweeps_ = 0;
};

}  // namespace

MarginFit newton_by_columns(Job& job, const Features& columns, std::span<const double> weights,
                            const MarginSettings& settings) {
  require(columns.is_sparse() && std::ssize(weights) == columns.columns(),
          "X and the weights differ in length.");
  ColumnModel model(columns, settings);
  return run_newton(job, model, columns.rows(), weights, settings);
}

}  // namespace hornbeam
