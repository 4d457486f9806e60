#include "tree/split/node_sums.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <type_traits>

namespace hornbeam {
namespace {

// The step of a grid on which `total` is at most 2^51 steps. A power of two, so that whole numbers
// and halves stay exact.
double grid_step(double total) {
  return std::max(power_of_two_below(total) * 0x1p-50, std::numeric_limits<double>::denorm_min());
}

}  // namespace

template <class Sum>
NodeSums<Sum>::NodeSums(const BuildContext& context)
    : data_(context.data),
      settings_(context.settings),
      rows_are_sorted_(context.rows_are_sorted),
      statistics_(data_.classes + 4),
      totals_(statistics_.size()),
      whole_sums_(statistics_.size()),
      runs_(data_.classes + 1) {
  row_set_.statistics = statistics_.data();
  scoring_.criterion = settings_.criterion;
  scoring_.totals = totals_.data();
  scoring_.min_weight = 1;
  scoring_.min_rows = settings_.min_samples_leaf;
}

template <class Sum>
void NodeSums<Sum>::load(const Rows& rows, double tree_weight) {
  rows_ = rows;
  tree_weight_ = tree_weight;
  row_set_.size = rows.size;
  row_set_.statistic_count = 0;
  if (data_.classes > 0) {
    add_class_statistics(load_weights());
  } else {
    const TargetRange range = divide_at_centre();
    add_regression_statistics(load_weights(), range);
  }
  scoring_.target_statistics = row_set_.statistic_count;
  if (settings_.min_samples_leaf > 1) {
    const std::size_t padded = rows.size + max_lanes;
    if (ones_.size() < padded) ones_.assign(padded, 1);
    add_statistic(ones_.data(), 0, rows.size, rows.size);
  }
  if (settings_.min_weight_fraction_leaf > 0) {
    // A side that has exactly the least weight allowed must not lose by the grid's rounding.
    const double rounding = rows.weights != nullptr ? rows.size : 0;
    const double min_weight = settings_.min_weight_fraction_leaf * tree_weight / weight_unit_;
    scoring_.min_weight = std::max(1.0, min_weight - rounding);
  }
  if (!data_.table.is_sparse()) return;
  for (std::int32_t k = 0; k < row_set_.statistic_count; ++k) {
    const Statistic<Sum>& statistic = statistics_[k];
    whole_sums_[k] =
        std::reduce(statistic.amounts + statistic.begin, statistic.amounts + statistic.end);
  }
}

template <class Sum>
const Sum* NodeSums<Sum>::load_weights() {
  if constexpr (std::is_same_v<Sum, std::int32_t>) {
    return rows_.counts;  // their total comes with the classes'
  } else {
    const Rows rows = rows_;
    Sum* weights = weights_.reserve(rows.size);
    if (rows.weights == nullptr) {
      weight_unit_ = 1;
      std::copy_n(rows.counts, rows.size, weights);
    } else {
      const double unit = grid_step(rows.total_weight());
      weight_unit_ = unit;
      for (std::int32_t i = 0; i < rows.size; ++i) {
        weights[i] = std::max<Sum>(static_cast<Sum>(rows.weight(i) / unit), 1);
      }
    }
    scoring_.weight = static_cast<double>(std::reduce(weights, weights + rows.size));
    return weights;
  }
}

template <class Sum>
void NodeSums<Sum>::add_statistic(const Sum* amounts, std::int32_t begin, std::int32_t end,
                                  double total) {
  statistics_[row_set_.statistic_count] = {amounts, begin, end, 0};
  totals_[row_set_.statistic_count++] = total;
}

template <class Sum>
void NodeSums<Sum>::add_class_statistics(const Sum* weights) {
  const ClassRun* runs = runs_.data();
  const std::int32_t count =
      kernels_.find_classes(rows_.positions, rows_.counts, rows_.size, data_.labels.data(),
                            data_.class_ends.data(), runs_.data());
  for (std::int32_t k = 1; k <= count; ++k) {
    const std::int32_t begin = runs[k - 1].end;
    const std::int32_t end = runs[k].end;
    if constexpr (std::is_same_v<Sum, std::int32_t>) {
      add_statistic(weights, begin, end, runs[k].count - runs[k - 1].count);
    } else {
      add_statistic(weights, begin, end,
                    static_cast<double>(std::reduce(weights + begin, weights + end)));
    }
  }
  if constexpr (std::is_same_v<Sum, std::int32_t>) scoring_.weight = runs[count].count;
  if (settings_.criterion == Criterion::misclassification) {
    const double* totals = totals_.data();
    scoring_.majority = static_cast<std::int32_t>(
        std::max_element(totals, totals + row_set_.statistic_count) - totals);
  }
}

// A partition is much quicker than a sort, and leaves long runs of rising positions.
template <class Sum>
typename NodeSums<Sum>::TargetRange NodeSums<Sum>::divide_at_centre() {
  const Rows rows = rows_;
  const auto target = [&, targets = data_.targets.data()](std::int64_t i) {
    return targets[rows.positions[i]];
  };
  if (rows_are_sorted_)
    return {target(0), target(rows.size / 2), target(rows.size - 1), rows.size / 2};
  constexpr std::int64_t samples = 15;
  std::array<double, samples> sample;
  for (std::int64_t i = 0; i < samples; ++i) sample[i] = target(i * rows.size / samples);
  std::ranges::nth_element(sample, sample.begin() + (samples / 2));
  const double centre = sample[samples / 2];
  double low = centre;
  double high = centre;
  const std::size_t stride = rows.size + max_lanes;
  Key* sides = sides_.reserve(3 * stride);  // and the partition's scratch
  for (std::int32_t i = 0; i < rows.size; ++i) {
    const double value = target(i);
    low = std::min(low, value);
    high = std::max(high, value);
    sides[i] = value < centre ? 0 : 1;
  }
  const Partition parts = kernels_.partition(sides, rows.size, 0, std::numeric_limits<Key>::max(),
                                             rows.positions, rows.counts, sides + stride);
  return {low, centre, high, parts.left_rows};
}

template <class Sum>
void NodeSums<Sum>::add_regression_statistics(const Sum* weights, TargetRange range) {
  const Rows rows = rows_;
  const double* targets = data_.targets.data();
  const TargetGrid grid(range.low, range.centre, range.high, scoring_.weight);
  grid_ = grid;
  scoring_.max_deficit = (range.centre - range.low) * grid.per_distance * grid.steps;
  scoring_.max_excess = (range.high - range.centre) * grid.per_distance * grid.steps;

  const bool folded = scoring_.weight < (1 << folded_bits);
  Sum* amounts = distances_.reserve(rows.size);
  const auto add_side = [&](std::int32_t begin, std::int32_t end, double sign) {
    Sum total = 0;
    for (std::int32_t i = begin; i < end; ++i) {
      const auto amount = static_cast<Sum>(
          grid.amount(targets[rows.positions[i]], sign * static_cast<double>(weights[i])));
      amounts[i] = folded ? (amount << folded_bits) + weights[i] : amount;
      total += amount;
    }
    add_statistic(amounts, begin, end, static_cast<double>(total));
  };
  add_side(0, range.middle, -1);
  add_side(range.middle, rows.size, 1);
  if (!folded) add_statistic(weights, 0, rows.size, scoring_.weight);
}

template <class Sum>
void NodeSums<Sum>::weigh(const Sum* sums, std::ptrdiff_t stride, std::span<double> weights) const {
  const auto add = [&](std::int32_t statistic, Sum mask) {
    const Sum* line = sums + (statistic * stride);
    for (double& weight : weights) weight += static_cast<double>(*line++ & mask);
  };
  std::ranges::fill(weights, 0);
  if (data_.classes == 0 && !is_folded()) return add(weight_sum, -1);
  for (std::int32_t k = 0; k < scoring_.target_statistics; ++k)
    add(k, data_.classes > 0 ? -1 : (1 << folded_bits) - 1);
}

template <class Sum>
void NodeSums<Sum>::sum_targets(const Sum* sums, std::ptrdiff_t stride,
                                std::span<double> amounts) const {
  const int shift = is_folded() ? folded_bits : 0;
  for (double& amount : amounts) {
    amount = static_cast<double>((sums[excess_sum * stride] >> shift) - (*sums >> shift));
    ++sums;
  }
}

// From the mean, weighted, and in the grid's steps.
template <class Sum>
double NodeSums<Sum>::squared_distances() const {
  const int shift = is_folded() ? folded_bits : 0;
  double squares = 0;
  for (std::int32_t i = 0; i < rows_.size; ++i) {
    const auto amount = static_cast<double>(distances_[i] >> shift);
    squares += amount * amount / static_cast<double>(weights_[i]);
  }
  const double total = totals_[excess_sum] - totals_[deficit_sum];
  return std::max(0.0, squares - (total * total / scoring_.weight));
}

template <class Sum>
double NodeSums<Sum>::perfect_gain() const {
  const double weight = scoring_.weight;
  switch (scoring_.criterion) {
    case Criterion::gini:
      return weighted_gini(class_weights(), weight) / (scoring_.target_statistics == 2 ? 2 : 1);
    case Criterion::entropy: return -no_gain();
    case Criterion::misclassification: return weight - totals_[scoring_.majority] + 1;
    default: return weight * squared_distances();
  }
}

template <class Sum>
double NodeSums<Sum>::root_decrease(double score) const {
  const auto root = [&](double gain) {
    return std::sqrt(std::max(gain, 0.0) * (weight_unit_ / tree_weight_));
  };
  const double weight = scoring_.weight;
  switch (scoring_.criterion) {
    case Criterion::gini: return root(score * (scoring_.target_statistics == 2 ? 2 : 1) / weight);
    case Criterion::entropy: return root((score - no_gain()) * std::numbers::log2e);
    case Criterion::misclassification: return root(std::floor(score));
    default: return root(score / weight) / grid_.steps / grid_.per_distance;
  }
}

template class NodeSums<std::int32_t>;
template class NodeSums<std::int64_t>;

}  // namespace hornbeam
