#include "stream/leaf.hpp"

#include <algorithm>
#include <numeric>

#include "stream/archive.hpp"

namespace hornbeam {
namespace {

constexpr double inherited_rows = 40;         // what the means of a parent's linear model are worth
constexpr double incomplete_fraction = 0.05;  // of a leaf's weight, with a column missing

}  // namespace

void Leaf::activate(const StreamSettings& settings, Random& random) {
  std::vector<std::int32_t> all(settings.columns);
  std::iota(all.begin(), all.end(), 0);
  if (settings.max_features < settings.columns) shuffle(all, Random(random.next()));
  columns_.assign(all.begin(), all.begin() + settings.max_features);
  histograms_.resize(columns_.size());
  widen(settings, settings.classifies() ? totals_.size() : std::size_t{target_statistics});
  if (settings.classifies() || settings.leaf_rule == LeafRule::constant) return;
  linear_.start(settings.columns, centre_);
}

void Leaf::add_column(const StreamSettings& settings, Random& random) {
  linear_.widen(settings.columns);
  if (std::ssize(columns_) >= settings.max_features &&
      random.unit() * settings.columns >= settings.max_features)
    return;
  columns_.push_back(settings.columns - 1);
  histograms_.emplace_back().start_with_missing(sums_);
  if (bayes_.is_used()) bayes_.widen(columns_.size(), totals_.size(), sums_.size());
}

void Leaf::scale_weights(const StreamSettings& settings, double factor) {
  factor = scale_sums(settings, factor);
  bayes_.scale_weights(factor);
  linear_.scale_weights(factor);
}

void Leaf::widen(const StreamSettings& settings, std::size_t statistics) {
  totals_.resize(statistics);
  if (!is_active()) return;
  if (statistics > sums_.size()) {
    const std::size_t room = room_for(statistics);
    for (ColumnHistogram& histogram : histograms_) {
      histogram.reserve(room);
      histogram.widen(sums_.size(), room);
    }
    sums_.resize(room);
  }
  if (!settings.classifies() || settings.leaf_rule == LeafRule::constant) return;
  bayes_.widen(columns_.size(), statistics, sums_.size());
}

void Leaf::weigh_categories(const Context& context, const double* values, double* out) const {
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    if (context.is_categorical[columns_[i]] != 0) weigh_category(i, values[columns_[i]], out);
  }
}

void Leaf::predict_by_bayes(const Context& context, const double* values, double* out) const {
  bayes_.predict(context, watched(context, values), {sums_.data(), totals_.size()}, out);
  if (context.has_categories) weigh_categories(context, values, out);
  exponentiate(out, totals_.size());
}

void Leaf::predict(const Context& context, const double* values, double* out) const {
  std::fill_n(out, context.width, 0);
  if (!prefers_model(context.settings)) return predict_constant(context, out);
  if (context.settings.classifies()) return predict_by_bayes(context, values, out);
  out[0] = linear_.predict(context, values);
}

double Leaf::learn_linear(const Context& context, const Example& example) {
  thread_local std::vector<std::int32_t> room;
  std::vector<std::int32_t>& incomplete = room;
  incomplete.clear();
  const double often = incomplete_fraction * sums_[target_weight];
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    if (histograms_[i].missing_weight() > often) incomplete.push_back(columns_[i]);
  }
  const auto rows = static_cast<double>(rows_);
  return linear_.learn(context, example,
                       {.usual_weight = sums_[target_weight] / rows,
                        .rows = rows + (depth_ > 0 ? inherited_rows : 0),
                        .mean_target = centre_ + (sums_[target_sum] / sums_[target_weight]),
                        .incomplete = incomplete});
}

std::size_t Leaf::learn(const Context& context, const Example& example, double* out) {
  const StreamSettings& settings = context.settings;
  std::fill_n(out, context.width, 0);
  if (has_model(settings) && settings.classifies()) {
    predict_by_bayes(context, example.values, out);
  } else if (has_model(settings)) {
    out[0] = learn_linear(context, example);
  }
  judge_model(context, example, out);

  std::size_t added = 0;
  if (const std::size_t needed = statistics_for(settings, example); needed > totals_.size()) {
    const std::size_t before = bytes();
    widen(settings, needed);
    added += bytes() - before;
  }
  if (!settings.classifies() && totals_[target_weight] == 0)
    linear_.set_intercept(centre_ = example.target);
  add_target(settings, example, totals_.data());
  if (!is_active()) return added;

  count_row(settings, example);
  if (bayes_.is_used()) bayes_.learn(context, watched(context, example.values), example);
  return added + add_to_histograms(context, example);
}

std::size_t Leaf::add_to_histograms(const Context& context, const Example& example) {
  const StreamSettings& settings = context.settings;
  std::size_t added = 0;
  // Copies, which the compiler need not read again after every store.
  const std::size_t statistics = sums_.size();
  const double* const values = example.values;
  const std::span<const std::int32_t> columns = columns_;
  const std::uint8_t* const categorical = context.is_categorical;
  ColumnHistogram* const histograms = histograms_.data();
  const auto add_all = [&](auto add) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const double value = values[columns[i]];
      if (categorical[columns[i]] != 0) [[unlikely]] {
        const std::size_t before = ColumnHistogram::bytes(histograms[i].bins(), statistics);
        add(histograms[i].sums_for(settings, value, true, statistics));
        added += ColumnHistogram::bytes(histograms[i].bins(), statistics) - before;
      } else if (value != 0) {
        add(histograms[i].sums_for(settings, value, false, statistics));
      }
    }
  };
  if (settings.classifies()) {
    add_all([label = example.label(), weight = example.weight](double* sums) {
      sums[label] += weight;
    });
  } else {
    add_all([&](double* sums) { add_target(settings, example, sums); });
  }
  return added;
}

StreamSplit Leaf::propose(const Context& context) {
  std::vector<std::size_t> slots(columns_.size());
  std::iota(slots.begin(), slots.end(), 0);
  return best_split(context, slots);
}

Leaf Leaf::child(const StreamSettings& settings, const StreamSplit& split, bool is_left) const {
  Leaf leaf(side_of(settings, split, is_left));
  leaf.linear_ = linear_;
  return leaf;
}

std::size_t Leaf::bytes() const {
  std::size_t total = resting_bytes(totals_.size());
  if (!is_active()) return total;
  for (const ColumnHistogram& histogram : histograms_)
    total += ColumnHistogram::bytes(histogram.bins(), sums_.size());
  return total + overhead_bytes + bayes_.bytes() + linear_.bytes();
}

std::size_t Leaf::bytes_to_activate(const StreamSettings& settings, std::size_t statistics) {
  return overhead_bytes +
         (settings.max_features * ColumnHistogram::bytes(0, room_for(statistics))) +
         (groups_of(settings.max_features) * (statistics + 1) * sizeof(MomentGroup));
}

void Leaf::check(const StreamSettings& settings, std::size_t classes) const {
  const bool has_models = is_active() && settings.leaf_rule != LeafRule::constant;
  const bool classifies = settings.classifies();
  check_sums(settings, classes, is_active());
  require_intact(bayes_.has_shape(has_models && classifies ? columns_.size() : 0, totals_.size()));
  require_intact(linear_.has_shape(has_models && !classifies ? settings.columns : 0));
  for (const ColumnHistogram& histogram : histograms_) histogram.check(sums_.size());
}

}  // namespace hornbeam
