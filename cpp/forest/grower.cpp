#include "forest/grower.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "serving/predict.hpp"

namespace hornbeam {
namespace {

// Rows times candidate columns, over all trees, that repay starting a thread.
constexpr double cells_per_thread = 4096;

void check(const TreeSettings& settings, const Task& task, Keep kept) {
  require(kept == needs_of(settings.method), "The training set was ranked for another method.");
  require(settings.min_samples_leaf > 0 && settings.max_features > 0,
          "min_samples_leaf and max_features must be at least 1.");
  require(!task.multiway || (task.criterion == Criterion::entropy &&
                             settings.max_leaf_nodes == TreeSettings::unlimited),
          "A multiway tree splits by entropy, and takes no max_leaf_nodes.");
  require(settings.monotonic_cst.empty() || (std::ssize(settings.monotonic_cst) == task.columns &&
                                             task.outputs == 1 && task.classes <= 2),
          "monotonic_cst needs an entry for each column, one output and at most two classes.");
  require(settings.class_weights.empty() || std::ssize(settings.class_weights) == task.classes,
          "Class weights need an entry for each class.");
  require(settings.method != Method::isolating || task.classes == 0, "Isolation needs no classes.");
  require(!settings.balances_sample || task.classes > 0, "Only classes can be balanced.");
}

}  // namespace

Grower::Grower(const TrainingSet& data, TreeSettings settings)
    : context_{data, std::move(settings), {}}, all_columns_(data.table.columns) {
  context_.task = {.columns = data.table.columns,
                   .classes = data.classes,
                   .criterion = context_.settings.criterion,
                   .outputs = data.outputs,
                   .multiway = is_multiway(context_.settings.method),
                   .categories = data.plan.categories};
  check(context_.task);
  check(context_.settings, context_.task, data.plan.keep);
  std::iota(all_columns_.begin(), all_columns_.end(), 0);
}

Forest Grower::grow(Job& job, const Sampler& sampler, std::span<const std::uint32_t> seeds,
                    std::span<const std::int32_t> columns) {
  const Task& task = context_.task;
  require(!seeds.empty(), "A forest needs at least one tree.");
  require(sampler.rows() == rows() && (sampler.draws() > 0 || !is_small(sampler)),
          "The sampler is for a table of another length.");
  require(
      columns.size() % seeds.size() == 0 &&
          std::ranges::all_of(columns, [&](std::int32_t c) { return c >= 0 && c < task.columns; }),
      "The trees' columns are out of range.");
  const double cells = static_cast<double>(seeds.size()) * rows() *
                       std::min(context_.settings.max_features, task.columns);
  prepare(job, sampler, seeds.size(), job.threads_for(cells, cells_per_thread));

  Forest forest = Forest::with_room(task, seeds.size());
  const std::size_t columns_per_tree = columns.size() / seeds.size();
  parallel_for(
      job, seeds.size(), static_cast<int>(workers_.size()), [&](std::size_t index, int id) {
        Worker& worker = workers_[id];
        // Taken out while it works, so that one that is interrupted is not used again.
        auto builder = std::move(worker.builder);
        if (!builder)
          builder = std::make_unique<TreeBuilder>(context_, real_weights_, threads_per_tree_);
        worker.rows = weigh_classes(worker, draw_rows(worker, sampler, seeds[index]));
        const auto allowed = columns.empty()
                                 ? all_columns_
                                 : columns.subspan(index * columns_per_tree, columns_per_tree);
        forest.set(index, builder->grow(worker.rows, allowed, column_stream(seeds[index])));
        worker.builder = std::move(builder);
        job.advance();
      });
  return forest;
}

// Sorting such a sample is quicker than passing over all rows.
bool Grower::is_small(const Sampler& sampler) const {
  return context_.data.size() < rows() || (sampler.draws() > 0 && sampler.draws() < rows() / 16);
}

void Grower::find_positions(std::span<const std::int32_t> rows, std::int32_t* positions) const {
  if (!position_of_.empty()) {
    std::ranges::transform(rows, positions, [&](std::int32_t row) { return position_of_[row]; });
    return;
  }
  // The binary searches take each step together, so that none waits for its own loads.
  const std::int32_t* order = context_.data.order.data();
  std::fill_n(positions, rows.size(), 0);
  for (std::int32_t size = context_.data.size(); size > 1; size -= size / 2) {
    for (std::size_t i = 0; i < rows.size(); ++i)
      positions[i] += (size / 2) * static_cast<int>(order[positions[i] + (size / 2)] <= rows[i]);
  }
  for (std::size_t i = 0; i < rows.size(); ++i)
    require(order[positions[i]] == rows[i], "A row was drawn that the training set lacks.");
}

void Grower::prepare(Job& job, const Sampler& sampler, std::size_t trees, int threads) {
  const TrainingSet& data = context_.data;
  const TreeSettings& settings = context_.settings;
  context_.job = &job;
  const std::span<const double> real = sampler.real_weights();
  if (!real.empty()) {
    std::ranges::transform(data.order, weights_.reserve(rows()),
                           [&](std::int32_t row) { return real[row]; });
  }
  if (is_small(sampler) && data.size() == rows() && position_of_.empty()) {
    position_of_.resize(rows());
    for (std::int32_t position = 0; position < rows(); ++position)
      position_of_[data.order[position]] = position;
  }
  const bool is_deep =
      settings.max_leaf_nodes > 256 && !is_small(sampler) && settings.method != Method::isolating;
  if (!by_row_ && is_deep && RankedRows::pays(data.columns, rows(), settings.max_depth)) {
    by_row_ = std::make_unique<RankedRows>(job, data.columns, rows());
    context_.by_row = by_row_.get();
  }
  if (!coarse_ && is_deep && !context_.task.multiway && CoarseColumns::pays(data)) {
    coarse_ = std::make_unique<CoarseColumns>(job, data);
    context_.coarse = coarse_.get();
  }

  // A tree per thread scales best, unless it would leave half of the threads idle.
  const int team = 2 * trees > static_cast<std::size_t>(threads) ? threads : 1;
  const bool real_weights =
      !real.empty() || settings.balances_sample || !settings.class_weights.empty();
  if (std::exchange(real_weights_, real_weights) != real_weights) workers_.clear();
  if (std::exchange(threads_per_tree_, threads / team) != threads / team) workers_.clear();
  workers_.resize(team);
}

// The rows that have a count, moved from the table's order to the training set's.
Rows Grower::draw_rows(Worker& worker, const Sampler& sampler, std::uint32_t seed) const {
  const double* weights = sampler.real_weights().empty() ? nullptr : weights_.data();
  const std::int32_t most = is_small(sampler) ? sampler.draws() : rows();
  const Rows room = worker.storage.reserve(most, weights);
  std::int32_t* scratch = worker.counts.reserve(most);
  std::int32_t size = 0;
  if (is_small(sampler)) {
    sampler.draw(*context_.job, seed, room.positions);
    const std::span<std::int32_t> drawn(scratch, most);
    find_positions({room.positions, drawn.size()}, scratch);
    for (const auto& item : worker.sorter.sort(*context_.job, scratch, most, {0, rows() - 1})) {
      const std::int32_t position = drawn[item.index];
      if (size == 0 || room.positions[size - 1] != position) room.counts[size++] = 0;
      room.positions[size - 1] = position;
      ++room.counts[size - 1];
    }
    return room.slice(0, size);
  }
  sampler.count(*context_.job, seed, scratch);
  const std::int32_t* order = context_.data.order.data();
  for (std::int32_t position = 0; position < most; ++position) {
    const std::int32_t count = scratch[order[position]];
    room.positions[size] = position;
    room.counts[size] = count;
    size += count > 0 ? 1 : 0;
  }
  return room.slice(0, size);
}

Rows Grower::weigh_classes(Worker& worker, const Rows& rows) const {
  const TrainingSet& data = context_.data;
  const TreeSettings& settings = context_.settings;
  if (!settings.balances_sample && settings.class_weights.empty()) return rows;
  std::vector<double> by_class = settings.class_weights;
  if (settings.balances_sample) {
    by_class.assign(data.classes, 0);
    std::vector<std::int32_t> output_of(data.classes);
    std::vector<double> present(data.outputs);
    for (std::int32_t i = 0; i < rows.size; ++i) {
      std::int32_t output = 0;
      for (const auto label : data.labels_at(rows.positions[i])) {
        present[output] += by_class[label] == 0 ? 1 : 0;
        by_class[label] += rows.weight(i);
        output_of[label] = output++;
      }
    }
    const double total = rows.total_weight();
    for (std::int32_t label = 0; label < data.classes; ++label) {
      if (by_class[label] > 0)
        by_class[label] = total / present[output_of[label]] / by_class[label];
    }
  }
  double* weights = worker.weights.reserve(data.size());
  Rows weighed{rows.positions, rows.counts, 0, weights};
  for (std::int32_t i = 0; i < rows.size; ++i) {
    double weight = rows.weight(i);
    for (const auto label : data.labels_at(rows.positions[i])) weight *= by_class[label];
    weights[rows.positions[i]] = weight;
    weighed.positions[weighed.size] = rows.positions[i];
    weighed.counts[weighed.size] = 1;
    weighed.size += weight > 0 ? 1 : 0;
  }
  require(weighed.size > 0, "A tree drew only rows whose class has weight 0.");
  require(weighed.total_weight() <= 1e300, "Weights must add up to at most 1e300.");
  return weighed;
}

void Grower::find_training_leaves(Job& job, const Forest& grown, std::int64_t* leaves) const {
  const TrainingSet& data = context_.data;
  const Rows& rows = workers_[0].rows;
  if (rows.size < data.table.rows || grown.task.multiway) {
    return find_leaves(job, {grown}, data.table, leaves);
  }
  const Tree tree = grown.plain(0);
  const std::int32_t* position = rows.positions;
  const std::int32_t* leaf_rows = tree.leaves.rows.data();
  for (std::int64_t node = 0; node < std::ssize(tree.columns); ++node) {
    if (tree.columns[node] != Tree::leaf) continue;
    for (const std::int32_t* end = position + *leaf_rows++; position != end; ++position) {
      leaves[data.order[*position]] = node;
    }
  }
}

}  // namespace hornbeam
