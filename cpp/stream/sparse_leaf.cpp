#include "stream/sparse_leaf.hpp"

#include <algorithm>

#include "stream/archive.hpp"

namespace hornbeam {
namespace {

// A leaf takes no more columns once it fills this much of the tree's memory. It would otherwise
// have to rest, and forget them all.
constexpr double max_memory_fraction = 0.25;

// Of a column's entry in the hash table and in the leaf's lists, which double as they grow.
constexpr std::size_t slot_bytes = 72;

// A child starts with its parent's naive Bayes, in which its inherited rows count this much. With
// none, errors jump at a split, and a forest takes that for a drift. With all, it adapts slowly.
constexpr double inherited_fraction = 0.1;

// Between tries to split, a leaf with naive Bayes waits for this fraction of its weight. It often
// stays a leaf for long, and a try visits every column's histogram.
constexpr double min_wait_fraction = 1.0 / 16;

// By class, the weight of the rows in a leaf's naive Bayes. It lasts until this thread's next call.
std::span<const double> bayes_weights(std::span<const double> totals,
                                      std::span<const double> sums) {
  thread_local std::vector<double> room;
  std::vector<double>& weights = room;
  weights.resize(totals.size());
  for (std::size_t k = 0; k < totals.size(); ++k)
    weights[k] = sums[k] + (inherited_fraction * (totals[k] - sums[k]));
  return weights;
}

}  // namespace

void SparseLeaf::activate(const StreamSettings& settings, Random& /*random*/) {
  is_active_ = true;
  widen(settings, settings.classifies() ? totals_.size() : std::size_t{target_statistics});
  if (columns_.empty()) linear_.start(centre_);
}

void SparseLeaf::widen(const StreamSettings& settings, std::size_t statistics) {
  totals_.resize(statistics);
  if (!is_active_ || statistics <= sums_.size()) return;
  const std::size_t room = room_for(statistics);
  for (ColumnHistogram& histogram : histograms_) {
    if (histogram.has_started()) histogram.widen(sums_.size(), room);
  }
  sums_.resize(room);
  if (settings.classifies() && settings.leaf_rule != LeafRule::constant) bayes_.widen(room);
  count_histogram_bytes();
}

void SparseLeaf::count_histogram_bytes() {
  histogram_bytes_ = 0;
  for (const ColumnHistogram& histogram : histograms_) histogram_bytes_ += histogram.grown_bytes();
}

void SparseLeaf::scale_weights(const StreamSettings& settings, double factor) {
  factor = scale_sums(settings, factor);
  for (double& weight : nonzero_weights_) weight *= factor;
  bayes_.scale_weights(factor);
  linear_.scale_weights(factor);
}

const SparseLeaf::Watched& SparseLeaf::watched(const Context& context, const Row& row) const {
  thread_local Watched room;
  Watched& values = room;
  values.numbers.clear();
  values.categories.clear();
  values.is_whole_row = true;
  for (std::size_t i = 0; i < row.columns.size(); ++i) {
    const bool is_category = context.is_categorical[row.columns[i]] != 0;
    if (row.values[i] == 0 && !is_category) continue;
    if (const std::int32_t slot = slots_.find(row.columns[i]); slot >= 0) {
      (is_category ? values.categories : values.numbers)
          .push_back({static_cast<std::size_t>(slot), row.values[i]});
    } else {
      values.is_whole_row = false;
    }
  }
  return values;
}

bool SparseLeaf::watch(const StreamSettings& settings, std::int32_t column) {
  if (static_cast<double>(bytes()) > max_memory_fraction * settings.max_bytes) return false;
  slots_.add(column);
  columns_.push_back(column);
  nonzero_weights_.push_back(0);
  histogram_bytes_ += histograms_.emplace_back().grown_bytes();
  if (settings.leaf_rule != LeafRule::constant)
    settings.classifies() ? bayes_.add_column() : linear_.add_column();
  return true;
}

void SparseLeaf::watch_new_columns(const Context& context, const Row& row) {
  for (std::size_t i = 0; i < row.columns.size(); ++i) {
    const std::int32_t column = row.columns[i];
    if ((row.values[i] == 0 && context.is_categorical[column] == 0) || slots_.find(column) >= 0)
      continue;
    if (!watch(context.settings, column)) return;
  }
}

void SparseLeaf::add_column(const StreamSettings& settings, Random& /*random*/) {
  if (!watch(settings, settings.columns - 1)) return;
  histogram_bytes_ -= histograms_.back().grown_bytes();
  histograms_.back().start_with_missing(sums_);
  histogram_bytes_ += histograms_.back().grown_bytes();
  nonzero_weights_.back() = weight_of(settings, sums_);
}

void SparseLeaf::predict_by_model(const Context& context, const Watched& values,
                                  double* out) const {
  if (!context.settings.classifies()) {
    out[0] = linear_.predict(values.numbers);
    return;
  }
  bayes_.predict(values.numbers, bayes_weights(totals_, sums_), out);
  for (const auto [slot, category] : values.categories) weigh_category(slot, category, out);
  exponentiate(out, totals_.size());
}

void SparseLeaf::predict(const Context& context, const Row& row, double* out) const {
  std::fill_n(out, context.width, 0);
  if (!prefers_model(context.settings)) return predict_constant(context, out);
  predict_by_model(context, watched(context, row), out);
}

std::size_t SparseLeaf::learn(const Context& context, const ExampleOf<Row>& example, double* out) {
  const StreamSettings& settings = context.settings;
  const std::size_t bytes_before = bytes();
  std::fill_n(out, context.width, 0);
  const Watched* values = &watched(context, example.values);
  if (has_model(settings)) predict_by_model(context, *values, out);
  judge_model(context, example, out);

  if (const std::size_t needed = statistics_for(settings, example); needed > totals_.size())
    widen(settings, needed);
  if (!settings.classifies() && totals_[target_weight] == 0)
    linear_.start(centre_ = example.target);
  add_target(settings, example, totals_.data());
  if (!is_active_) return bytes() - bytes_before;

  count_row(settings, example);
  if (!values->is_whole_row) {
    watch_new_columns(context, example.values);
    values = &watched(context, example.values);
  }
  if (settings.leaf_rule != LeafRule::constant) {
    settings.classifies() ? bayes_.learn(values->numbers, example)
                          : linear_.learn(values->numbers, example);
  }
  add_to_histograms(settings, example, values->numbers, false);
  add_to_histograms(settings, example, values->categories, true);
  return bytes() - bytes_before;
}

void SparseLeaf::add_to_histograms(const StreamSettings& settings, const Target& target,
                                   std::span<const SlotValue> values, bool are_categories) {
  for (const auto [slot, value] : values) {
    ColumnHistogram& histogram = histograms_[slot];
    histogram_bytes_ -= histogram.grown_bytes();
    if (!histogram.has_started()) histogram.start(sums_.size());
    add_target(settings, target, histogram.sums_for(settings, value, are_categories, sums_.size()));
    histogram_bytes_ += histogram.grown_bytes();
    nonzero_weights_[slot] += target.weight;
  }
}

StreamSplit SparseLeaf::propose(const Context& context) {
  const bool has_bayes =
      context.settings.classifies() && context.settings.leaf_rule != LeafRule::constant;
  const double weight = weight_of(context.settings, sums_);
  if (has_bayes && waited_ < min_wait_fraction * weight) return {};
  std::vector<std::size_t> slots;
  const double least = std::max(min_branch_fraction * weight, 0.0);
  for (std::size_t slot = 0; slot < columns_.size(); ++slot) {
    if (nonzero_weights_[slot] > least) slots.push_back(slot);  // a rarer column has no split
  }
  // The histograms may gain a bin for their zeros.
  for (const std::size_t slot : slots) histogram_bytes_ -= histograms_[slot].grown_bytes();
  // Children keep little of naive Bayes, and with rare columns it takes many rows to recover.
  StreamSplit split = best_split(context, slots, has_bayes);
  for (const std::size_t slot : slots) histogram_bytes_ += histograms_[slot].grown_bytes();
  return split;
}

SparseLeaf SparseLeaf::child(const StreamSettings& settings, const StreamSplit& split,
                             bool is_left) const {
  SparseLeaf leaf(side_of(settings, split, is_left));
  if (settings.leaf_rule == LeafRule::constant) return leaf;
  if (settings.classifies()) {
    std::vector<double> inherited = leaf.totals_;
    for (double& weight : inherited) weight *= inherited_fraction;
    for (const std::size_t slot :
         leaf.bayes_.inherit(bayes_, bayes_weights(totals_, sums_), inherited)) {
      leaf.columns_.push_back(columns_[slot]);
      leaf.slots_.add(columns_[slot]);
    }
  } else {
    leaf.linear_ = linear_;
    leaf.columns_ = columns_;
    leaf.slots_ = slots_;
  }
  leaf.nonzero_weights_.resize(leaf.columns_.size());
  leaf.histograms_.resize(leaf.columns_.size());
  return leaf;
}

std::size_t SparseLeaf::bytes() const {
  const std::size_t total = resting_bytes(totals_.size());
  if (!is_active_) return total;
  return total + overhead_bytes + (columns_.size() * slot_bytes) + histogram_bytes_ +
         bayes_.bytes() + linear_.bytes();
}

// Enough for some columns, without which it could learn nothing.
std::size_t SparseLeaf::bytes_to_activate(const StreamSettings& /*settings*/,
                                          std::size_t statistics) {
  return overhead_bytes + (16 * ColumnHistogram::bytes(0, statistics));
}

void SparseLeaf::check(const StreamSettings& settings, std::size_t classes) {
  check_sums(settings, classes, is_active_);
  const bool has_models = settings.leaf_rule != LeafRule::constant;
  const bool has_bayes = has_models && settings.classifies();
  require_intact(nonzero_weights_.size() == columns_.size() && (is_active_ || columns_.empty()));
  require_intact(bayes_.has_shape(has_bayes ? columns_.size() : 0, has_bayes ? sums_.size() : 0));
  require_intact(linear_.has_shape(has_models && !has_bayes ? columns_.size() : 0));
  for (std::size_t slot = 0; slot < columns_.size(); ++slot) {
    require_intact(slots_.find(columns_[slot]) < 0);
    slots_.add(columns_[slot]);
    const ColumnHistogram& histogram = histograms_[slot];
    require_intact(histogram.has_started() || nonzero_weights_[slot] == 0);
    histogram.check(histogram.has_started() ? sums_.size() : 0);
    require_intact(histogram.has_started() || histogram.bins() == 0);
  }
  count_histogram_bytes();
}

}  // namespace hornbeam
