#include "linear/perceptron.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "core/parallel.hpp"
#include "core/random.hpp"
#include "core/require.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {
namespace {

// Rows read at a time, and then shown to each unit in turn while they are in cache.
constexpr std::int32_t chunk_rows = 32;
constexpr std::int32_t chunk_cells = 4096;

// Numbers read, over all units, that repay starting a thread.
constexpr double cells_per_thread = 200'000;

class DenseRow {
 public:
  DenseRow(const double* values, std::int32_t size, const DenseKernels<double>& kernels)
      : row_{values, 0, 1, size}, kernels_(kernels) {}

  double dot(const double* weights) const {
    double total = 0;
    kernels_.dot_rows(row_, weights, 0, &total, 0);
    return total;
  }

  void add_to(double* weights, double factor) const {
    kernels_.add_scaled(weights, row_.data, factor, row_.columns);
  }

  template <class Visit>
  void for_each_column(const Visit& visit) const {
    for (std::int32_t column = 0; column < row_.columns; ++column) visit(column);
  }

 private:
  Matrix<const double> row_;
  const DenseKernels<double>& kernels_;
};

class SparseRow {
 public:
  SparseRow(const SparseRows& rows, std::int32_t row)
      : rows_(rows), begin_(rows.starts[row]), end_(rows.starts[row + 1]) {}

  double dot(const double* weights) const {
    const auto term = [&](std::int64_t i) { return rows_.values[i] * weights[rows_.columns[i]]; };
    double total = 0;
    auto i = begin_;
    for (; i + 4 <= end_; i += 4) total += (term(i) + term(i + 1)) + (term(i + 2) + term(i + 3));
    for (; i < end_; ++i) total += term(i);
    return total;
  }

  void prefetch() const {
    for (auto i = begin_; i < std::min(end_, begin_ + 64); i += 8) {
      __builtin_prefetch(rows_.values + i);
      __builtin_prefetch(rows_.columns + i);
    }
  }

  void add_to(double* weights, double factor) const {
    for (auto i = begin_; i < end_; ++i) weights[rows_.columns[i]] += factor * rows_.values[i];
  }

  template <class Visit>
  void for_each_column(const Visit& visit) const {
    for (auto i = begin_; i < end_; ++i) visit(rows_.columns[i]);
  }

 private:
  const SparseRows& rows_;
  std::int64_t begin_;
  std::int64_t end_;
};

// A unit at work. Its weights are `scale_` times those stored, so that L2 shrinking is one product.
class alignas(64) Learner {
 public:
  Learner(const PerceptronUnit& unit, const PerceptronRule& rule)
      : unit_(unit), rule_(rule), stored_(1, static_cast<std::int32_t>(unit.weights.size())) {
    std::copy(unit.weights.begin(), unit.weights.end(), stored_.row(0));
  }

  template <class Row>
  void learn(const Row& row, std::int32_t label, double weight) {
    double* stored = stored_.row(0);
    const bool positive = label == unit_.positive_label;
    const double sign = positive ? 1 : -1;
    const double margin = sign * ((scale_ * row.dot(stored)) + unit_.intercept);
    if (rule_.l2 > 0) {
      scale_ *= std::max(0.0, 1 - (rule_.rate * rule_.l2));
      if (scale_ < 1e-9) fold_scale();
    }
    if (!(margin > 0)) {
      const double step =
          sign * rule_.rate * weight * (positive ? unit_.positive_weight : unit_.negative_weight);
      unit_.loss -= margin;
      row.add_to(stored, step / scale_);
      if (rule_.fit_intercept) unit_.intercept += step;
    }
    if (rule_.l1 == 0) return;
    unit_.owed += rule_.rate * rule_.l1;
    row.for_each_column([stored, paid = unit_.paid.data(), owed = unit_.owed, scale = scale_,
                         unscale = 1 / scale_](std::int32_t j) {
      const double before = stored[j] * scale;
      const double lowered = std::max(0.0, before - (owed + paid[j]));
      const double raised = std::min(0.0, before + (owed - paid[j]));
      const double after = (before > 0 ? lowered : 0) + (before < 0 ? raised : 0);
      paid[j] += after - before;
      stored[j] = after * unscale;
    });
  }

  PerceptronUnit finish() {
    fold_scale();
    std::copy_n(stored_.row(0), unit_.weights.size(), unit_.weights.begin());
    return unit_;
  }

 private:
  void fold_scale() {
    for (double& weight : std::span(stored_.row(0), unit_.weights.size())) weight *= scale_;
    scale_ = 1;
  }

  PerceptronUnit unit_;
  const PerceptronRule& rule_;
  Padded<double> stored_;
  double scale_ = 1;
};

}  // namespace

void run_perceptrons(Job& job, const Features& features, RowList rows,
                     std::span<const std::int32_t> labels, std::span<const double> weights,
                     const PerceptronRule& rule, std::span<PerceptronUnit> units) {
  features.check(rows);
  require(
      std::ssize(labels) == features.rows() && (weights.empty() || weights.size() == labels.size()),
      "X, y and the weights differ in length.");
  for (const PerceptronUnit& unit : units) {
    require(
        std::ssize(unit.weights) == features.columns() && unit.paid.size() == unit.weights.size(),
        "The coefficients do not match the columns of X.");
  }
  std::vector<std::int32_t> order(rows.begin(), rows.end());
  if (rule.shuffle) shuffle(order, Random(rule.seed));

  const double cells = static_cast<double>(rows.size() * units.size()) * features.row_size();
  const auto groups = std::min<std::size_t>(job.threads_for(cells, cells_per_thread), units.size());
  parallel_for(job, groups, static_cast<int>(groups), [&](std::size_t group, int /*worker*/) {
    const std::size_t first_unit = units.size() * group / groups;
    std::vector<Learner> learners;
    for (std::size_t i = first_unit; i < units.size() * (group + 1) / groups; ++i) {
      learners.emplace_back(units[i], rule);
    }
    const DenseKernels<double>& dense = kernels().dense<double>();
    const std::int32_t together = features.is_sparse()
                                      ? chunk_rows
                                      : std::clamp(chunk_cells / features.columns(), 1, chunk_rows);
    const Padded<double> buffer(features.is_sparse() ? 0 : together, features.columns());
    std::array<std::pair<std::int32_t, double>, chunk_rows> targets;
    for (std::size_t first = 0; first < order.size(); first += together) {
      const RowList chunk =
          RowList(order).subspan(first, std::min<std::size_t>(together, order.size() - first));
      for (std::size_t i = 0; i < chunk.size(); ++i) {
        targets[i] = {labels[chunk[i]], weights.empty() ? 1 : weights[chunk[i]]};
      }
      const auto show = [&](auto row_at) {
        for (std::size_t i = 0; i < chunk.size(); ++i) {
          for (Learner& learner : learners)
            learner.learn(row_at(i), targets[i].first, targets[i].second);
        }
      };
      if (features.is_sparse()) {
        const SparseRows sparse = features.sparse_rows(chunk);
        for (const std::int32_t row : chunk) SparseRow(sparse, row).prefetch();
        show([&](std::size_t i) { return SparseRow(sparse, chunk[i]); });
      } else {
        features.read(chunk, buffer.row(0), buffer.view().stride);
        show([&](std::size_t i) { return DenseRow(buffer.row(i), features.columns(), dense); });
      }
      job.checkpoint();
    }
    for (std::size_t i = 0; i < learners.size(); ++i) units[first_unit + i] = learners[i].finish();
  });
}

}  // namespace hornbeam
