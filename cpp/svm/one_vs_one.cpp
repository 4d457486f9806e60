#include "svm/one_vs_one.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <functional>
#include <memory>
#include <numeric>
#include <type_traits>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "simd/denormals.hpp"

namespace hornbeam {
namespace {

constexpr double cost_per_thread = 1e6;  // multiply-adds

std::vector<std::int32_t> starts_of(std::span<const std::int32_t> class_sizes, std::size_t rows) {
  require(class_sizes.size() >= 2 && class_sizes.size() <= max_paired_classes,
          "SVC takes from 2 to 2,000 classes. For more, use LinearSVC.");
  require(std::ranges::min(class_sizes) >= 0 &&
              std::accumulate(class_sizes.begin(), class_sizes.end(), std::size_t{0}) == rows,
          "The classes' sizes do not match the rows.");
  std::vector<std::int32_t> starts(class_sizes.size() + 1);
  std::partial_sum(class_sizes.begin(), class_sizes.end(), starts.begin() + 1);
  return starts;
}

std::size_t pair_of(std::size_t a, std::size_t b, std::size_t classes) {
  const std::size_t first = std::min(a, b);
  return (first * ((2 * classes) - first - 3) / 2) + std::max(a, b) - 1;
}

void check_precomputed(const Features& features, RowList columns) {
  require(features.table().blocks.size() == 1 &&
              std::ranges::all_of(columns,
                                  [&](std::int32_t j) { return j >= 0 && j < features.columns(); }),
          "A precomputed kernel must be one dense array, with a column for each training row.");
}

void check_training(const Features& features, RowList rows, std::span<const double> bounds,
                    const SolverSettings& settings) {
  features.check(rows);
  if (settings.function.kind == KernelKind::precomputed) check_precomputed(features, rows);
  require(
      bounds.size() == rows.size() && std::ranges::all_of(bounds, [](double c) { return c > 0; }),
      "Each row needs a C above 0.");
}

}  // namespace

template <class Real>
Machines fit_regressor(Job& job, const Features& features, RowList rows,
                       std::span<const double> targets, std::span<const double> bounds,
                       const SolverSettings& settings) {
  check_training(features, rows, bounds, settings);
  require(!rows.empty() && targets.size() == rows.size() && settings.epsilon >= 0,
          "Each row needs a target, and epsilon must be at least 0.");
  const int threads =
      job.threads_for(std::pow(rows.size(), 2) * (features.row_size() + 24), cost_per_thread);
  Solution found = Solver<Real>(job, threads, features, settings, 1).solve(rows, bounds, targets);
  job.advance();
  return {std::move(found.coefficients), {found.intercept}, {found.steps}, found.converged};
}

template <class Real>
Machines fit_machines(Job& job, const Features& features, RowList rows,
                      std::span<const std::int32_t> class_sizes, std::span<const double> bounds,
                      const SolverSettings& settings) {
  const std::vector<std::int32_t> starts = starts_of(class_sizes, rows.size());
  check_training(features, rows, bounds, settings);
  const std::size_t classes = class_sizes.size();
  std::vector<std::array<std::size_t, 2>> pairs;
  double total_cost = 0;
  const auto cost_of = [&](const std::array<std::size_t, 2>& pair) {
    return std::pow(1.0 * class_sizes[pair[0]] + class_sizes[pair[1]], 2);
  };
  for (std::size_t a = 0; a < classes; ++a) {
    for (std::size_t b = a + 1; b < classes; ++b)
      total_cost += cost_of(pairs.emplace_back(std::array{a, b}));
  }
  std::ranges::stable_sort(pairs, std::greater{}, cost_of);

  // A pair per thread scales best, unless one is most of the work.
  const int threads = job.threads_for(total_cost * (features.row_size() + 24), cost_per_thread);
  const int team = cost_of(pairs[0]) * threads * 2 <= total_cost ? threads : 1;
  std::vector<std::unique_ptr<Solver<Real>>> solvers(team);
  Machines machines{std::vector<double>((classes - 1) * rows.size()),
                    std::vector<double>(pairs.size()), std::vector<std::int64_t>(pairs.size())};
  std::atomic<bool> converged = true;
  parallel_for(job, pairs.size(), team, [&](std::size_t task, int worker) {
    const std::size_t a = pairs[task][0];
    const std::size_t b = pairs[task][1];
    const std::size_t pair = pair_of(a, b, classes);
    job.advance();
    if (class_sizes[a] == 0 || class_sizes[b] == 0) {
      machines.intercepts[pair] = class_sizes[b] == 0 ? 1 : -1;
      return;
    }
    std::vector<std::int32_t> pair_rows;
    std::vector<double> signed_bounds;
    for (const std::size_t label : {a, b}) {
      for (std::int32_t i = starts[label]; i < starts[label + 1]; ++i) {
        pair_rows.push_back(rows[i]);
        signed_bounds.push_back(label == a ? bounds[i] : -bounds[i]);
      }
    }
    auto& solver = solvers[worker];
    if (!solver)
      solver = std::make_unique<Solver<Real>>(job, threads / team, features, settings, 1.0 / team);
    const Solution solution = solver->solve(pair_rows, signed_bounds);
    const double* found = solution.coefficients.data();
    std::copy_n(found, class_sizes[a], &machines.coefficients[((b - 1) * rows.size()) + starts[a]]);
    std::copy_n(found + class_sizes[a], class_sizes[b],
                &machines.coefficients[(a * rows.size()) + starts[b]]);
    machines.intercepts[pair] = solution.intercept;
    machines.steps[pair] = solution.steps;
    if (!solution.converged) converged = false;
  });
  machines.converged = converged;
  return machines;
}

template <class Real>
MachinePredictor<Real>::MachinePredictor(const Features& features, RowList supports,
                                         std::span<const std::int32_t> class_sizes,
                                         std::span<const double> coefficients,
                                         std::span<const double> intercepts,
                                         const KernelFunction& function)
    : function_(function),
      supports_(supports.begin(), supports.end()),
      class_starts_(starts_of(class_sizes, supports.size())),
      coefficients_(coefficients.begin(), coefficients.end()),
      intercepts_(intercepts.begin(), intercepts.end()) {
  const std::size_t classes = class_sizes.size();
  require(coefficients.size() == (classes - 1) * supports.size() &&
              pairs() == classes * (classes - 1) / 2,
          "Damaged model: its coefficients do not match its support vectors.");
  if (function.kind != KernelKind::precomputed) {
    features.check(supports);
    index_ = SupportIndex(features, supports);
  }
  load_rows(block_, function, features, supports_);
}

template <class Real>
template <class TileOf>
void MachinePredictor<Real>::add_up(const TileSums<Real>& sums, const TileOf& tile_of,
                                    std::size_t queries, std::vector<double>& totals,
                                    double* values) const {
  const auto classes = static_cast<std::int32_t>(class_starts_.size() - 1);
  totals.assign(pairs() * queries, 0);
  for (std::int32_t label = 0; label < classes; ++label) {
    const std::int32_t end = class_starts_[label + 1];
    for (std::int32_t first = class_starts_[label]; first < end; first += tile_rows) {
      sums.add(
          {coefficients_.data() + first, std::ssize(supports_), 1},
          tile_of(first, std::min(tile_rows, end - first)), [&](std::int32_t other) {
            return &totals[pair_of(label, other < label ? other : other + 1, classes) * queries];
          });
    }
  }
  for (std::size_t i = 0; i < queries; ++i) {
    for (std::size_t pair = 0; pair < pairs(); ++pair)
      *values++ = totals[(pair * queries) + i] + intercepts_[pair];
  }
}

// The supports take the lanes, which one query would leave idle. Each value keeps its bits.
template <class Real>
void MachinePredictor<Real>::decide_one(const Features& queries, RowList picked,
                                        double* values) const {
  constexpr std::size_t width = panel_size<Real>;
  RowBlock<Real> query;
  std::call_once(turned_, [&] {
    panels_.resize((supports_.size() + width - 1) / width);
    for (std::size_t first = 0; first < supports_.size(); first += width) {
      const RowList group =
          RowList(supports_).subspan(first, std::min(width, supports_.size() - first));
      panels_[first / width].load(function_, block_.features(), group, query);
    }
  });
  const FlushDenormals flushing;
  query.load(queries, picked, false);
  const Padded<Real> line(1, static_cast<std::int32_t>((panels_.size() + 1) * width));
  for (std::size_t i = 0; i < panels_.size(); ++i)
    panels_[i].fill(query, 0, {line.row(0) + (i * width), 0, 1, panels_[i].size()});
  const auto tile_of = [&](std::int32_t first, std::int32_t count) {
    return Matrix<Real>{line.row(0) + first, 1, count, 1};
  };
  std::vector<double> totals;
  add_up(TileSums<Real>(static_cast<std::int32_t>(class_starts_.size() - 2), 0), tile_of, 1, totals,
         values);
}

template <class Real>
void MachinePredictor<Real>::decide_by_index(Job& job, int threads, const Features& queries,
                                             RowList picked, double* values) const {
  constexpr std::size_t chunk = 32;
  const auto classes = static_cast<std::int32_t>(class_starts_.size() - 1);
  const auto dot = std::is_same_v<Real, double> ? kernels().dot_doubles : kernels().dot_floats;
  const std::ptrdiff_t stride = std::ssize(supports_) * std::ptrdiff_t{sizeof(Real)};
  std::vector<std::int32_t> others(classes - 1);
  std::iota(others.begin(), others.end(), 0);
  parallel_for(
      job, (picked.size() + chunk - 1) / chunk, threads, [&](std::size_t task, int /*worker*/) {
        const FlushDenormals flushing;
        const Padded<double> line(1, static_cast<std::int32_t>(supports_.size()));
        std::vector<double> sums(others.size());
        for (std::size_t i = task * chunk; i < std::min((task + 1) * chunk, picked.size()); ++i) {
          index_.fill(function_, queries.table().sparse, picked[i], line.view());
          double* totals = values + (i * pairs());
          std::ranges::copy(intercepts_, totals);
          for (std::int32_t label = 0; label < classes; ++label) {
            const std::int32_t first = class_starts_[label];
            const std::int32_t size = class_starts_[label + 1] - first;
            if (size == 0) continue;
            dot({&coefficients_[first], stride, others.data(), classes - 1, size},
                line.row(0) + first, 0, sums.data());
            for (const std::int32_t other : others)
              totals[pair_of(label, other < label ? other : other + 1, classes)] += sums[other];
          }
        }
      });
}

template <class Real>
void MachinePredictor<Real>::decide(Job& job, const Features& queries, RowList picked,
                                    double* values) const {
  queries.check(picked);
  const Features& vectors = block_.features();
  if (function_.kind == KernelKind::precomputed) {
    check_precomputed(queries, supports_);
  } else {
    require(queries.columns() == vectors.columns() && queries.is_sparse() == vectors.is_sparse(),
            "X does not match the support vectors.");
  }
  if (picked.size() == 1 && function_.kind != KernelKind::precomputed && !queries.is_sparse())
    return decide_one(queries, picked, values);
  const auto classes = static_cast<std::int32_t>(class_starts_.size() - 1);
  const double cost =
      static_cast<double>(picked.size() * supports_.size()) * (vectors.row_size() + 24 + classes);
  const int threads = job.threads_for(cost, cost_per_thread);
  if (!index_.empty()) return decide_by_index(job, threads, queries, picked, values);
  struct Worker {
    TileSums<Real> sums;
    RowBlock<Real> scratch{};
    KernelPanel<Real> panel{};
    std::vector<double> totals{};
  };
  std::vector<Worker> workers;
  workers.reserve(threads);
  for (int i = 0; i < threads; ++i) workers.push_back({TileSums<Real>(classes - 1)});
  // Each thread gets as many panels as the others. They are whole lines wide, and may not be full.
  constexpr std::size_t line = line_size<Real>;
  const std::size_t width = Panel<Real>::width_for(queries);
  const std::size_t lines = (picked.size() + line - 1) / line;
  const std::size_t panels =
      std::min<std::size_t>(lines, round_up((picked.size() + width - 1) / width, threads));
  parallel_for(job, panels, threads, [&](std::size_t task, int id) {
    const FlushDenormals flushing;
    Worker& worker = workers[id];
    const std::size_t start = lines * task / panels * line;
    const RowList rows =
        picked.subspan(start, std::min(lines * (task + 1) / panels * line, picked.size()) - start);
    worker.panel.load(function_, queries, rows, worker.scratch, true);
    const auto tile_of = [&](std::int32_t first, std::int32_t count) {
      const Matrix<Real> tile = worker.sums.tile(count, worker.panel.size());
      worker.panel.fill(block_, first, tile);
      return tile;
    };
    add_up(worker.sums, tile_of, rows.size(), worker.totals, values + (start * pairs()));
  });
}

void count_wins(std::span<const double> values, std::int32_t classes, bool nudged, double* scores) {
  std::vector<double> sums(classes);
  for (const double* value = values.data(); value != values.data() + values.size();
       scores += classes) {
    std::fill_n(scores, classes, 0.0);
    std::ranges::fill(sums, 0);
    for (std::int32_t a = 0; a < classes; ++a) {
      const double* __restrict against = value;
      const std::int32_t others = classes - a - 1;
      double losses = 0;
      for (std::int32_t k = 0; k < others; ++k) {
        const double lost = static_cast<int>(against[k] <= 0);
        scores[a + 1 + k] += lost;
        losses += lost;
      }
      scores[a] += others - losses;
      for (std::int32_t k = 0; nudged && k < others; ++k) {
        sums[a] += against[k];
        sums[a + 1 + k] -= against[k];
      }
      if (nudged) scores[a] += sums[a] / (3 * (std::abs(sums[a]) + 1));
      value += others;
    }
  }
}

template Machines fit_machines<float>(Job&, const Features&, RowList, std::span<const std::int32_t>,
                                      std::span<const double>, const SolverSettings&);
template Machines fit_machines<double>(Job&, const Features&, RowList,
                                       std::span<const std::int32_t>, std::span<const double>,
                                       const SolverSettings&);
template Machines fit_regressor<float>(Job&, const Features&, RowList, std::span<const double>,
                                       std::span<const double>, const SolverSettings&);
template Machines fit_regressor<double>(Job&, const Features&, RowList, std::span<const double>,
                                        std::span<const double>, const SolverSettings&);
template class MachinePredictor<float>;
template class MachinePredictor<double>;

}  // namespace hornbeam
