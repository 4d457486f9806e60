#include "stream/leaf.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/logarithm.hpp"
#include "stream/archive.hpp"
#include "stream/weight_unit.hpp"

namespace hornbeam {
namespace {

constexpr double error_memory = 0.98;        // of the lead, in regression
constexpr std::size_t overhead_bytes = 256;  // the allocator's, on an active leaf's vectors

std::size_t highest(const double* values, std::size_t size) {
  std::size_t best = 0;
  for (std::size_t k = 1; k < size; ++k) best = values[k] > values[best] ? k : best;
  return best;
}

void normalise(double* values, std::size_t size) {
  const double total = std::accumulate(values, values + size, 0.0);
  const double factor = total > 0 ? 1 / total : 0;
  for (std::size_t k = 0; k < size; ++k) values[k] *= factor;
}

void add_target(const StreamSettings& settings, const Example& example, double centre,
                double* sums) {
  if (settings.classifies()) {
    sums[example.label()] += example.weight;
    return;
  }
  const double deviation = example.target - centre;
  sums[target_weight] += example.weight;
  sums[target_sum] += example.weight * deviation;
  sums[target_squares] += example.weight * deviation * deviation;
}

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

void Leaf::rest() {
  Leaf resting;
  resting.depth_ = depth_;
  resting.centre_ = centre_;
  resting.totals_ = std::move(totals_);
  *this = std::move(resting);
}

void Leaf::add_column(const StreamSettings& settings, Random& random) {
  linear_.widen(settings.columns);
  if (std::ssize(columns_) >= settings.max_features &&
      random.unit() * settings.columns >= settings.max_features)
    return;
  columns_.push_back(settings.columns - 1);
  histograms_.emplace_back().start_with_missing(sums_);
  if (bayes_.is_used()) bayes_.widen(columns_.size(), sums_.size());
}

void Leaf::scale_weights(const StreamSettings& settings, double factor) {
  if (totals_.empty()) return;
  // A leaf that has had rows keeps some weight to divide by.
  factor = std::max(factor, std::min(WeightUnit::min_weight / weight_of(settings, totals_), 1.0));
  for (double& sum : totals_) sum *= factor;
  for (double& sum : sums_) sum *= factor;
  for (ColumnHistogram& histogram : histograms_) histogram.scale_weights(factor);
  bayes_.scale_weights(factor);
  linear_.scale_weights(factor);
  waited_ *= factor;
  if (settings.classifies()) lead_ *= factor;
}

void Leaf::widen(const StreamSettings& settings, std::size_t statistics) {
  totals_.resize(statistics);
  if (!is_active()) return;
  for (ColumnHistogram& histogram : histograms_) histogram.widen(sums_.size(), statistics);
  sums_.resize(statistics);
  if (!settings.classifies() || settings.leaf_rule == LeafRule::constant) return;
  bayes_.widen(columns_.size(), statistics);
}

void Leaf::predict_constant(const Context& context, double* out) const {
  if (context.settings.classifies()) {
    for (std::size_t k = 0; k < totals_.size(); ++k) out[k] = totals_[k];
    return normalise(out, totals_.size());
  }
  const bool has_rows = !totals_.empty() && totals_[target_weight] > 0;
  out[0] = centre_ + (has_rows ? totals_[target_sum] / totals_[target_weight] : 0);
}

void Leaf::weigh_categories(const Context& context, const double* values, double* out) const {
  const std::size_t classes = sums_.size();
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const ColumnHistogram& histogram = histograms_[i];
    if (context.is_categorical[columns_[i]] == 0 || histogram.bins() < 2) continue;
    const double* sums = histogram.sums_of_category(values[columns_[i]], classes);
    for (std::size_t k = 0; sums != nullptr && k < classes; ++k)
      out[k] += std::log((sums[k] + 1) / (sums_[k] + static_cast<double>(histogram.bins())));
  }
}

void Leaf::predict_by_bayes(const Context& context, const double* values, double* out) const {
  const std::size_t classes = sums_.size();
  bayes_.predict(context, watched(context, values), sums_, out);
  if (context.has_categories) weigh_categories(context, values, out);
  // With the best out of the way, which saves its exponential without a branch.
  const std::size_t place = highest(out, classes);
  const double best = std::exchange(out[place], out[0]);
  for (std::size_t k = 1; k < classes; ++k) out[k] = std::exp(out[k] - best);
  out[0] = out[place];
  out[place] = 1;
  normalise(out, classes);
}

void Leaf::predict(const Context& context, const double* values, double* out) const {
  std::fill_n(out, context.width, 0);
  if (!prefers_model(context.settings)) return predict_constant(context, out);
  if (context.settings.classifies()) return predict_by_bayes(context, values, out);
  out[0] = linear_.predict(context, values);
}

std::size_t Leaf::learn(const Context& context, const Example& example, double* out) {
  const StreamSettings& settings = context.settings;
  std::fill_n(out, context.width, 0);
  const bool prefers = prefers_model(settings);
  if (has_model(settings) && settings.classifies()) {
    predict_by_bayes(context, example.values, out);
    const auto is_right = [&](const double* scores) {
      return highest(scores, totals_.size()) == example.label() ? 1 : 0;
    };
    lead_ += example.weight * (is_right(out) - is_right(totals_.data()));
  } else if (has_model(settings)) {
    out[0] = linear_.learn(context, example, sums_[target_weight] / static_cast<double>(rows_));
    const double error = example.target - out[0];
    const double mean_error =
        example.target - centre_ - (totals_[target_sum] / totals_[target_weight]);
    lead_ = (error_memory * lead_) + (mean_error * mean_error) - (error * error);
  }
  if (!prefers) predict_constant(context, out);

  std::size_t added = 0;
  const std::size_t needed =
      settings.classifies() ? example.label() + 1 : std::size_t{target_statistics};
  if (needed > totals_.size()) {
    const std::size_t before = bytes();
    widen(settings, needed);
    added += bytes() - before;
  }
  if (!settings.classifies() && totals_[target_weight] == 0)
    linear_.set_intercept(centre_ = example.target);
  add_target(settings, example, centre_, totals_.data());
  if (!is_active()) return added;

  add_target(settings, example, centre_, sums_.data());
  ++rows_;
  waited_ += example.weight;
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
    add_all([&](double* sums) { add_target(settings, example, centre_, sums); });
  }
  return added;
}

CandidateSplit Leaf::propose(const Context& context) {
  const StreamSettings& settings = context.settings;
  waited_ = 0;
  const double weight = weight_of(settings, sums_);
  const auto classes = std::ranges::count_if(sums_, [](double sum) { return sum > 0; });
  if (!is_active() || depth_ >= settings.max_depth || (settings.classifies() && classes < 2))
    return {};
  CandidateSplit best;
  double runner_up = 0;
  std::vector<double> scratch(3 * sums_.size());
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const double before = best.gain;
    const bool is_categorical = context.is_categorical[columns_[i]] != 0;
    if (!is_categorical) histograms_[i].add_zeros(settings, sums_, scratch);
    const double gain =
        histograms_[i].propose(settings, columns_[i], is_categorical, sums_, rows_, scratch, best);
    runner_up = std::max(runner_up, std::min(gain, before));
  }
  // Regression compares the gains' ratio, whose range is 1 whatever the target's unit.
  const double range = settings.criterion == Criterion::entropy
                           ? natural_logarithm(static_cast<double>(classes)) / natural_logarithm(2)
                           : 1;
  const double bound = range * std::sqrt(-natural_logarithm(settings.delta) / (2 * weight));
  const double unit = settings.classifies() ? 1 : best.gain;
  const double rounding = 1e-10 * (settings.classifies() ? 1 : sums_[target_squares] / weight);
  const bool is_settled = best.gain - runner_up > bound * unit || bound < settings.tau;
  return best.gain > rounding && is_settled ? best : CandidateSplit{};
}

std::pair<Leaf, Leaf> Leaf::children(const StreamSettings& settings,
                                     const CandidateSplit& split) const {
  const auto child = [&](bool is_left) {
    Leaf leaf;
    leaf.depth_ = depth_ + 1;
    leaf.linear_ = linear_;
    std::vector<double>& sums = leaf.totals_ = split.left;
    for (std::size_t k = 0; !is_left && k < sums.size(); ++k) {
      sums[k] = sums_[k] - sums[k];
      if (settings.classifies()) sums[k] = std::max(sums[k], 0.0);
    }
    if (!settings.classifies()) {
      const double mean = sums[target_sum] / sums[target_weight];
      leaf.centre_ = centre_ + mean;
      sums[target_squares] = std::max(sums[target_squares] - (mean * sums[target_sum]), 0.0);
      sums[target_sum] = 0;
    }
    return leaf;
  };
  return {child(true), child(false)};
}

double Leaf::promise(const StreamSettings& settings) const {
  if (totals_.empty()) return 0;
  const double loss = settings.classifies()
                          ? weight_of(settings, totals_) - std::ranges::max(totals_)
                          : totals_[target_squares];
  return loss > 0 ? loss : 0;
}

std::size_t Leaf::bytes() const {
  std::size_t total = resting_bytes(totals_.size());
  if (!is_active()) return total;
  for (const ColumnHistogram& histogram : histograms_)
    total += ColumnHistogram::bytes(histogram.bins(), sums_.size());
  return total + overhead_bytes + bayes_.bytes() + linear_.bytes();
}

std::size_t Leaf::bytes_to_activate(const StreamSettings& settings, std::size_t statistics) {
  return overhead_bytes + (settings.max_features * ColumnHistogram::bytes(0, statistics)) +
         (groups_of(settings.max_features) * (statistics + 1) * sizeof(MomentGroup));
}

void Leaf::check(const StreamSettings& settings, std::size_t classes) const {
  const bool has_models = is_active() && settings.leaf_rule != LeafRule::constant;
  const bool classifies = settings.classifies();
  require_intact(depth_ >= 0 && depth_ <= settings.max_depth && (is_active() || rows_ == 0));
  require_intact(classifies ? totals_.size() <= classes : totals_.size() == target_statistics);
  require_intact(sums_.size() == (is_active() ? totals_.size() : 0) &&
                 (rows_ == 0 || !sums_.empty()));
  require_intact(histograms_.size() == columns_.size());
  require_intact(!is_active() || std::ssize(columns_) <= settings.columns);
  require_intact(bayes_.has_shape(has_models && classifies ? columns_.size() : 0, sums_.size()));
  require_intact(linear_.has_shape(has_models && !classifies ? settings.columns : 0));
  for (const std::int32_t column : columns_)
    require_intact(column >= 0 && column < settings.columns);
  for (const ColumnHistogram& histogram : histograms_) histogram.check(sums_.size());
}

}  // namespace hornbeam
