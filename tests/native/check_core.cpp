// Tests the core without Python, so that it can run under an emulator. It checks every route to a
// forest against the others and against naive code, then prints a digest of all that it grew.
// The digest must be the same for every compiler and processor.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <limits>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "boosting/booster.hpp"
#include "check_networks.hpp"
#include "core/random.hpp"
#include "forest/grower.hpp"
#include "kernels/dispatch.hpp"
#include "serving/predict.hpp"

namespace hornbeam {
namespace {

constexpr std::int32_t columns = 5;

void expect(bool condition, const std::string& what) {
  if (!condition) throw std::runtime_error(what);
}

struct Problem {
  Criterion criterion;
  std::int32_t classes;
  std::vector<double> cells;  // row-major
  std::vector<std::int32_t> labels;
  std::vector<double> targets;
  std::vector<double> weights;
  Method method = Method::best;
  std::vector<std::int32_t> categories{};

  [[nodiscard]] std::int32_t rows() const { return static_cast<std::int32_t>(targets.size()); }

  [[nodiscard]] Table table() const {
    const auto* data = reinterpret_cast<const std::byte*>(cells.data());
    constexpr std::ptrdiff_t cell = sizeof(double);
    return {rows(), columns, {{data, Dtype::f64, columns * cell, cell, 0, columns}}};
  }
};

Problem make_problem(Criterion criterion, std::int32_t rows, bool weighted, Random random) {
  Problem problem{criterion, weighted ? 2 : 9, {}, {}, {}, {}};
  for (std::int32_t row = 0; row < rows; ++row) {
    const double signal = random.unit();
    const double or_missing =
        random.below(5) == 0 ? std::numeric_limits<double>::quiet_NaN() : signal;
    problem.cells.insert(problem.cells.end(),
                         {signal, or_missing * random.unit(), 1.0 * random.below(2),
                          1.7e9 + random.below(200), random.below(12) - 6.0});
    problem.targets.push_back((signal + random.unit()) / 2);
    problem.labels.push_back(static_cast<std::int32_t>(problem.targets.back() * problem.classes));
    problem.weights.push_back(weighted ? 0.01 + random.unit() : 1);
  }
  if (criterion >= Criterion::squared_error) problem.classes = 0;
  return problem;
}

// Weight times impurity, for the rows that `inside` selects.
template <class Inside>
double naive_cost(const Problem& problem, const Inside& inside) {
  std::vector<double> by_class(problem.classes);
  double weight = 0;
  double sum = 0;
  double squares = 0;
  for (std::int32_t row = 0; row < problem.rows(); ++row) {
    if (!inside(row)) continue;
    weight += problem.weights[row];
    sum += problem.weights[row] * problem.targets[row];
    squares += problem.weights[row] * problem.targets[row] * problem.targets[row];
    if (problem.classes > 0) by_class[problem.labels[row]] += problem.weights[row];
  }
  if (weight == 0) return 0;
  if (problem.classes == 0) return squares - (sum * sum / weight);
  if (problem.criterion == Criterion::misclassification) return weight - std::ranges::max(by_class);
  double cost = 0;
  for (const double of_class : by_class) {
    if (of_class == 0) continue;
    cost += of_class * (problem.criterion == Criterion::gini ? 1 - (of_class / weight)
                                                             : std::log(weight / of_class));
  }
  return cost;
}

void check_root_is_best(const Problem& problem, const Tree& tree) {
  const Table table = problem.table();
  const auto cost_of = [&](std::int32_t column, double threshold, bool missing_left) {
    const auto left = [&](int row) {
      return goes_left(table.at(row, column), threshold, missing_left, {});
    };
    return naive_cost(problem, left) + naive_cost(problem, [&](int row) { return !left(row); });
  };
  const double chosen = cost_of(tree.columns[0], tree.thresholds[0], tree.missing_left[0] != 0);
  for (std::int32_t row = 0; row < problem.rows(); ++row) {
    for (std::int32_t column = 0; column < columns; ++column) {
      const double value = table.at(row, column);
      const double best = std::min(cost_of(column, value, false), cost_of(column, value, true));
      expect(chosen <= best + 1e-9, "the root's split is not the best");
    }
  }
}

void check_walk(Job& job, const Table& table, const Forest& forest) {
  std::vector<std::int64_t> leaves(table.rows * forest.size());
  find_leaves(job, {forest}, table, leaves.data());
  for (std::size_t index = 0; index < forest.size(); ++index) {
    const LinkedTree tree = forest.linked(index);
    for (std::int64_t row = 0; row < table.rows; ++row) {
      const auto value_of = [&](std::int32_t column) { return table.at(row, column); };
      expect(leaves[(row * forest.size()) + index] == tree.leaf_below(0, value_of),
             "the packed walk reached another leaf");
    }
  }
}

std::uint64_t digest_of(const Tree& tree) {
  Random digest;
  for_each_array([&](const char* /*name*/, auto array_of) {
    for (const std::byte byte : std::as_bytes(std::span(array_of(tree)))) {
      digest = digest.branch(static_cast<std::uint64_t>(byte));
    }
  });
  return digest.next();
}

Tree grow(const Problem& problem, SearchStrategy strategy, int threads) {
  Job job(threads);
  const Table table = problem.table();
  const ColumnPlan plan{needs_of(problem.method), problem.categories};
  const TrainingSet data =
      problem.classes > 0 ? TrainingSet(job, table, plan, problem.labels, {&problem.classes, 1})
                          : TrainingSet(job, table, plan, problem.targets, 1);
  const TreeSettings settings{
      .criterion = problem.criterion, .method = problem.method, .strategy = strategy};
  const std::vector<std::uint32_t> seeds{7};
  const Forest forest =
      Grower(data, settings).grow(job, Sampler(problem.rows(), problem.weights, 0), seeds);
  check_walk(job, table, forest);
  return forest.plain(0);
}

std::uint64_t check_problem(const Problem& problem) {
  const bool small = problem.rows() <= 300;
  const Tree first = grow(problem, SearchStrategy::automatic, 1);
  if (small && problem.categories.empty() && problem.method == Method::best)
    check_root_is_best(problem, first);
  const std::uint64_t digest = digest_of(first);
  for (const std::string& name : instruction_sets()) {
    use_instruction_set(name);
    expect(digest_of(grow(problem, SearchStrategy::automatic, 3)) == digest, name + " differs");
    if (!small) continue;
    for (const SearchStrategy strategy : {SearchStrategy::pairs, SearchStrategy::buckets}) {
      expect(digest_of(grow(problem, strategy, 1)) == digest, name + " differs by strategy");
    }
  }
  return digest;
}

std::uint64_t boost(const Problem& problem, Loss loss, int threads) {
  Job job(threads);
  const Table table = problem.table();
  const std::vector<double> labels(problem.labels.begin(), problem.labels.end());
  const bool classifies = loss == Loss::binomial || loss == Loss::multinomial;
  boosting::Objective objective(loss, 0.3, loss == Loss::multinomial ? problem.classes : 1,
                                classifies ? labels : problem.targets, problem.weights,
                                std::vector<std::uint8_t>(problem.rows()));
  objective.refresh(job);
  boosting::Settings settings;
  settings.l1_regularization = loss == Loss::poisson ? 0.1 : 0;
  boosting::HistogramBooster booster(job, {&table, 1}, problem.categories, objective, settings);
  for (std::int32_t round = 0; round < 3; ++round) booster.boost(job, round);
  const Forest& forest = booster.forest();
  check_walk(job, table, forest);
  Random digest(std::bit_cast<std::uint64_t>(objective.mean_losses(job).training));
  for (const auto& tree : forest.trees) digest = digest.branch(digest_of(tree->unpack()));
  return digest.next();
}

std::uint64_t check_boosting(Loss loss) {
  Problem problem = make_problem(Criterion::gini, 5000, loss != Loss::multinomial, Random(2));
  problem.categories = {0, 0, 40, 0, 6};
  const std::uint64_t digest = boost(problem, loss, 1);
  for (const std::string& name : instruction_sets()) {
    use_instruction_set(name);
    expect(boost(problem, loss, 3) == digest, name + " boosts other trees");
  }
  return digest;
}

std::uint64_t check_all() {
  Random digest;
  for (const Criterion criterion : {Criterion::gini, Criterion::entropy,
                                    Criterion::misclassification, Criterion::squared_error}) {
    for (const std::int32_t rows : {13, 300, 5000}) {
      for (const bool weighted : {false, true}) {
        digest =
            digest.branch(check_problem(make_problem(criterion, rows, weighted, Random(rows))));
      }
    }
  }
  const std::pair<Criterion, Method> others[] = {{Criterion::gini, Method::best},
                                                 {Criterion::squared_error, Method::random},
                                                 {Criterion::absolute_error, Method::best},
                                                 {Criterion::poisson, Method::best},
                                                 {Criterion::entropy, Method::gain_ratio}};
  for (const auto& other : others) {
    Problem problem = make_problem(other.first, 300, true, Random(1));
    problem.method = other.second;
    problem.categories = {0, 0, 40, 0, 6};  // negative values count as missing
    digest = digest.branch(check_problem(problem));
  }
  for (const Loss loss : {Loss::binomial, Loss::multinomial, Loss::poisson, Loss::quantile})
    digest = digest.branch(check_boosting(loss));
  return digest.next();
}

}  // namespace
}  // namespace hornbeam

int main() {
  try {
    hornbeam::check_networks();
    for (const auto& name : hornbeam::instruction_sets()) std::printf("%s ", name.c_str());
    std::printf("%016llx\n", static_cast<unsigned long long>(hornbeam::check_all()));
    return 0;
  } catch (const std::exception& error) {
    std::printf("FAILED: %s\n", error.what());
    return 1;
  }
}
