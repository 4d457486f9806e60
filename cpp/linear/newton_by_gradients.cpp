#include <numeric>

#include "core/parallel.hpp"
#include "linear/conjugate_gradients.hpp"
#include "linear/newton.hpp"
#include "linear/rows.hpp"

namespace hornbeam {
namespace {

constexpr std::int32_t max_cg_steps = 250;

// The model is only a guide, so its equations are solved to this relative residual.
constexpr double cg_tolerance = 0.1;

// Dividing by the whole diagonal would scatter the many eigenvalues that equal the penalty's. This
// fraction of it still tames a huge column (Hsia, Chiang and Lin 2018).
constexpr double diagonal_fraction = 0.1;

constexpr std::int32_t task_rows = 4096;
constexpr double cells_per_thread = 100'000;

class GradientModel final : public NewtonModel {
 public:
  GradientModel(const Features& features, const MarginSettings& settings)
      : features_(features), settings_(settings) {}

  void propose(Job& job, NewtonState& state) override {
    pick(state);
    const std::size_t columns = features_.columns();
    const double unit = settings_.constant;
    const double penalty = settings_.penalises_constant ? 1 : 1e-12;
    const double constant_gradient = (unit * std::reduce(gradients_.begin(), gradients_.end())) +
                                     (penalty * state.coefficients.back());
    const double constant_curvature =
        (unit * unit * std::reduce(curvatures_.begin(), curvatures_.end())) + penalty;

    // The constant's move follows from the others', and is eliminated.
    std::vector<double> sums = sparse_sums(job, features_, rows_, curvatures_, gradients_);
    const std::span centres(sums.data(), columns);
    const std::span preconditioner(sums.data() + columns, columns);
    const std::span right(sums.data() + (2 * columns), columns);
    const double constant_move = -constant_gradient / constant_curvature;
    const double centring = unit * unit / constant_curvature;
    for (std::size_t j = 0; j < columns; ++j) {
      const double sum = centres[j];
      centres[j] = sum * centring;
      const double curvature = std::max(preconditioner[j] - (sum * centres[j]), 0.0);
      preconditioner[j] = 1 / (1 + (diagonal_fraction * curvature));
      right[j] = -(right[j] + state.coefficients[j] + (sum * unit * constant_move));
    }
    const SparseSystem system{features_, rows_, curvatures_, centres, false, 1, preconditioner};
    state.move = conjugate_gradients(job, system, right, cg_tolerance, max_cg_steps).coefficients;
    const double shift =
        std::transform_reduce(centres.begin(), centres.end(), state.move.begin(), 0.0);
    state.move.push_back(unit == 0 ? 0 : constant_move - (shift / unit));
    fill_shifts(job, state);
  }

 private:
  void pick(const NewtonState& state) {
    for (auto* by_row : {&gradients_, &curvatures_}) by_row->resize(features_.rows());
    rows_.resize(features_.rows());
    std::size_t count = 0;
    for (std::int32_t i = 0; i < features_.rows(); ++i) {
      rows_[count] = i;
      gradients_[count] = state.gradients[i];
      curvatures_[count] = state.curvatures[i];
      count += state.gradients[i] != 0 ? 1 : 0;
    }
    for (auto* by_row : {&gradients_, &curvatures_}) by_row->resize(count);
    rows_.resize(count);
  }

  void fill_shifts(Job& job, NewtonState& state) const {
    const SparseRows rows = features_.sparse_rows({});
    const double constant = state.move.back() * settings_.constant;
    const std::int64_t count = features_.rows();
    const int threads = job.threads_for(features_.row_size() * features_.rows(), cells_per_thread);
    parallel_for(job, (count + task_rows - 1) / task_rows, threads, [&](std::int64_t task, int) {
      for (auto i = task * task_rows; i < std::min((task + 1) * task_rows, count); ++i)
        state.shifts[i] =
            CsrRow(rows, static_cast<std::int32_t>(i)).dot(state.move.data()) + constant;
    });
  }

  const Features& features_;
  MarginSettings settings_;
  // The rows that have a loss, and their derivatives.
  std::vector<std::int32_t> rows_;
  std::vector<double> gradients_;
  std::vector<double> curvatures_;
};

}  // namespace

MarginFit newton_by_gradients(Job& job, const Features& features, std::span<const double> weights,
                              const MarginSettings& settings) {
  require(features.is_sparse() && std::ssize(weights) == features.rows() && !settings.is_l1,
          "Expected sparse rows with a weight each, and an L2 penalty.");
  GradientModel model(features, settings);
  return run_newton(job, model, features.columns(), weights, settings);
}

}  // namespace hornbeam
