#include "boosting/leaves.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/parallel.hpp"
#include "core/require.hpp"

namespace hornbeam::boosting {
namespace {

// Each leaf's rows lie all over the table, so the leaves take turns within runs that stay in cache.
constexpr std::int64_t min_run_rows = 16'384;
constexpr std::int64_t min_run_rows_per_leaf = 64;

constexpr double residuals_per_thread = 5000;

}  // namespace

LeafRows::LeafRows(std::span<Node> nodes, const RowPartition& partition, const NodeSearch& search)
    : nodes_(nodes), partition_(partition), search_(search) {
  for (std::int32_t number = 0; number < std::ssize(nodes); ++number) {
    if (nodes[number].left == 0) leaves_.push_back(number);
  }
}

// Calls body(shard, leaf, rows) until each sampled row, and optionally each other, has been given.
template <class Body>
void LeafRows::visit(Job& job, bool with_others, const Body& body) const {
  const std::int64_t run = std::max(min_run_rows, min_run_rows_per_leaf * std::ssize(leaves_));
  search_.for_each_shard(job, nodes_[0].total.count, [&](std::int32_t shard) {
    std::vector<RowList> unvisited;
    unvisited.reserve(2 * leaves_.size());
    for (const std::int32_t leaf : leaves_) unvisited.push_back(partition_.sampled(leaf)[shard]);
    for (const std::int32_t leaf : leaves_) {
      if (with_others) unvisited.push_back(partition_.others(leaf)[shard]);
    }
    const std::int64_t last = partition_.first_row(shard + 1);
    for (std::int64_t end = partition_.first_row(shard) + run; end < last + run; end += run) {
      for (std::size_t i = 0; i < unvisited.size(); ++i) {
        RowList& rows = unvisited[i];
        const RowList nearby = rows.first(std::min<std::size_t>(rows.size(), run));
        const std::size_t count =
            end >= last ? rows.size() : std::ranges::lower_bound(nearby, end) - nearby.begin();
        body(shard, i < leaves_.size() ? i : i - leaves_.size(), rows.first(count));
        rows = rows.subspan(count);
      }
    }
  });
}

std::vector<double> LeafRows::newton_steps(Job& job, const Settings& settings,
                                           const Gradients& gradients) const {
  const std::size_t count = leaves_.size();
  std::vector<FineSums> sums(count * partition_.shards());
  visit(job, false, [&](std::size_t shard, std::size_t leaf, RowList rows) {
    gradients.add_fine_sums(rows, nodes_[leaves_[leaf]].scale, sums[(shard * count) + leaf]);
  });
  std::vector<double> steps(count);
  for (std::size_t leaf = 0; leaf < count; ++leaf) {
    FineSums total;
    for (std::size_t i = leaf; i < sums.size(); i += count)
      total = {total.gradient + sums[i].gradient, total.hessian + sums[i].hessian};
    const Node& node = nodes_[leaves_[leaf]];
    const GradientPair exact{
        std::ldexp(total.gradient, -node.scale.gradient - FineSums::extra_bits),
        std::ldexp(total.hessian, -node.scale.hessian - FineSums::extra_bits)};
    steps[leaf] = newton_step(exact, settings, node.bounds);
  }
  return steps;
}

std::vector<double> LeafRows::line_searches(Job& job, const Objective& objective,
                                            int threads) const {
  std::vector<double> steps(leaves_.size());
  threads = std::min(threads, job.threads_for(nodes_[0].total.count, residuals_per_thread));
  parallel_for(job, leaves_.size(), threads, [&](std::size_t leaf, int /*worker*/) {
    const Node& node = nodes_[leaves_[leaf]];
    if (node.total.count == 0) return;
    std::vector<WeightedValue> residuals;
    residuals.reserve(node.total.count);
    for (const RowList rows : partition_.sampled(leaves_[leaf])) {
      for (const std::int32_t row : rows) residuals.push_back(objective.residual(row));
    }
    steps[leaf] = objective.line_search(residuals);
  });
  hold_to_bounds(steps);
  return steps;
}

// The bounds from growing were for Newton steps, so a line search needs its own.
void LeafRows::hold_to_bounds(std::vector<double>& steps) const {
  std::vector<double> means(nodes_.size());
  for (std::size_t leaf = 0; leaf < leaves_.size(); ++leaf) means[leaves_[leaf]] = steps[leaf];
  for (std::size_t number = nodes_.size(); number-- > 0;) {
    const Node& node = nodes_[number];
    if (node.left == 0) continue;
    const double fraction = static_cast<double>(node.split.left.count) / node.total.count;
    means[number] = (fraction * means[node.left]) + ((1 - fraction) * means[node.left + 1]);
  }
  for (const Node& node : nodes_) {
    if (node.left == 0) continue;
    Node& left = nodes_[node.left];
    Node& right = nodes_[node.left + 1];
    left.bounds = right.bounds = node.bounds;
    const double middle = std::midpoint(means[node.left], means[node.left + 1]);
    if (node.direction != 0)
      separate_bounds(node.direction, std::clamp(middle, node.bounds.low, node.bounds.high), left,
                      right);
  }
  for (std::size_t leaf = 0; leaf < leaves_.size(); ++leaf) {
    const ValueBounds bounds = nodes_[leaves_[leaf]].bounds;
    steps[leaf] = std::clamp(steps[leaf], bounds.low, bounds.high);
  }
}

void LeafRows::set_values(Job& job, const Settings& settings, const Objective& objective,
                          const Gradients& gradients, int threads) const {
  const std::vector<double> steps = objective.needs_line_search()
                                        ? line_searches(job, objective, threads)
                                        : newton_steps(job, settings, gradients);
  for (std::size_t leaf = 0; leaf < leaves_.size(); ++leaf) {
    Node& node = nodes_[leaves_[leaf]];
    node.value = settings.learning_rate *
                 std::clamp(steps[leaf], -settings.max_leaf_value, settings.max_leaf_value);
    require(
        std::isfinite(node.value),
        "Boosting diverged: a leaf's value is not finite. Lower learning_rate, or scale y down.");
  }
}

void LeafRows::add_to_scores(Job& job, double* scores) const {
  visit(job, true, [&](std::size_t /*shard*/, std::size_t leaf, RowList rows) {
    const double value = nodes_[leaves_[leaf]].value;
    for (const std::int32_t row : rows) scores[row] += value;
  });
}

}  // namespace hornbeam::boosting
