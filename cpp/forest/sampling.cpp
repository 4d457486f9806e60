#include "forest/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/require.hpp"

namespace hornbeam {

Sampler::Sampler(std::int32_t rows, std::span<const double> weights, std::int32_t draws)
    : rows_(rows), draws_(draws) {
  require(rows > 0 && draws >= 0, "The sample needs at least one row.");
  if (weights.empty()) return;
  require(std::ssize(weights) == rows, "X and sample_weight differ in length.");
  double total = 0;
  bool whole = true;
  bool equal = true;
  for (const double weight : weights) {
    require(weight >= 0, "Sample and class weights must not be negative or NaN.");
    total += weight;
    whole = whole && weight == std::floor(weight);
    equal = equal && weight == weights[0];
  }
  require(total > 0, "Sample weights, times class weights, must not all be zero.");
  require(total <= 1e300, "Sample weights must add up to at most 1e300.");

  if (draws > 0) {
    if (!equal) build_odds(weights, total);
    return;
  }
  whole = whole && total <= std::numeric_limits<std::int32_t>::max();
  if (!whole) real_weights_.assign(weights.begin(), weights.end());
  fixed_counts_.reserve(rows);
  for (const double weight : weights) {
    fixed_counts_.push_back(static_cast<std::int32_t>(whole || weight == 0 ? weight : 1));
  }
}

void Sampler::build_odds(std::span<const double> weights, double total) {
  // Rounding may leave a row unpaired. This alias ensures that a weight of 0 is still never drawn.
  const auto heaviest =
      static_cast<std::int32_t>(std::max_element(weights.begin(), weights.end()) - weights.begin());
  std::vector<std::int32_t> light;
  std::vector<std::int32_t> heavy;
  odds_.reserve(rows_);
  for (std::int32_t row = 0; row < rows_; ++row) {
    odds_.push_back({weights[row] / total * rows_, heaviest});
    (odds_.back().keep < 1 ? light : heavy).push_back(row);
  }
  while (!light.empty() && !heavy.empty()) {
    Odds& taker = odds_[light.back()];
    light.pop_back();
    taker.alias = heavy.back();
    odds_[taker.alias].keep -= 1 - taker.keep;
    if (odds_[taker.alias].keep < 1) {
      light.push_back(taker.alias);
      heavy.pop_back();
    }
  }
}

void Sampler::count(Job& job, std::uint32_t seed, std::int32_t* counts) const {
  if (!fixed_counts_.empty()) {
    std::copy(fixed_counts_.begin(), fixed_counts_.end(), counts);
    return;
  }
  std::fill_n(counts, rows_, draws_ > 0 ? 0 : 1);
  Random random = row_stream(seed);
  const std::int32_t rows = rows_;
  for (std::int32_t left = draws_; left > 0;) {
    const std::int32_t batch = std::min(left, 1 << 20);
    for (std::int32_t i = 0; i < batch; ++i) {
      auto row = static_cast<std::int32_t>(random.below(rows));
      if (!odds_.empty() && random.unit() >= odds_[row].keep) row = odds_[row].alias;
      ++counts[row];
    }
    left -= batch;
    job.checkpoint();
  }
}

}  // namespace hornbeam
