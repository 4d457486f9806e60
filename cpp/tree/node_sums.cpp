#include "tree/node_sums.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <type_traits>

namespace hornbeam {
namespace {

double power_of_two_below(double value) {
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & 0x7FF0000000000000);
}

// The step of a grid on which `total` is at most 2^51 steps. A power of two, so that whole numbers
// and halves stay exact.
double grid_step(double total) {
  return std::max(power_of_two_below(total) * 0x1p-50, std::numeric_limits<double>::denorm_min());
}

}  // namespace

template <class Sum>
NodeSums<Sum>::NodeSums(const TrainingSet& data, const TreeSettings& settings)
    : data_(data), settings_(settings), channels_(data.classes + 4), totals_(channels_.size()) {
  row_set_.channels = channels_.data();
  scoring_.criterion = settings.criterion;
  scoring_.totals = totals_.data();
  scoring_.min_rows = settings.min_samples_leaf;
}

template <class Sum>
void NodeSums<Sum>::load(const Rows& rows, double tree_weight) {
  rows_ = rows;
  tree_weight_ = tree_weight;
  row_set_.size = rows.size;
  row_set_.channel_count = 0;
  const Sum* weights = load_weights();
  if (data_.classes > 0) {
    add_class_channels(weights);
  } else {
    add_regression_channels(weights);
  }
  scoring_.target_channels = row_set_.channel_count;
  if (settings_.min_samples_leaf > 1) {
    const std::size_t padded = rows.size + max_lanes;
    if (ones_.size() < padded) ones_.assign(padded, 1);
    add_channel(ones_.data(), 0, rows.size, rows.size);
  }
  // A side that has exactly the least weight allowed must not lose by the grid's rounding.
  const double rounding = rows.weights != nullptr ? rows.size : 0;
  const double min_weight = settings_.min_weight_fraction_leaf * tree_weight / weight_unit_;
  scoring_.min_weight = std::max(1.0, min_weight - rounding);
}

template <class Sum>
const Sum* NodeSums<Sum>::load_weights() {
  if constexpr (std::is_integral_v<Sum>) {
    scoring_.weight = 0;  // summed class by class
    return rows_.counts;
  } else {
    const Rows rows = rows_;
    Sum* weights = weights_.reserve(rows.size);
    std::int64_t total = 0;
    if (rows.weights == nullptr) {
      weight_unit_ = 1;
      std::copy_n(rows.counts, rows.size, weights);
      total = std::accumulate(rows.counts, rows.counts + rows.size, 0);
    } else {
      const double unit = weight_unit_ = grid_step(rows.total_weight());
      for (std::int32_t i = 0; i < rows.size; ++i) {
        const auto steps = static_cast<std::int64_t>(rows.weights[rows.positions[i]] / unit);
        weights[i] = static_cast<double>(std::max<std::int64_t>(steps, 1));
        total += std::max<std::int64_t>(steps, 1);
      }
    }
    scoring_.weight = static_cast<double>(total);
    return weights;
  }
}

template <class Sum>
void NodeSums<Sum>::add_channel(const Sum* amounts, std::int32_t begin, std::int32_t end,
                                double total) {
  channels_[row_set_.channel_count] = {amounts, begin, end, 0};
  totals_[row_set_.channel_count++] = total;
}

template <class Sum>
void NodeSums<Sum>::add_class_channels(const Sum* weights) {
  for (std::int32_t begin = 0; begin < rows_.size;) {
    const std::int32_t class_end = data_.class_ends[data_.labels[rows_.positions[begin]]];
    const ClassRun run = kernels_.class_run(rows_.positions + begin, rows_.counts + begin,
                                            rows_.size - begin, class_end);
    const std::int32_t end = begin + run.rows;
    if constexpr (std::is_integral_v<Sum>) {
      add_channel(weights, begin, end, run.weight);
      scoring_.weight += run.weight;
    } else {
      add_channel(weights, begin, end, std::reduce(weights + begin, weights + end));
    }
    begin = end;
  }
  if (settings_.criterion == Criterion::misclassification) {
    const double* totals = totals_.data();
    scoring_.majority = static_cast<std::int32_t>(
        std::max_element(totals, totals + row_set_.channel_count) - totals);
  }
}

template <class Sum>
void NodeSums<Sum>::add_regression_channels(const Sum* weights) {
  const Rows rows = rows_;
  const double* targets = data_.targets.data();
  const std::int32_t middle = rows.size / 2;
  const double centre = targets[rows.positions[middle]];
  const double max_deficit = centre - targets[rows.positions[0]];
  const double max_excess = targets[rows.positions[rows.size - 1]] - centre;
  // Two steps, as the weight times the largest distance could overflow.
  const double unit = grid_step(std::max(max_deficit, max_excess));
  const double per_weight = 0.5 / power_of_two_below(scoring_.weight);
  target_unit_ = unit / per_weight;
  scoring_.max_deficit = max_deficit / unit * per_weight;
  scoring_.max_excess = max_excess / unit * per_weight;

  Sum* distances = distances_.reserve(rows.size);
  std::int64_t total = 0;
  std::int64_t deficit = 0;
  for (std::int32_t i = 0; i < rows.size; ++i) {
    const double distance = std::abs(targets[rows.positions[i]] - centre) / unit * per_weight;
    const auto steps = static_cast<std::int64_t>(distance * weights[i]);
    distances[i] = static_cast<Sum>(steps);
    total += steps;
    deficit += i < middle ? steps : 0;
  }
  add_channel(weights, 0, rows.size, scoring_.weight);
  add_channel(distances, 0, middle, static_cast<double>(deficit));
  add_channel(distances, middle, rows.size, static_cast<double>(total - deficit));
}

template <class Sum>
double NodeSums<Sum>::decrease(double score) const {
  const double share_per_unit = weight_unit_ / tree_weight_;
  const double weight = scoring_.weight;
  switch (scoring_.criterion) {
    case Criterion::gini:
      return score * (scoring_.target_channels == 2 ? 2 : 1) / weight * share_per_unit;
    case Criterion::entropy: {
      double before = 0;
      for (std::int32_t k = 0; k < scoring_.target_channels; ++k) {
        before += totals_[k] * std::log(weight / totals_[k]);
      }
      return (before + score) * std::numbers::log2e * share_per_unit;
    }
    case Criterion::misclassification: return std::floor(score) * share_per_unit;
    case Criterion::squared_error: break;
  }
  return score / weight * share_per_unit * target_unit_ * target_unit_;
}

template class NodeSums<std::int32_t>;
template class NodeSums<double>;

}  // namespace hornbeam
