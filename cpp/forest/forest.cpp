#include "forest/forest.hpp"

#include <algorithm>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "tree/builder.hpp"

namespace hornbeam {
namespace {

// Rows times candidate columns, over all trees, that repay starting a thread.
constexpr double cells_per_thread = 4096;

struct Worker {
  std::unique_ptr<TreeBuilder> builder;
  Buffer<std::int32_t> counts;
  RowStorage rows;
};

// The rows that have a count, moved from the table's order to the training set's.
Rows rows_counted(const std::int32_t* counts, const TrainingSet& data, Rows room) {
  std::int32_t size = 0;
  const std::int32_t positions = data.size();
  for (std::int32_t position = 0; position < positions; ++position) {
    const std::int32_t count = counts[data.order[position]];
    room.positions[size] = position;
    room.counts[size] = count;
    size += count > 0 ? 1 : 0;
  }
  return room.slice(0, size);
}

}  // namespace

Forest grow_forest(Job& job, const TrainingSet& data, const Sampler& sampler,
                   const TreeSettings& settings, std::span<const std::uint32_t> seeds) {
  Forest forest{{static_cast<std::int32_t>(data.columns.size()), data.classes, settings.criterion},
                decltype(Forest::trees)(seeds.size())};
  check(forest.task);
  require(!seeds.empty(), "A forest needs at least one tree.");
  require(sampler.rows() == data.size(), "The sampler is for a table of another length.");
  require(settings.min_samples_leaf > 0 && settings.max_features > 0,
          "min_samples_leaf and max_features must be at least 1.");

  std::vector<double> weights;
  if (!sampler.real_weights().empty()) {
    weights.reserve(data.size());
    for (const std::int32_t row : data.order) weights.push_back(sampler.real_weights()[row]);
  }
  const double cells = static_cast<double>(seeds.size()) * data.size() *
                       std::min(settings.max_features, forest.task.columns);
  const int threads = job.threads_for(cells, cells_per_thread);
  // A tree per thread scales best, unless it would leave half of the threads idle.
  const bool tree_per_thread = 2 * std::ssize(seeds) > threads;
  const int team = tree_per_thread ? threads : 1;

  std::unique_ptr<RankedRows> by_row;
  if (RankedRows::pays(data.columns, data.size(), settings.max_depth)) {
    by_row = std::make_unique<RankedRows>(job, data.columns, data.size());
  }
  std::vector<Worker> workers(team);
  parallel_for(job, seeds.size(), team, [&](std::size_t index, int id) {
    Worker& worker = workers[id];
    if (!worker.builder) {
      worker.builder =
          make_builder(job, data, by_row.get(), settings, !weights.empty(), threads / team);
    }
    sampler.count(job, seeds[index], worker.counts.reserve(data.size()));
    const Rows room = worker.rows.reserve(data.size(), weights.empty() ? nullptr : weights.data());
    const Rows rows = rows_counted(worker.counts.data(), data, room);
    forest.trees[index] = std::make_shared<const PackedTree>(
        worker.builder->grow(rows, column_stream(seeds[index])), forest.task);
    job.advance();
  });
  return forest;
}

}  // namespace hornbeam
