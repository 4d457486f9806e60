#include "forest/sampling.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "core/require.hpp"
#include "kernels/logarithm.hpp"

namespace hornbeam {
namespace {

// Whether a draw finds a new row at least half the time, whichever rows have been taken.
bool repeats_are_rare(std::span<const double> weights, double total, std::int32_t draws) {
  const double light = total / 4 / draws;
  double heavy_total = 0;
  for (const double weight : weights) heavy_total += weight > light ? weight : 0;
  return heavy_total <= total / 4;
}

}  // namespace

Sampler::Sampler(std::int32_t rows, std::span<const double> weights, std::int32_t draws,
                 bool replace)
    : rows_(rows), draws_(draws), replace_(replace), weights_(weights) {
  require(rows > 0 && draws >= 0, "The sample needs at least one row.");
  require(weights.empty() || std::ssize(weights) == rows, "X and sample_weight differ in length.");
  std::int32_t drawable = rows;
  if (!weights.empty()) {
    std::array<double, 4> totals{};  // several, as each addition waits for the last
    bool valid = true;
    for (std::size_t row = 0; row < weights.size(); ++row) {
      totals[row % totals.size()] += weights[row];
      valid &= weights[row] >= 0;
      drawable -= weights[row] == 0 ? 1 : 0;
    }
    const double total = (totals[0] + totals[1]) + (totals[2] + totals[3]);
    require(valid, "Sample and class weights must not be negative or NaN.");
    require(total > 0, "Sample weights, times class weights, must not all be zero.");
    require(total <= 1e300, "Sample weights must add up to at most 1e300.");
    if (draws == 0) {
      whole_ =
          total <= std::numeric_limits<std::int32_t>::max() &&
          std::ranges::all_of(weights, [](double x) { return x == static_cast<std::int32_t>(x); });
    } else if (std::ranges::all_of(weights, [&](double x) { return x == weights[0]; })) {
      weights_ = {};
    } else if (replace || repeats_are_rare(weights, total, draws)) {
      build_odds(total);
    }
  }
  require(replace || draws <= drawable,
          "max_samples is more than the rows with a weight, so it cannot be drawn without "
          "replacement.");
}

void Sampler::build_odds(double total) {
  // Rounding may leave a row unpaired. This alias ensures that a weight of 0 is still never drawn.
  const auto heaviest =
      static_cast<std::int32_t>(std::ranges::max_element(weights_) - weights_.begin());
  // Light rows are stacked from the front and heavy ones from the back, without a branch.
  std::vector<std::int32_t> stacks(rows_ + 1);
  std::int32_t light = 0;
  std::int32_t heavy = rows_;
  odds_.resize(rows_);
  for (std::int32_t row = 0; row < rows_; ++row) {
    odds_[row] = {weights_[row] / total * rows_, heaviest};
    const std::int32_t is_light = odds_[row].keep < 1 ? 1 : 0;
    stacks[light] = stacks[heavy - 1] = row;
    light += is_light;
    heavy -= 1 - is_light;
  }
  while (light > 0 && heavy < rows_) {
    Odds& taker = odds_[stacks[--light]];
    taker.alias = stacks[heavy];
    odds_[taker.alias].keep -= 1 - taker.keep;
    if (odds_[taker.alias].keep < 1) stacks[light++] = stacks[heavy++];
  }
}

inline std::int32_t Sampler::draw_one(Random& random, std::int32_t rows) const {
  const auto row = static_cast<std::int32_t>(random.below(rows));
  if (odds_.empty()) return row;
  const Odds odds = odds_[row];
  return row + ((odds.alias - row) * (random.unit() >= odds.keep ? 1 : 0));
}

template <class Take>
void Sampler::draw_distinct(Random random, const Take& take) const {
  if (weights_.empty()) {  // Floyd's method
    std::vector<bool> taken(rows_);
    for (std::int32_t last = rows_ - draws_; last < rows_; ++last) {
      const auto pick = static_cast<std::int32_t>(random.below(last + 1));
      const std::int32_t row = taken[pick] ? last : pick;
      taken[row] = true;
      take(row);
    }
    return;
  }
  if (!odds_.empty()) {
    std::vector<bool> taken(rows_);
    for (std::int32_t left = draws_; left > 0;) {
      const std::int32_t row = draw_one(random, rows_);
      if (taken[row]) continue;
      taken[row] = true;
      take(row);
      --left;
    }
    return;
  }
  // Each row arrives after an exponential time whose rate is its weight.
  std::vector<std::pair<double, std::int32_t>> arrivals;
  for (std::int32_t row = 0; row < rows_; ++row) {
    if (weights_[row] == 0) continue;
    arrivals.emplace_back(-natural_logarithm(1 - random.unit()) / weights_[row], row);
  }
  auto sorted = arrivals;
  std::nth_element(sorted.begin(), sorted.begin() + draws_ - 1, sorted.end());
  for (const auto& arrival : arrivals) {
    if (arrival <= sorted[draws_ - 1]) take(arrival.second);
  }
}

template <class Take>
void Sampler::for_each_draw(Job& job, Random random, const Take& take) const {
  if (!replace_ && draws_ > 0) return draw_distinct(random, take);
  const std::int32_t rows = rows_;
  for (std::int32_t left = draws_; left > 0;) {
    const std::int32_t batch = std::min(left, 1 << 20);
    for (std::int32_t i = 0; i < batch; ++i) take(draw_one(random, rows));
    left -= batch;
    job.checkpoint();
  }
}

void Sampler::count(Job& job, std::uint32_t seed, std::int32_t* counts) const {
  if (draws_ == 0 && !weights_.empty()) {
    std::ranges::transform(weights_, counts, [whole = whole_](double weight) {
      return whole ? static_cast<std::int32_t>(weight) : weight > 0 ? 1 : 0;
    });
    return;
  }
  std::fill_n(counts, rows_, draws_ > 0 ? 0 : 1);
  for_each_draw(job, row_stream(seed), [counts](std::int32_t row) { ++counts[row]; });
}

void Sampler::draw(Job& job, std::uint32_t seed, std::int32_t* drawn) const {
  for_each_draw(job, row_stream(seed), [&](std::int32_t row) { *drawn++ = row; });
}

}  // namespace hornbeam
