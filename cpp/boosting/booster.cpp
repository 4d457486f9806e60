#include "boosting/booster.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "boosting/categorical_features.hpp"
#include "core/parallel.hpp"
#include "core/require.hpp"

namespace hornbeam::boosting {
namespace {

// Cells in a round that repay starting a thread.
constexpr double cells_per_thread = 10'000;

// And each round of twice the last one's number.
constexpr std::int32_t first_rebinned_round = 16;

Task checked_task(std::span<const Table> tables, std::vector<std::int32_t> categories,
                  const Objective& objective, const Settings& settings) {
  require(!tables.empty(), "Boosting needs a table.");
  Task task{.columns = tables[0].columns,
            .criterion = Criterion::squared_error,
            .categories = std::move(categories)};
  check(task);
  std::int64_t rows = 0;
  for (const Table& table : tables) {
    require(table.columns == task.columns && table.is_sparse() == tables[0].is_sparse(),
            "X and X_val must have the same columns, and be both dense or both sparse.");
    require(!table.is_sparse() || task.categories.empty(),
            "Categorical columns need a dense table.");
    rows += table.rows;
  }
  require(rows == objective.rows() && objective.training_rows().back() < tables[0].rows,
          "X and y differ in length.");
  require(settings.max_bins >= 2 && settings.max_bins <= max_value_bins &&
              settings.min_samples_leaf > 0 && settings.max_delta_step > 0 &&
              settings.max_leaf_value > 0 && settings.l1_regularization >= 0 &&
              settings.l2_regularization >= 0 && settings.min_hessian >= 0 &&
              settings.max_features > 0,
          "A setting of the booster is out of range.");
  require(settings.monotonic_cst.empty() || std::ssize(settings.monotonic_cst) == task.columns,
          "monotonic_cst must have an entry for each column.");
  for (const auto& group : settings.interaction_groups) {
    require(std::ranges::all_of(group, [&](std::int32_t j) { return j >= 0 && j < task.columns; }),
            "interaction_cst names a column that X lacks.");
  }
  return task;
}

// The root of a^2 + b^2, with the same bits on every machine.
double root_of_squares(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  return low == 0 ? high : high * std::sqrt(1 + ((low / high) * (low / high)));
}

}  // namespace

HistogramBooster::HistogramBooster(Job& job, std::span<const Table> tables,
                                   std::vector<std::int32_t> categories, Objective& objective,
                                   Settings settings)
    : tables_(tables.begin(), tables.end()),
      objective_(objective),
      settings_(std::move(settings)),
      forest_{checked_task(tables, std::move(categories), objective, settings_), {}},
      gain_roots_(forest_.task.columns) {
  bin(job);
}

void HistogramBooster::bin(Job& job) {
  growers_.clear();
  table_.reset();
  table_ = std::make_unique<BinnedTable>(job, tables_, forest_.task.categories, objective_,
                                         settings_.max_bins, settings_.min_samples_leaf);
  // Whole trees are the best work to share out, as threads then meet only once a round.
  const int growers = std::min(job.threads(), objective_.outputs());
  const bool shares_trees = 2 * growers > job.threads();
  for (int i = 0; i < (shares_trees ? growers : 1); ++i) {
    growers_.push_back(std::make_unique<HistogramGrower>(*table_, settings_, objective_,
                                                         shares_trees ? 1 : job.threads()));
  }
}

void HistogramBooster::boost(Job& job, std::int32_t round) {
  // Target statistics go stale as the trees take out other columns' effects.
  const bool is_due =
      round >= first_rebinned_round && std::has_single_bit(static_cast<std::uint32_t>(round));
  const auto has_statistic = [&](std::int32_t categories) {
    return needs_statistic(categories, std::ssize(objective_.training_rows()));
  };
  if (is_due && std::ranges::any_of(forest_.task.categories, has_statistic)) bin(job);
  const std::size_t first = forest_.trees.size();
  const std::int32_t outputs = objective_.outputs();
  forest_.trees.resize(first + outputs);
  std::vector<std::vector<ColumnGain>> gains(outputs);
  const int threads =
      job.threads_for(table_->cells_per_row * table_->rows * outputs, cells_per_thread);
  parallel_for(job, outputs, std::min<int>(threads, std::ssize(growers_)),
               [&](std::int32_t output, int worker) {
                 GrownTree grown = growers_[worker]->grow(job, round, output);
                 forest_.trees[first + output] =
                     std::make_shared<const PackedTree>(std::move(grown.tree), forest_.task);
                 gains[output] = std::move(grown.gains);
               });
  for (const auto& of_tree : gains) {
    for (const auto [column, root] : of_tree)
      gain_roots_[column] = root_of_squares(gain_roots_[column], root);
  }
  objective_.refresh(job);
}

}  // namespace hornbeam::boosting
