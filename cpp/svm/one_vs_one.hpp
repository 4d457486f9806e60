// An SVM for each pair of classes, in libsvm's layout, or a single one for regression.
//
// Pairs run (0, 1), (0, 2), ..., (1, 2), ...; a positive value favours the first class. Rows are
// grouped by class, and each has a coefficient against each other class, in order.
#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "svm/solver.hpp"
#include "svm/support_index.hpp"

namespace hornbeam {

// The number of pairs grows with its square.
constexpr std::int32_t max_paired_classes = 2000;

struct Machines {
  std::vector<double> coefficients;  // by other class and row
  std::vector<double> intercepts;    // by pair
  std::vector<std::int64_t> steps;   // by pair
  bool converged = true;
};

// `bounds` are the rows' C, all above 0. A class may have no rows. The job's progress counts pairs.
template <class Real>
Machines fit_machines(Job& job, const Features& features, RowList rows,
                      std::span<const std::int32_t> class_sizes, std::span<const double> bounds,
                      const SolverSettings& settings);

// One machine, which predicts as if its rows were all in the first of two classes.
template <class Real>
Machines fit_regressor(Job& job, const Features& features, RowList rows,
                       std::span<const double> targets, std::span<const double> bounds,
                       const SolverSettings& settings);

template <class Real>
class MachinePredictor {
 public:
  // `supports` are rows of `features`, which must outlive this, or with a precomputed kernel
  // columns of the queries.
  MachinePredictor(const Features& features, RowList supports,
                   std::span<const std::int32_t> class_sizes, std::span<const double> coefficients,
                   std::span<const double> intercepts, const KernelFunction& function);
  MachinePredictor(const MachinePredictor&) = delete;
  MachinePredictor& operator=(const MachinePredictor&) = delete;

  [[nodiscard]] std::size_t pairs() const { return intercepts_.size(); }

  // Fills `values`, picked rows by pairs.
  void decide(Job& job, const Features& queries, RowList picked, double* values) const;

 private:
  // tile_of(first, count) gives the kernel values of some supports, by the queries.
  template <class TileOf>
  void add_up(const TileSums<Real>& sums, const TileOf& tile_of, std::size_t queries,
              std::vector<double>& totals, double* values) const;
  void decide_one(const Features& queries, RowList picked, double* values) const;
  void decide_by_index(Job& job, int threads, const Features& queries, RowList picked,
                       double* values) const;

  KernelFunction function_;
  std::vector<std::int32_t> supports_;
  std::vector<std::int32_t> class_starts_;
  std::vector<Real> coefficients_;
  std::vector<double> intercepts_;
  RowBlock<Real> block_;
  SupportIndex index_;
  mutable std::once_flag turned_;
  mutable std::vector<KernelPanel<Real>> panels_;  // of the supports, once a single query has come
};

// From `values`, rows by pairs, fills `scores`, rows by classes, with the pairs that each class
// wins. With `nudged`, the sum of its values adds under a third, which breaks ties.
void count_wins(std::span<const double> values, std::int32_t classes, bool nudged, double* scores);

}  // namespace hornbeam
