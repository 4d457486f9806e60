#include "stream/leaf.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/logarithm.hpp"
#include "stream/archive.hpp"

namespace hornbeam {
namespace {

constexpr double linear_rate = 0.05;
constexpr double max_standard_score = 5;
constexpr double error_memory = 0.98;  // of the lead, in regression

// A class's squares in a column start at this share of the squared range, so none is 0.
constexpr double prior_squares = 1e-3;

double square(double value) { return value * value; }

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
  const double gap = example.target - centre;
  sums[target_weight] += example.weight;
  sums[target_sum] += example.weight * gap;
  sums[target_squares] += example.weight * gap * gap;
}

}  // namespace

double LinearModel::standardised(const Context& context, const double* values,
                                 std::size_t j) const {
  const Moments& own = columns[j];
  if (context.is_nominal[j] != 0 || std::isnan(values[j]) || !(own.squares > 0)) return 0;
  const double score = (values[j] - own.mean) / std::sqrt(own.squares / own.weight);
  return std::clamp(score, -max_standard_score, max_standard_score);
}

double LinearModel::predict(const Context& context, const double* values) const {
  double total = 0;
  for (std::size_t j = 0; j < columns.size(); ++j)
    total += coefficients[j] * standardised(context, values, j);
  return intercept + total;
}

void LinearModel::learn(const Context& context, const Example& example, double error,
                        double usual_weight) {
  // The step is scaled by the usual squared length of a row, or by this one's if that is more.
  double squares = 0;
  for (std::size_t j = 0; j < columns.size(); ++j) {
    const double score = standardised(context, example.values, j);
    squares += score * score;
  }
  const double length = 1 + std::max(squares, static_cast<double>(columns.size()));
  const double step = std::min(1.0, linear_rate * example.weight / usual_weight) * error / length;
  intercept += step;
  for (std::size_t j = 0; j < columns.size(); ++j) {
    coefficients[j] += step * standardised(context, example.values, j);
    if (!std::isnan(example.values[j])) columns[j].add(example.values[j], example.weight);
  }
}

void Leaf::activate(const StreamSettings& settings, Random& random) {
  std::vector<std::int32_t> all(settings.columns);
  std::iota(all.begin(), all.end(), 0);
  if (settings.max_features < settings.columns) shuffle(all, Random(random.next()));
  columns_.assign(all.begin(), all.begin() + settings.max_features);
  tallies_.resize(columns_.size());
  widen(settings, settings.classifies() ? totals_.size() : std::size_t{target_channels});
  if (settings.classifies() || settings.leaf_rule == LeafRule::constant) return;
  if (linear_.columns.empty()) linear_.intercept = centre_;
  linear_.columns.resize(settings.columns);
  linear_.coefficients.resize(settings.columns);
}

void Leaf::rest() {
  Leaf resting;
  resting.depth_ = depth_;
  resting.centre_ = centre_;
  resting.totals_ = std::move(totals_);
  *this = std::move(resting);
}

void Leaf::widen(const StreamSettings& settings, std::size_t channels) {
  totals_.resize(channels);
  if (!is_active()) return;
  for (Tally& tally : tallies_) tally.widen(sums_.size(), channels);
  sums_.resize(channels);
  if (!settings.classifies() || settings.leaf_rule == LeafRule::constant) return;
  moments_.reserve(channels * columns_.size());
  moments_.resize(channels * columns_.size());
}

void Leaf::predict_constant(const Context& context, double* out) const {
  if (context.settings.classifies()) {
    for (std::size_t k = 0; k < totals_.size(); ++k) out[k] = totals_[k];
    return normalise(out, totals_.size());
  }
  const bool has_rows = !totals_.empty() && totals_[target_weight] > 0;
  out[0] = centre_ + (has_rows ? totals_[target_sum] / totals_[target_weight] : 0);
}

void Leaf::predict_by_model(const Context& context, const double* values, double* out) const {
  if (context.settings.classifies()) return predict_by_bayes(context, values, out);
  out[0] = linear_.predict(context, values);
}

// A likelihood is kept as sqrt(factor) exp(-distance / 2), which saves a logarithm in each column.
void Leaf::predict_by_bayes(const Context& context, const double* values, double* out) const {
  const std::size_t classes = sums_.size();
  const std::size_t watched = columns_.size();
  const double unit = 1 / weight_of(context.settings, sums_);
  const auto log_likelihoods = [&](const std::array<std::size_t, 2> pair) {
    std::array<double, 2> factors{};
    std::array<double, 2> distances{};
    for (std::size_t c = 0; c < 2; ++c)
      factors[c] = sums_[pair[c]] > 0 ? square(sums_[pair[c]] * unit) : 1;
    for (std::size_t i = 0; i < watched; ++i) {
      const Tally& tally = tallies_[i];
      const double value = values[columns_[i]];
      if (std::isnan(value) || tally.bins() < 2) continue;
      // Two values are no Gaussian.
      if (context.is_nominal[columns_[i]] != 0 || tally.bins() == 2) {
        const double* sums = tally.sums_of_level(value, classes);
        for (std::size_t c = 0; sums != nullptr && c < 2; ++c)
          factors[c] *=
              square((sums[pair[c]] + 1) / (sums_[pair[c]] + static_cast<double>(tally.bins())));
      } else {
        const double scale = std::max(square(tally.greatest() - tally.least()), 1e-280);
        for (std::size_t c = 0; c < 2; ++c) {
          const Moments& own = moments_[(pair[c] * watched) + i];
          const double precision = own.weight / (own.squares + (prior_squares * scale));
          distances[c] += square(value - own.mean) * precision;
          factors[c] *= own.weight > 0 ? precision * scale : 1;
        }
      }
      for (std::size_t c = 0; c < 2; ++c) {
        if (factors[c] < 1e-100 || factors[c] > 1e100) [[unlikely]]
          distances[c] -= std::log(std::exchange(factors[c], 1));
      }
    }
    for (std::size_t c = 0; c < 2; ++c) {
      out[pair[c]] = sums_[pair[c]] > 0
                         ? std::max((std::log(factors[c]) - distances[c]) / 2, -1e300)
                         : -std::numeric_limits<double>::infinity();
    }
  };
  // Two classes at a time share the work on each column.
  for (std::size_t k = 0; k < classes; k += 2) log_likelihoods({k, std::min(k + 1, classes - 1)});
  const double best = *std::max_element(out, out + classes);
  for (std::size_t k = 0; k < classes; ++k) out[k] = out[k] == best ? 1 : std::exp(out[k] - best);
  normalise(out, classes);
}

void Leaf::predict(const Context& context, const double* values, double* out) const {
  std::fill_n(out, context.width, 0);
  if (prefers_model(context.settings)) return predict_by_model(context, values, out);
  predict_constant(context, out);
}

std::size_t Leaf::learn(const Context& context, const Example& example, double* out) {
  const StreamSettings& settings = context.settings;
  std::fill_n(out, context.width, 0);
  const bool prefers = prefers_model(settings);
  if (has_model(settings)) {
    predict_by_model(context, example.values, out);
    if (settings.classifies()) {
      const auto is_right = [&](const double* own) {
        return highest(own, totals_.size()) == example.label() ? 1 : 0;
      };
      lead_ += example.weight * (is_right(out) - is_right(totals_.data()));
    } else {
      const double error = example.target - out[0];
      linear_.learn(context, example, error, sums_[target_weight] / static_cast<double>(rows_));
      const double mean_error =
          example.target - centre_ - (totals_[target_sum] / totals_[target_weight]);
      lead_ = (error_memory * lead_) + (mean_error * mean_error) - (error * error);
    }
  }
  if (!prefers) predict_constant(context, out);

  std::size_t added = 0;
  const std::size_t needed =
      settings.classifies() ? example.label() + 1 : std::size_t{target_channels};
  if (needed > totals_.size()) {
    const std::size_t before = bytes();
    widen(settings, needed);
    added += bytes() - before;
  }
  if (!settings.classifies() && totals_[target_weight] == 0)
    linear_.intercept = centre_ = example.target;
  add_target(settings, example, centre_, totals_.data());
  if (!is_active()) return added;

  add_target(settings, example, centre_, sums_.data());
  ++rows_;
  waited_ += example.weight;
  const std::size_t channels = sums_.size();
  Moments* moments = moments_.empty() ? nullptr : &moments_[example.label() * columns_.size()];
  // Copies, which the compiler need not read again after every store.
  const double* const values = example.values;
  const double weight = example.weight;
  const std::size_t label = settings.classifies() ? example.label() : 0;
  const std::span<const std::int32_t> columns = columns_;
  const std::uint8_t* const nominal = context.is_nominal;
  Tally* const tallies = tallies_.data();
  const auto tally_all = [&](auto add) {
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const double value = values[columns[i]];
      if (nominal[columns[i]] != 0) {
        const std::size_t before = Tally::bytes(tallies[i].bins(), channels);
        add(tallies[i].sums_for(settings, value, true, channels));
        added += Tally::bytes(tallies[i].bins(), channels) - before;
        continue;
      }
      add(tallies[i].sums_for(settings, value, false, channels));
      if (moments != nullptr && !std::isnan(value)) moments[i].add(value, weight);
    }
  };
  if (settings.classifies()) {
    tally_all([label, weight](double* sums) { sums[label] += weight; });
  } else {
    tally_all([&](double* sums) { add_target(settings, example, centre_, sums); });
  }
  return added;
}

Proposal Leaf::propose(const Context& context) {
  const StreamSettings& settings = context.settings;
  waited_ = 0;
  const double weight = weight_of(settings, sums_);
  const auto classes = std::ranges::count_if(sums_, [](double own) { return own > 0; });
  if (!is_active() || depth_ >= settings.max_depth || (settings.classifies() && classes < 2))
    return {};
  Proposal best;
  double runner_up = 0;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const double before = best.gain;
    const bool is_nominal = context.is_nominal[columns_[i]] != 0;
    const double own = tallies_[i].propose(settings, columns_[i], is_nominal, sums_, rows_, best);
    runner_up = std::max(runner_up, std::min(own, before));
  }
  // Regression compares the gains' ratio, whose range is 1 whatever the target's unit.
  const double range = settings.criterion == Criterion::entropy
                           ? natural_logarithm(static_cast<double>(classes)) / natural_logarithm(2)
                           : 1;
  const double bound = range * std::sqrt(-natural_logarithm(settings.delta) / (2 * weight));
  const double unit = settings.classifies() ? 1 : best.gain;
  const double rounding = 1e-10 * (settings.classifies() ? 1 : sums_[target_squares] / weight);
  const bool is_settled = best.gain - runner_up > bound * unit || bound < settings.tau;
  return best.gain > rounding && is_settled ? best : Proposal{};
}

std::pair<Leaf, Leaf> Leaf::children(const StreamSettings& settings, const Proposal& split) const {
  const auto child = [&](bool is_left) {
    Leaf own;
    own.depth_ = depth_ + 1;
    own.linear_ = linear_;
    std::vector<double>& sums = own.totals_ = split.left;
    for (std::size_t k = 0; !is_left && k < sums.size(); ++k) {
      sums[k] = sums_[k] - sums[k];
      if (settings.classifies()) sums[k] = std::max(sums[k], 0.0);
    }
    if (!settings.classifies()) {
      const double mean = sums[target_sum] / sums[target_weight];
      own.centre_ = centre_ + mean;
      sums[target_squares] = std::max(sums[target_squares] - (mean * sums[target_sum]), 0.0);
      sums[target_sum] = 0;
    }
    return own;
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
  for (const Tally& tally : tallies_) total += Tally::bytes(tally.bins(), sums_.size());
  return total + 128 + (moments_.size() * sizeof(Moments)) +
         (linear_.columns.size() * (sizeof(Moments) + sizeof(double)));
}

std::size_t Leaf::bytes_to_activate(const StreamSettings& settings, std::size_t channels) {
  return 128 + (settings.max_features * (Tally::bytes(0, channels) + (channels * sizeof(Moments))));
}

void Leaf::check(const StreamSettings& settings, std::size_t classes) const {
  const bool has_models = is_active() && settings.leaf_rule != LeafRule::constant;
  const bool classifies = settings.classifies();
  require_intact(depth_ >= 0 && depth_ <= settings.max_depth && (is_active() || rows_ == 0));
  require_intact(classifies ? totals_.size() <= classes : totals_.size() == target_channels);
  require_intact(sums_.size() == (is_active() ? totals_.size() : 0) &&
                 (rows_ == 0 || !sums_.empty()));
  require_intact(tallies_.size() == columns_.size());
  require_intact(moments_.size() ==
                 (has_models && classifies ? sums_.size() * columns_.size() : 0));
  require_intact(linear_.columns.size() ==
                     (has_models && !classifies ? std::size_t(settings.columns) : 0) &&
                 linear_.coefficients.size() == linear_.columns.size());
  for (const std::int32_t column : columns_)
    require_intact(column >= 0 && column < settings.columns);
  for (const Tally& tally : tallies_) tally.check(sums_.size());
}

}  // namespace hornbeam
