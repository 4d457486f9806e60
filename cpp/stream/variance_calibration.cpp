#include "stream/variance_calibration.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/random.hpp"
#include "stream/archive.hpp"

namespace hornbeam {
namespace {

// About this many rows are sampled while the stream grows by a factor of e, and as many are
// remembered, so the ratios follow the forest as it improves.
constexpr double sampled_rows = 256;
// A level's ratio starts from that of all levels, worth this many rows. That starts from 1.
constexpr double prior_rows = 3;
constexpr double min_ratio = 1e-3;
constexpr double max_ratio = 25;  // of one row, so that an outlier does not widen all intervals

}  // namespace

bool VarianceCalibration::is_sampled(std::size_t row) {
  return Random(row).unit() * (static_cast<double>(row) + sampled_rows) < sampled_rows;
}

// Far from the data a forest gives the variance of all targets, which no row can test. It is kept.
VarianceCalibration::Place VarianceCalibration::place_of(double variance) const {
  const double all = targets_.squares > 0 ? targets_.squares / targets_.weight : 0;
  const double fraction = variance < all ? std::max(variance / all, 1e-30) : 1;
  int exponent = 0;
  const double mantissa = std::frexp(fraction, &exponent);
  // Linear between powers of two, which unlike a logarithm has the same bits everywhere.
  const double depth = std::min(2 - exponent - (2 * mantissa), levels - 1.0);
  const std::size_t level = std::min(static_cast<std::size_t>(depth), levels - 2);
  return {level, depth - static_cast<double>(level), fraction * fraction};
}

void VarianceCalibration::learn_row(double target, double mean, double variance) {
  if (is_sampled(static_cast<std::size_t>(targets_.weight)) && variance > 0) {
    for (double& sum : ratios_) sum *= 1 - (1 / sampled_rows);
    for (double& weight : weights_) weight *= 1 - (1 / sampled_rows);
    const Place place = place_of(variance);
    const double ratio = std::fmin((target - mean) * (target - mean) / variance, max_ratio);
    for (std::size_t side = 0; side < 2 && place.kept < 1; ++side) {
      const double weight = side == 0 ? 1 - place.toward_next : place.toward_next;
      ratios_[place.level + side] += weight * (ratio - place.kept);
      weights_[place.level + side] += weight * (1 - place.kept);
    }
  }
  targets_.add(target, 1);
}

double VarianceCalibration::calibrated(double variance) const {
  const double pooled = std::accumulate(ratios_, ratios_ + levels, 1.0) /
                        std::accumulate(weights_, weights_ + levels, 1.0);
  const auto ratio_at = [&](std::size_t level) {
    return std::max((ratios_[level] + (prior_rows * pooled)) / (weights_[level] + prior_rows),
                    min_ratio);
  };
  const Place place = place_of(variance);
  const double ratio =
      std::lerp(ratio_at(place.level), ratio_at(place.level + 1), place.toward_next);
  return variance * std::lerp(ratio, 1.0, place.kept);
}

void VarianceCalibration::calibrate(const StreamBatch& batch, double* votes) const {
  for (std::int64_t row = 0; row < batch.table.rows; ++row, votes += batch.outputs)
    votes[1] = calibrated(votes[1]);
}

void VarianceCalibration::check(std::span<const double> targets) {
  for (std::size_t level = 0; level < levels; ++level)
    require_intact(std::isfinite(ratios_[level] + weights_[level]) && weights_[level] >= 0);
  for (const double target : targets) targets_.add(target, 1);
}

}  // namespace hornbeam
