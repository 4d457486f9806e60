#include "forest/out_of_bag.hpp"

#include <algorithm>
#include <functional>
#include <limits>
#include <vector>

#include "core/buffer.hpp"
#include "core/parallel.hpp"
#include "core/require.hpp"
#include "serving/predict.hpp"

namespace hornbeam {
namespace {

// Rows times trees whose draws repay starting a thread.
constexpr double draws_per_thread = 16'384;

// With several outputs a leaf's classes come output by output, and each one's probabilities add up
// to 1.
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
  double best_probability = 0;
  double seen = 0;
  tree.for_each_value(tree.nodes[leaf], [&](std::int32_t label, double probability) {
    if (probability > best_probability) best = label;
    best_probability = std::max(best_probability, probability);
    seen += probability;
    if (seen < 1 - 1e-9 || output == tree.task.outputs) return;
    loss += best == targets[output++] ? 0 : 1;
    best_probability = seen = 0;
  });
  return loss / tree.task.outputs;
}

}  // namespace

void predict_out_of_bag(Job& job, const Ensemble& ensemble, const Table& table,
                        const Sampler& sampler, std::span<const std::uint32_t> seeds,
                        double* scores, std::int64_t* voters) {
  require(seeds.size() == ensemble.forest.size() && sampler.rows() == table.rows,
          "Out-of-bag scores need each tree's seed and the training table.");
  const std::size_t rows = table.rows;
  const int threads = job.threads_for(static_cast<double>(rows * seeds.size()), draws_per_thread);
  InBag in_bag(seeds.size());
  std::vector<Buffer<std::int32_t>> counts_by_worker(threads);
  std::vector<std::vector<std::int32_t>> voters_by_worker(threads, std::vector<std::int32_t>(rows));
  parallel_for(job, seeds.size(), threads, [&](std::size_t tree, int worker) {
    std::int32_t* counts = counts_by_worker[worker].reserve(rows);
    sampler.count(job, seeds[tree], counts);
    in_bag[tree].resize((rows + 63) / 64);
    for (std::size_t row = 0; row < rows; ++row)
      in_bag[tree][row / 64] |= std::uint64_t{counts[row] > 0 ? 1U : 0U} << (row % 64);
    std::int32_t* left_out = voters_by_worker[worker].data();
    for (std::size_t row = 0; row < rows; ++row) left_out[row] += counts[row] > 0 ? 0 : 1;
  });
  std::fill_n(voters, rows, 0);
  for (const auto& part : voters_by_worker)
    std::transform(part.begin(), part.end(), voters, voters, std::plus{});
  predict_scores(job, ensemble, table, scores, in_bag);
}

// A shuffled column changes a row's leaf only from the first split where the new value goes
// elsewhere.
void permutation_importances(Job& job, const Forest& forest, const Table& table,
                             std::span<const double> targets, std::span<const double> weights,
                             const Sampler& sampler, std::span<const std::uint32_t> seeds,
                             double* rises) {
  const Task& task = forest.task;
  check({forest}, table);
  require(seeds.size() == forest.size() && sampler.rows() == table.rows &&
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

    double* tree_rises = rises + (index * task.columns);
    std::fill_n(tree_rises, task.columns, size > 1 ? 0 : std::numeric_limits<double>::quiet_NaN());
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
        tree_rises[shuffled] += weight_of(row) / total * (loss_of(tree, other, target) - loss);
      }
    }
  });
}

}  // namespace hornbeam
