// The dual of a two-class SVM or of support vector regression, by working sets.
//
// With a *coefficient* for each row (its multiplier times its sign), the dual is to minimise
// c'Kc / 2 - targets'c + epsilon |c|, where the coefficients add up to 0. For a classifier, the
// targets are the signs, epsilon is 0, and a coefficient lies between 0 and C times its sign. For a
// regressor it lies between -C and C, so a row needs only one variable and one kernel column.
//
// At the optimum, no coefficient has a higher derivative as it falls than another has as it rises;
// the *gap* is by how much one does. Each round takes the rows that are furthest out, optimises
// them together, and adds the kernel rows of those that changed to all the gradients.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "svm/kernel_columns.hpp"

namespace hornbeam {

struct SolverSettings {
  KernelFunction function;
  double tolerance;
  std::int64_t max_steps;  // negative for as many as a problem of that size should ever need
  double cache_bytes;
  bool shrinks;
  double epsilon;
};

struct Solution {
  std::vector<double> coefficients;
  double intercept = 0;
  std::int64_t steps = 0;
  bool converged = true;
};

// Keeps its working memory from one problem to the next.
template <class Real>
class Solver {
 public:
  // It may use `cache_fraction` of the cache.
  Solver(Job& job, int threads, const Features& features, const SolverSettings& settings,
         double cache_fraction);

  // Without `targets`, `bounds` are the rows' C times their signs, and both signs must occur.
  Solution solve(RowList rows, std::span<const double> bounds,
                 std::span<const double> targets = {});

 private:
  struct Problem {
    std::vector<std::int32_t> rows;
    std::vector<double> coefficients;
    std::vector<double> gradients;  // without the epsilon term
    std::vector<double> lowest;
    std::vector<double> highest;
    double epsilon = 0;

    void add(const Problem& other, std::size_t index);
    // As in a Subproblem.
    [[nodiscard]] double rise_barrier(std::size_t i) const;
    [[nodiscard]] double fall_barrier(std::size_t i) const;
    // The objective's derivatives on either side; infinite at a bound.
    [[nodiscard]] double rising(std::size_t i) const { return gradients[i] + rise_barrier(i); }
    [[nodiscard]] double falling(std::size_t i) const { return gradients[i] - fall_barrier(i); }
    [[nodiscard]] bool is_free(std::size_t i) const {
      return coefficients[i] != 0 && lowest[i] < coefficients[i] && coefficients[i] < highest[i];
    }
  };

  struct Extremes {
    double rising;   // the lowest of any row
    double falling;  // the highest

    [[nodiscard]] double gap() const { return falling - rising; }
  };

  static Extremes extremes_of(const Problem& problem);
  static double intercept_of(const Problem& problem);
  // These return false if the optimum cannot be approached any further.
  bool optimise(Problem& problem, double tolerance);
  bool optimise_part(Problem& problem, const std::vector<std::int32_t>& part, double tolerance);
  bool improve(Problem& problem, const std::vector<std::int32_t>& working, Extremes extremes,
               double tolerance);
  void choose(const Problem& problem, Extremes extremes, std::vector<std::int32_t>& working) const;

  Job& job_;
  SolverSettings settings_;
  double cache_bytes_;
  KernelColumns<Real> all_;
  KernelColumns<Real> working_;
  Padded<Real> square_;
  Padded<Real> lines_;
  std::size_t working_size_ = 0;
  std::int64_t steps_left_ = 0;
};

}  // namespace hornbeam
