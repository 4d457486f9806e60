// The dual of a two-class SVM, by working sets.
//
// With a *coefficient* for each row (its multiplier times its sign), the dual is to minimise
// c'Kc / 2 - signs'c, where the coefficients add up to 0 and each lies between 0 and its row's
// signed bound. A row's *slope* is the derivative by its coefficient. At the optimum, no
// coefficient that may fall has a higher slope than one that may rise; the *gap* is by how much one
// does. Each round takes the rows that are furthest out, optimises them together, and adds the
// kernel rows of those that changed to all the slopes.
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
  // It may use `cache_share` of the cache.
  Solver(Job& job, int threads, const Features& features, const SolverSettings& settings,
         double cache_share);

  // `bounds` are the rows' C, times their signs. Both signs must occur.
  Solution solve(RowList rows, std::span<const double> bounds);

 private:
  struct Problem {
    std::vector<std::int32_t> rows;
    std::vector<double> coefficients;
    std::vector<double> slopes;
    std::vector<double> lowest;
    std::vector<double> highest;

    void add(const Problem& other, std::size_t index);
    [[nodiscard]] bool may_rise(std::size_t i) const { return coefficients[i] < highest[i]; }
    [[nodiscard]] bool may_fall(std::size_t i) const { return coefficients[i] > lowest[i]; }
  };

  struct Extremes {
    double rising;   // the lowest slope that may rise
    double falling;  // the highest that may fall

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
