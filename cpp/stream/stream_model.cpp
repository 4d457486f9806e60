#include "stream/stream_model.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <type_traits>

#include "core/parallel.hpp"
#include "data/training_set.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t max_block_rows = 4096;
constexpr std::size_t max_block_cells = 1 << 19;
constexpr std::size_t cached_cells = 2048;
constexpr double visits_per_thread = 200;

// `votes` are by tree, row and statistic.
void combine(const std::vector<double>& votes, std::size_t trees, std::size_t rows,
             const StreamBatch& batch, double* out) {
  const std::size_t stride = votes.size() / trees;
  const std::span<const std::int64_t> places = batch.places;
  const std::size_t width = places.empty() ? 2 : places.size();
  for (std::size_t i = 0; i < rows; ++i, out += batch.outputs) {
    const double* vote = &votes[i * width];
    if (places.empty()) {
      Moments means;
      double within = 0;
      for (std::size_t tree = 0; tree < trees; ++tree, vote += stride) {
        means.add(vote[0], 1);
        within += vote[1];
      }
      out[0] = means.mean;
      out[1] = within / means.weight;
      continue;
    }
    place_votes(vote, trees, stride, places, {out, batch.outputs});
  }
}

void check_settings(const StreamSettings& settings) {
  require(settings.columns > 0 && settings.columns <= Table::max_columns && settings.trees > 0 &&
              settings.criterion <= Criterion::squared_error &&
              settings.leaf_rule <= LeafRule::adaptive && settings.max_features > 0 &&
              settings.max_features <= settings.columns && settings.max_depth > 0 &&
              settings.max_depth <= (1 << 30) && settings.grace_period > 0 && settings.delta > 0 &&
              settings.max_bytes > 0 && settings.poisson_mean > 0 && settings.poisson_mean <= 100,
          "A streaming model's settings are out of range.");
}

}  // namespace

void place_votes(const double* votes, std::size_t trees, std::size_t stride,
                 std::span<const std::int64_t> places, std::span<double> out) {
  std::ranges::fill(out, 0);
  double total = 0;
  for (std::size_t k = 0; k < places.size(); ++k) {
    double sum = 0;
    for (std::size_t tree = 0; tree < trees; ++tree) sum += votes[(tree * stride) + k];
    total += out[places[k]] = sum;
  }
  // If no tree has learned anything, it is the stream's first class.
  if (total == 0) total = out[places[0]] = 1;
  for (const std::int64_t place : places) out[place] /= total;
}

std::vector<double> blanks_of(std::span<const std::uint8_t> is_categorical, std::size_t known) {
  std::vector<double> blanks(is_categorical.size() + group_columns,
                             std::numeric_limits<double>::quiet_NaN());
  for (std::size_t j = 0; j < known; ++j) {
    if (is_categorical[j] == 0) blanks[j] = 0;
  }
  return blanks;
}

void StreamModel::start(StreamKind kind) {
  check_settings(settings_);
  const bool is_adaptive = kind == StreamKind::adaptive || kind == StreamKind::sparse_adaptive;
  require(kind <= StreamKind::sparse_adaptive && (!is_adaptive || settings_.classifies()),
          "There is no such streaming model.");
  if (kind == StreamKind::hoeffding) trees_.emplace<std::vector<HoeffdingTree>>();
  if (kind == StreamKind::adaptive) trees_.emplace<std::vector<AdaptiveTree>>();
  if (kind == StreamKind::mondrian) trees_.emplace<std::vector<MondrianTree>>();
  if (kind == StreamKind::sparse_hoeffding) trees_.emplace<std::vector<SparseHoeffdingTree>>();
  if (kind == StreamKind::sparse_adaptive) trees_.emplace<std::vector<SparseAdaptiveTree>>();
}

void StreamModel::plant(StreamKind kind) {
  start(kind);
  std::visit(
      [&](auto& trees) {
        for (std::int32_t i = 0; i < settings_.trees; ++i)
          trees.emplace_back(settings_, Random(settings_.seed).branch(i));
      },
      trees_);
}

StreamModel::StreamModel(StreamKind kind, const StreamSettings& settings) : settings_(settings) {
  plant(kind);
  if (has_sparse_leaves()) first_rows_.emplace();
}

StreamModel::StreamModel(Reader reader) {
  StreamKind kind{};
  reader(kind, settings_, classes_, history_.values, history_.targets);
  start(kind);
  require_intact(classes_ <= TrainingSet::max_classes &&
                 history_.values.size() == history_.targets.size() * settings_.columns);
  for (const double label : history_.targets)
    require_intact(!settings_.classifies() || (label >= 0 && label < classes_));
  std::visit(
      [&](auto& trees) {
        reader(trees, weight_unit_, calibration_, settings_.extrapolates);
        if (has_sparse_leaves() && !reader.is_done())
          first_rows_.emplace().read(reader, settings_, classes_);
        weight_unit_.check();
        calibration_.check(history_.targets);
        require_intact(std::ssize(trees) == settings_.trees && reader.is_done());
        for (auto& tree : trees) tree.check({settings_, history_, classes_});
      },
      trees_);
}

Writer StreamModel::write() {
  require(!is_broken_, "The model ran out of memory within a batch, and cannot be used.");
  Writer writer;
  StreamKind stored_kind = kind();
  writer(stored_kind, settings_, classes_, history_.values, history_.targets);
  std::visit(writer, trees_);
  writer(weight_unit_, calibration_, settings_.extrapolates);
  if (first_rows_) first_rows_->write(writer);
  return writer;
}

void StreamModel::check(Job& job, const StreamBatch& batch) const {
  require(!is_broken_, "The model ran out of memory within a batch, and cannot be used.");
  require(batch.table.columns == settings_.columns + std::ssize(batch.new_columns) &&
              batch.table.columns <= Table::max_columns &&
              std::ssize(batch.is_categorical) == batch.table.columns,
          "X does not have the model's columns.");
  const std::size_t classes = batch.places.size();
  require(classes <= TrainingSet::max_classes, "Trees take at most 16,384 classes.");
  const auto is_output = [&](std::size_t place) { return place < batch.outputs; };
  require(classes >= classes_ && (classes > 0) == settings_.classifies() &&
              batch.outputs >= width(batch) && std::ranges::all_of(batch.places, is_output),
          "The classes do not match the model's.");
  const std::int64_t block = 1 + (max_block_cells / batch.table.columns);
  for (std::int64_t first = 0; first < batch.table.rows; first += block) {
    if (first > 0) job.checkpoint();
    check_rows(batch.table, first, std::min(first + block, batch.table.rows), !keeps_history());
  }
}

// Calls work(context, tree, row, values, vote) for each tree and row. Rows are as wide as the
// table, which may have columns that the trees do not have yet.
template <class Member, class Work>
void StreamModel::by_blocks(Job& job, const StreamBatch& batch, std::size_t begin, std::size_t end,
                            double* out, const Work& work) const {
  constexpr bool takes_sparse =
      std::is_same_v<Member, SparseHoeffdingTree> || std::is_same_v<Member, SparseAdaptiveTree>;
  const Table& table = batch.table;
  const std::size_t trees = settings_.trees;
  const std::size_t columns =
      takes_sparse && table.is_sparse() ? 0 : table.columns;  // to be copied
  const std::size_t size = width(batch);
  // A lone tree has no threads to wake, so its block can stay in the first-level cache.
  const std::size_t most = trees == 1 ? 1 + (cached_cells / (columns + size)) : max_block_rows;
  const std::size_t block = std::min(
      {end - begin, most,
       std::max<std::size_t>(max_block_cells / std::max(columns * size / 4, trees * size), 16)});
  // The kernels read whole groups of columns.
  std::vector<double> values((block * columns) + group_columns);
  std::vector<double> blanks;
  CompressedRows compressed;
  Context context{settings_, history_, size, batch.is_categorical.data()};
  if constexpr (!takes_sparse) {
    blanks = blanks_of(batch.is_categorical, settings_.columns);
    context.blanks = blanks.data();
    context.has_categories =
        std::ranges::any_of(batch.is_categorical.first(settings_.columns), std::identity{});
  }
  const auto row_at = [&](std::size_t first, std::size_t i) {
    if constexpr (takes_sparse) {
      return table.is_sparse() ? row_of(table.sparse, first + i) : row_of(compressed.cells(), i);
    } else {
      return &values[i * columns];
    }
  };
  std::vector<double> votes(trees * block * size);
  for (std::size_t first = begin; first < end; first += block) {
    const std::size_t rows = std::min(block, end - first);
    if (columns > 0) read_rows(batch, first, rows, values.data());
    if (takes_sparse && columns > 0) {
      compressed.clear();
      for (std::size_t i = 0; i < rows; ++i)
        compressed.add(&values[i * columns], batch.is_categorical.first(settings_.columns));
    }
    if (first > 0) job.checkpoint();
    const int threads = job.threads_for(static_cast<double>(rows * trees), visits_per_thread);
    parallel_for(job, trees, threads, [&](std::size_t tree, int /*worker*/) {
      for (std::size_t i = 0; i < rows; ++i)
        work(context, tree, first + i, row_at(first, i), &votes[((tree * block) + i) * size]);
    });
    if (out != nullptr) combine(votes, trees, rows, batch, out + (first * batch.outputs));
  }
}

void StreamModel::predict(Job& job, const StreamBatch& batch, double* out) const {
  check(job, batch);
  std::visit(
      [&]<class Member>(const std::vector<Member>& trees) {
        by_blocks<Member>(
            job, batch, 0, batch.table.rows, out,
            [&](const Context& context, std::size_t tree, std::size_t /*row*/, const auto& values,
                double* vote) { trees[tree].predict(context, values, vote); });
      },
      trees_);
  if (has_variance()) calibration_.calibrate(batch, out);
}

bool StreamModel::predict_row(const LoneRow& row, double* vote) const {
  if (!takes(row)) return false;
  if (const auto* trees = std::get_if<std::vector<HoeffdingTree>>(&trees_)) {
    trees->front().predict(context_of(row), row.cells.values, vote);
  } else {
    std::get<std::vector<SparseHoeffdingTree>>(trees_).front().predict(context_of(row), row.cells,
                                                                       vote);
  }
  return true;
}

bool StreamModel::learn_row(const LoneRow& row, double target, double* vote) {
  if (!takes(row) || !is_target(settings_, target, classes_) || !weight_unit_.add_unweighted(1))
    return false;
  is_broken_ = true;
  if (auto* trees = std::get_if<std::vector<HoeffdingTree>>(&trees_)) {
    trees->front().learn(context_of(row), {{target, 1}, row.cells.values}, vote);
  } else {
    std::get<std::vector<SparseHoeffdingTree>>(trees_).front().learn(
        context_of(row), {{target, 1}, row.cells}, vote);
  }
  is_broken_ = false;
  return true;
}

void StreamModel::learn(Job& job, const StreamBatch& batch, double* out) {
  check(job, batch);
  const auto count = static_cast<std::size_t>(batch.table.rows);
  const std::size_t columns = settings_.columns;
  require(batch.targets.size() == count &&
              (batch.weights.empty() || (batch.weights.size() == count && !keeps_history())),
          "X, y and the weights differ in length.");
  require(
      std::ranges::all_of(
          batch.targets, [&](double target) { return is_target(settings_, target, width(batch)); }),
      "Input y contains NaN, infinity, or a value beyond 1e100.");
  require(std::ranges::all_of(batch.weights,
                              [](double weight) { return weight >= 0 && std::isfinite(weight); }),
          "Weights must be finite and not negative.");
  StreamSettings widest = settings_;
  std::size_t last_row = 0;
  for (const auto& [row, max_features] : batch.new_columns) {
    ++widest.columns;
    widest.max_features = max_features;
    require(!keeps_history() && std::exchange(last_row, row) <= row && row < count,
            "A column cannot be added there.");
    check_settings(widest);
  }
  require(!keeps_history() || history_.targets.size() + count <= TrainingSet::max_rows,
          "A Mondrian forest takes at most 1,000,000,000 rows.");

  std::optional<FirstRows> first_rows = first_rows_;
  const std::size_t rows_kept = first_rows ? first_rows->size() : 0;
  if (first_rows) first_rows->take(batch, settings_.columns);
  const bool end_early = first_rows && !first_rows->are_enough() && !batch.new_columns.empty();
  const bool turns_dense = first_rows && first_rows->are_dense(settings_.columns, end_early);

  const std::size_t statistics = std::max<std::size_t>(batch.places.size(), 3);
  const std::size_t leaf_bytes = has_sparse_leaves() && !turns_dense
                                     ? SparseLeaf::bytes_to_activate(widest, statistics)
                                     : Leaf::bytes_to_activate(widest, statistics);
  require(keeps_history() || 3.0 * static_cast<double>(leaf_bytes) <= settings_.max_bytes,
          "max_memory is too small for a few leaves of this many columns and classes. Raise it.");

  std::vector<WeightUnit::Counted> weights;
  if (!batch.weights.empty() || !weight_unit_.add_unweighted(count)) {
    weights.resize(count);
    for (std::size_t row = 0; row < count; ++row)
      weights[row] = weight_unit_.add(batch.weights.empty() ? 1 : batch.weights[row]);
  }

  is_broken_ = true;
  classes_ = static_cast<std::uint32_t>(batch.places.size());
  if (keeps_history()) {
    history_.targets.insert(history_.targets.end(), batch.targets.begin(), batch.targets.end());
    for (std::size_t first = 0, block = 1 + (max_block_cells / columns); first < count;
         first += block) {
      const std::size_t rows = std::min(block, count - first);
      const std::size_t before = history_.values.size();
      history_.values.resize(before + (rows * columns));
      read_rows(batch, first, rows, &history_.values[before]);
      job.checkpoint();
    }
  }
  std::size_t begin = 0;
  if (first_rows && turns_dense) {
    begin = first_rows->size() - rows_kept;
    if (out != nullptr) learn_rows(job, batch, weights, 0, begin, out);
    relearn_as_dense(job, first_rows->as_batch(batch, settings_.columns));
  }
  if (first_rows && (turns_dense || first_rows->are_enough() || end_early)) first_rows.reset();
  first_rows_ = std::move(first_rows);
  for (const auto& [row, max_features] : batch.new_columns) {
    learn_rows(job, batch, weights, std::exchange(begin, row), row, out);
    add_column(max_features);
  }
  learn_rows(job, batch, weights, begin, count, out);
  is_broken_ = false;
}

void StreamModel::relearn_as_dense(Job& job, const StreamBatch& rows) {
  plant(kind() == StreamKind::sparse_adaptive ? StreamKind::adaptive : StreamKind::hoeffding);
  WeightUnit unit;
  std::vector<WeightUnit::Counted> weights(rows.weights.size());
  for (std::size_t row = 0; row < weights.size(); ++row) weights[row] = unit.add(rows.weights[row]);
  learn_rows(job, rows, weights, 0, weights.size(), nullptr);
}

// `weights` is empty if all are 1.
void StreamModel::learn_rows(Job& job, const StreamBatch& batch,
                             std::span<const WeightUnit::Counted> weights, std::size_t begin,
                             std::size_t end, double* out) {
  std::visit(
      [&]<class Member>(std::vector<Member>& trees) {
        const auto learn_one = [&](const Context& context, std::size_t index,
                                   [[maybe_unused]] std::size_t row, const auto& values,
                                   double* vote) {
          Member& tree = trees[index];
          if constexpr (std::is_same_v<Member, MondrianTree>) {
            tree.learn(context, values, vote, out != nullptr);
          } else {
            const auto [weight, conversion] =
                weights.empty() ? WeightUnit::Counted{1, 1} : weights[row];
            const Target target{batch.targets[row], weight};
            if (weight > 0 && conversion == 1) [[likely]]
              return tree.learn(context, {target, values}, vote);
            tree.predict(context, values, vote);
            if (weight == 0) return;
            tree.scale_weights(settings_, conversion);
            std::vector<double> later_vote(context.width);
            tree.learn(context, {target, values}, later_vote.data());
          }
        };
        const auto learn_all = [&](double* votes) {
          by_blocks<Member>(job, batch, begin, end, votes, learn_one);
        };
        has_variance() ? calibration_.learn(batch, out, learn_all) : learn_all(out);
      },
      trees_);
}

void StreamModel::add_column(std::int32_t max_features) {
  ++settings_.columns;
  settings_.max_features = max_features;
  std::visit(
      [&]<class Member>(std::vector<Member>& trees) {
        if constexpr (!std::is_same_v<Member, MondrianTree>) {
          for (Member& tree : trees) tree.add_column(settings_);
        }
      },
      trees_);
}

std::vector<std::int64_t> StreamModel::leaves() const {
  std::vector<std::int64_t> counts;
  std::visit(
      [&](const auto& trees) {
        for (const auto& tree : trees) counts.push_back(static_cast<std::int64_t>(tree.leaves()));
      },
      trees_);
  return counts;
}

std::size_t StreamModel::bytes() const {
  std::size_t total = (history_.values.size() + history_.targets.size()) * sizeof(double);
  std::visit(
      [&](const auto& trees) {
        for (const auto& tree : trees) total += tree.bytes();
      },
      trees_);
  return total;
}

std::int64_t StreamModel::drifts() const {
  std::uint64_t total = 0;
  std::visit(
      [&]<class Member>(const std::vector<Member>& trees) {
        if constexpr (requires(const Member& tree) { tree.drifts(); }) {
          for (const Member& tree : trees) total += tree.drifts();
        }
      },
      trees_);
  return static_cast<std::int64_t>(total);
}

Tree StreamModel::to_batch_tree(const Task& task, std::span<const std::int32_t> places) const {
  hornbeam::check(task);
  require(is_hoeffding_tree() && task.columns == settings_.columns &&
              task.criterion == settings_.criterion && places.size() >= classes_ &&
              std::ranges::all_of(
                  places, [&](std::int32_t place) { return place >= 0 && place < task.classes; }),
          "The task does not match the tree.");
  if (const auto* trees = std::get_if<std::vector<HoeffdingTree>>(&trees_))
    return trees->front().to_batch_tree(task, places);
  return std::get<std::vector<SparseHoeffdingTree>>(trees_).front().to_batch_tree(task, places);
}

}  // namespace hornbeam
