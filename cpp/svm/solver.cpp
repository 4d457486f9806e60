#include "svm/solver.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "core/require.hpp"
#include "simd/denormals.hpp"

namespace hornbeam {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// A working set, and a shrunken problem, is left when its gap is this fraction of what it was.
constexpr double working_gain = 0.1;
constexpr double shrunken_gain = 0.03;

constexpr const char* too_large =
    "The dual coefficients or intercepts are not finite, because the kernel's values are too "
    "large. Scale the columns, or lower gamma or degree.";

constexpr double usual_cache_bytes = 200 << 20;

constexpr std::int64_t steps_per_working_row = 50;

// Halving or doubling these changes a usual fit's time by under 10%.
std::size_t working_size_for(std::size_t rows) {
  return rows <= 256 ? rows : rows < 4096 ? 128 : 512;
}

// The `count` lowest keys that it is offered, with their indices.
class Lowest {
 public:
  Lowest(std::size_t count, double under) : count_(count), limit_(under) {}

  void offer(double key, std::int32_t index) {
    if (key >= limit_) return;
    items_.emplace_back(key, index);
    if (items_.size() == 3 * count_) trim();
  }

  const std::vector<std::pair<double, std::int32_t>>& sorted() {
    if (items_.size() > count_) trim();
    std::ranges::sort(items_);
    return items_;
  }

 private:
  void trim() {
    std::nth_element(items_.begin(), items_.begin() + count_ - 1, items_.end());
    items_.resize(count_);
    limit_ = items_.back().first;
  }

  std::size_t count_;
  double limit_;
  std::vector<std::pair<double, std::int32_t>> items_;
};

// Without a branch.
double barrier(bool may_move, bool nears_zero, double epsilon) {
  constexpr double walls[] = {infinity, 0};
  constexpr double signs[] = {1, -1};
  return walls[may_move ? 1 : 0] + (signs[nears_zero ? 1 : 0] * epsilon);
}

}  // namespace

template <class Real>
void Solver<Real>::Problem::add(const Problem& other, std::size_t index) {
  rows.push_back(other.rows[index]);
  coefficients.push_back(other.coefficients[index]);
  gradients.push_back(other.gradients[index]);
  lowest.push_back(other.lowest[index]);
  highest.push_back(other.highest[index]);
  epsilon = other.epsilon;
}

template <class Real>
double Solver<Real>::Problem::rise_barrier(std::size_t i) const {
  return barrier(coefficients[i] < highest[i], coefficients[i] < 0, epsilon);
}

template <class Real>
double Solver<Real>::Problem::fall_barrier(std::size_t i) const {
  return barrier(coefficients[i] > lowest[i], coefficients[i] > 0, epsilon);
}

template <class Real>
Solver<Real>::Solver(Job& job, int threads, const Features& features,
                     const SolverSettings& settings, double cache_fraction)
    : job_(job),
      settings_(settings),
      cache_bytes_(settings.cache_bytes * cache_fraction),
      all_(job, threads, features, settings.function),
      working_(job, threads, features, settings.function) {}

template <class Real>
Solution Solver<Real>::solve(RowList rows, std::span<const double> bounds,
                             std::span<const double> targets) {
  Problem problem{{rows.begin(), rows.end()}, std::vector<double>(rows.size()), {}, {}, {},
                  settings_.epsilon};
  for (std::size_t i = 0; i < rows.size(); ++i) {
    problem.gradients.push_back(targets.empty() ? std::copysign(1.0, -bounds[i]) : -targets[i]);
    problem.lowest.push_back(targets.empty() ? std::min(bounds[i], 0.0) : -bounds[i]);
    problem.highest.push_back(std::max(bounds[i], 0.0));
  }
  working_size_ = working_size_for(rows.size());
  if (const auto size = static_cast<std::int32_t>(working_size_); square_.view().rows < size) {
    square_ = Padded<Real>(size, size);
    lines_ = Padded<Real>(4, size);
  }
  const std::int64_t plenty = std::max<std::int64_t>(20'000'000, 2000 * std::ssize(rows));
  const std::int64_t allowed = steps_left_ = settings_.max_steps < 0 ? plenty : settings_.max_steps;
  const bool converged = optimise(problem, settings_.tolerance);
  const double intercept = intercept_of(problem);
  return {std::move(problem.coefficients), intercept, allowed - steps_left_, converged};
}

template <class Real>
typename Solver<Real>::Extremes Solver<Real>::extremes_of(const Problem& problem) {
  Extremes found{infinity, -infinity};
  bool finite = true;
  for (std::size_t i = 0; i < problem.rows.size(); ++i) {
    found.rising = std::min(found.rising, problem.rising(i));
    found.falling = std::max(found.falling, problem.falling(i));
    finite &= std::abs(problem.gradients[i]) < infinity;
  }
  require(finite, too_large);
  return found;
}

template <class Real>
double Solver<Real>::intercept_of(const Problem& problem) {
  double total = 0;
  double free = 0;
  for (std::size_t i = 0; i < problem.rows.size(); ++i) {
    if (!problem.is_free(i)) continue;
    total += problem.rising(i);
    ++free;
  }
  if (free > 0) return -total / free;
  const Extremes extremes = extremes_of(problem);
  return -(extremes.rising + extremes.falling) / 2;
}

template <class Real>
bool Solver<Real>::optimise(Problem& problem, double tolerance) {
  const std::size_t size = problem.rows.size();
  // Shrinking empties the cache, which is a loss if that can hold every row. It also changes the
  // path to the solution, so the actual size of the cache has no say.
  const bool all_fit = all_.repays_cache() && 1.0 * size * size * sizeof(Real) <= usual_cache_bytes;
  const bool shrinks = settings_.shrinks && size > 4 * working_size_ && !all_fit;
  std::vector<std::int32_t> working;
  std::vector<std::int32_t> active(size + 1);
  for (bool is_assigned = false;;) {
    job_.checkpoint();
    const Extremes extremes = extremes_of(problem);
    if (extremes.gap() <= tolerance) return true;
    if (steps_left_ <= 0) return false;

    // A row is settled, for now, if it is at a bound and could form no pair that is worth a step.
    std::size_t count = 0;
    for (std::size_t i = 0; shrinks && i < size; ++i) {
      active[count] = static_cast<std::int32_t>(i);
      count +=
          int{problem.rising(i) <= extremes.falling} | int{problem.falling(i) >= extremes.rising};
    }
    if (shrinks && 2 * count < size) {
      const double goal = extremes.gap() * shrunken_gain;
      if (!optimise_part(problem, {active.begin(), active.begin() + count},
                         goal < 3 * tolerance ? tolerance : goal))
        return false;
      is_assigned = false;
      working.clear();
      continue;
    }
    if (!std::exchange(is_assigned, true)) all_.assign(problem.rows, cache_bytes_);
    choose(problem, extremes, working);
    if (!improve(problem, working, extremes, tolerance)) return false;
  }
}

// The other rows' gradients catch up at the end, with each coefficient's net change.
template <class Real>
bool Solver<Real>::optimise_part(Problem& problem, const std::vector<std::int32_t>& part,
                                 double tolerance) {
  Problem subset;
  for (const std::int32_t index : part) subset.add(problem, index);
  const bool converged = optimise(subset, tolerance);

  std::vector<std::int32_t> changed;
  std::vector<double> changes;
  std::vector<std::int32_t> others;
  std::vector<double> gradients;
  for (std::size_t index = 0, next = 0; index < problem.rows.size(); ++index) {
    if (next == part.size() || std::cmp_not_equal(part[next], index)) {
      others.push_back(problem.rows[index]);
      gradients.push_back(problem.gradients[index]);
      continue;
    }
    const double change = subset.coefficients[next] - problem.coefficients[index];
    problem.coefficients[index] = subset.coefficients[next++];
    if (change == 0) continue;
    changed.push_back(problem.rows[index]);
    changes.push_back(change);
  }
  all_.assign(others);
  all_.add_rows(changed, changes, gradients.data());
  for (std::size_t index = 0, next = 0; index < problem.rows.size(); ++index) {
    const bool is_in_part = next < part.size() && std::cmp_equal(part[next], index);
    problem.gradients[index] = is_in_part ? subset.gradients[next++] : gradients[index - next];
  }
  return converged;
}

// The steepest rows of each direction, and then those of the last set that are not at a bound,
// which keeps the rounds from undoing each other.
template <class Real>
void Solver<Real>::choose(const Problem& problem, Extremes extremes,
                          std::vector<std::int32_t>& working) const {
  const std::size_t size = problem.rows.size();
  if (size <= working_size_) {
    working.resize(size);
    return std::iota(working.begin(), working.end(), 0);
  }
  std::erase_if(working, [&](std::int32_t i) { return !problem.is_free(i); });
  const std::size_t kept = std::min<std::size_t>(working.size(), working_size_ * 3 / 4);
  working.erase(working.begin(), working.end() - kept);

  Lowest rising(working_size_ / 2, extremes.falling);
  Lowest falling(working_size_ / 2, -extremes.rising);
  for (std::size_t i = 0; i < size; ++i) {
    rising.offer(problem.rising(i), static_cast<std::int32_t>(i));
    falling.offer(-problem.falling(i), static_cast<std::int32_t>(i));
  }
  std::vector<bool> is_taken(size);
  for (const std::int32_t index : working) is_taken[index] = true;
  const std::array sides{&rising.sorted(), &falling.sorted()};
  for (std::size_t place = 0; place < working_size_ / 2; ++place) {
    for (const auto* side : sides) {
      if (place >= side->size() || working.size() == working_size_) continue;
      const std::int32_t index = (*side)[place].second;
      if (!is_taken[index]) working.push_back(index);
      is_taken[index] = true;
    }
  }
}

template <class Real>
bool Solver<Real>::improve(Problem& problem, const std::vector<std::int32_t>& working,
                           Extremes extremes, double tolerance) {
  Problem subset;
  for (const std::int32_t index : working) subset.add(problem, index);
  const auto size = static_cast<std::int32_t>(working.size());
  const Matrix<Real> square{square_.view().data, square_.view().stride, size, size};
  if (all_.suits_copies()) {
    all_.copy_square(working, square);
  } else {
    working_.assign(subset.rows);
    working_.fill_square(square);
  }

  // Gradients are measured from the middle of the gap, where Real has the most digits for them.
  const double middle = (extremes.rising + extremes.falling) / 2;
  const bool is_whole = working.size() == problem.rows.size();
  const Subproblem<Real> subproblem{
      constant(square),
      lines_.row(0),
      lines_.row(1),
      lines_.row(2),
      lines_.row(3),
      subset.coefficients.data(),
      subset.lowest.data(),
      subset.highest.data(),
      static_cast<Real>(subset.epsilon),
      std::max(0.8 * tolerance, is_whole ? 0 : working_gain * extremes.gap()),
      std::min(steps_left_, steps_per_working_row * (is_whole ? 2000 : size))};
  for (std::int32_t i = 0; i < round_up(size, line_size<Real>); ++i) {
    lines_.row(0)[i] = i < size ? square.data[i * (square.stride + 1)] : 0;
    subproblem.gradients[i] = i < size ? static_cast<Real>(subset.gradients[i] - middle) : 0;
    subproblem.rise_barriers[i] = static_cast<Real>(i < size ? subset.rise_barrier(i) : infinity);
    subproblem.fall_barriers[i] = static_cast<Real>(i < size ? subset.fall_barrier(i) : infinity);
  }
  {
    const FlushDenormals flushing;
    steps_left_ -= kernels().pairs<Real>().optimise_pairs(subproblem);
  }

  std::vector<std::int32_t> changed;
  std::vector<double> changes;
  for (std::int32_t i = 0; i < size; ++i) {
    const double change = subset.coefficients[i] -
                          std::exchange(problem.coefficients[working[i]], subset.coefficients[i]);
    if (change == 0) continue;
    changed.push_back(subset.rows[i]);
    changes.push_back(change);
  }
  require(!changed.empty() || std::ranges::all_of(lines_.row(0), lines_.row(0) + size,
                                                  [](Real x) { return std::isfinite(x); }),
          too_large);
  all_.add_rows(changed, changes, problem.gradients.data());
  return !changed.empty();
}

template class Solver<float>;
template class Solver<double>;

}  // namespace hornbeam
