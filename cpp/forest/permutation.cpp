#include "forest/permutation.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "serving/predict.hpp"

namespace hornbeam {
namespace {

// With several outputs a leaf's classes come output by output, and each one's shares add up to 1.
double loss_of(const LinkedTree& tree, std::int32_t leaf, const double* targets) {
  double loss = 0;
  if (tree.task.classes == 0) {
    tree.for_each_value(tree.nodes[leaf], [&](std::int32_t output, double mean) {
      loss += (mean - targets[output]) * (mean - targets[output]);
    });
    return loss / tree.task.outputs;
  }
  std::int32_t output = 0;
  std::int32_t best = 0;
  double best_share = 0;
  double seen = 0;
  tree.for_each_value(tree.nodes[leaf], [&](std::int32_t label, double share) {
    if (share > best_share) best = label;
    best_share = std::max(best_share, share);
    seen += share;
    if (seen < 1 - 1e-9 || output == tree.task.outputs) return;
    loss += best == targets[output++] ? 0 : 1;
    best_share = seen = 0;
  });
  return loss / tree.task.outputs;
}

}  // namespace

// A shuffled column changes a row's leaf only from the first split where the new value goes
// elsewhere.
void permutation_importances(Job& job, const Forest& forest, const Table& table,
                             std::span<const double> targets, std::span<const double> weights,
                             const Sampler& sampler, std::span<const std::uint32_t> seeds,
                             double* rises) {
  const Task& task = forest.task;
  check(table, task);
  require(seeds.size() == forest.trees.size() && sampler.rows() == table.rows &&
              std::ssize(targets) == table.rows * task.outputs &&
              (weights.empty() || std::ssize(weights) == table.rows),
          "Out-of-bag importances need each tree's seed and the training data.");
  refuse_infinities(table, 0, table.rows);
  parallel_for(job, seeds.size(), job.threads(), [&](std::size_t index, int /*worker*/) {
    const LinkedTree tree = forest.linked(index);
    const auto weight_of = [&](std::int32_t row) { return weights.empty() ? 1 : weights[row]; };
    std::vector<std::int32_t> rows(table.rows);
    sampler.count(job, seeds[index], rows.data());
    std::size_t size = 0;
    double total = 0;
    for (std::int32_t row = 0; row < table.rows; ++row) {
      if (rows[row] > 0 || weight_of(row) == 0) continue;
      rows[size++] = row;
      total += weight_of(row);
    }
    // Each row takes its values from the next in a random cycle.
    shuffle({rows.data(), size}, Random(seeds[index]).branch(2));

    double* own = rises + (index * task.columns);
    std::fill_n(own, task.columns, size > 1 ? 0 : std::numeric_limits<double>::quiet_NaN());
    std::vector<std::int32_t> last_row(task.columns, -1);
    std::vector<std::int32_t> first_splits;
    for (std::size_t i = 0; i < size; ++i) {
      if (i % 1024 == 1023) job.checkpoint();
      const std::int32_t row = rows[i];
      const std::int32_t donor = rows[(i + 1) % size];
      first_splits.clear();
      std::int32_t leaf = 0;
      while (!tree.nodes[leaf].is_leaf()) {
        const std::int32_t column = tree.nodes[leaf].column;
        const std::int32_t child = tree.child_of(tree.nodes[leaf], table.at(row, column));
        if (last_row[column] != row &&
            tree.child_of(tree.nodes[leaf], table.at(donor, column)) != child) {
          last_row[column] = row;
          first_splits.push_back(leaf);
        }
        leaf = child;
      }
      const double* target = targets.data() + (std::ptrdiff_t{row} * task.outputs);
      const double loss = loss_of(tree, leaf, target);
      for (const std::int32_t split : first_splits) {
        const std::int32_t shuffled = tree.nodes[split].column;
        const std::int32_t other = tree.leaf_below(split, [&](std::int32_t column) {
          return table.at(column == shuffled ? donor : row, column);
        });
        own[shuffled] += weight_of(row) / total * (loss_of(tree, other, target) - loss);
      }
    }
  });
}

}  // namespace hornbeam
