#include "tree/level_order.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "tree/cut.hpp"

namespace hornbeam {

LevelOrder::LevelOrder(const Growth& growth) : growth_(growth) {
  if (growth.task.levels.empty()) return;
  const std::size_t most = std::ranges::max(growth.task.levels) + 1;
  sums_.resize(most);
  key_of_.resize(most);
  present_.reserve(most + 1);
  means_.reserve(most);
  rounded_means_.reserve(most);
}

void LevelOrder::load(const Rows& rows) {
  size_ = rows.size;
  double* weights = weights_.reserve(size_);
  const double total = rows.total_weight();
  // Shares of the total, so that no square or product overflows. None may vanish.
  double squares = 0;
  for (std::int32_t i = 0; i < size_; ++i) {
    weights[i] = std::max(rows.weight(i) / total, 1e-300);
    squares += weights[i] * weights[i];
  }
  effective_rows_ = 1 / squares;
  const bool one_will_do = growth_.task.outputs == 1 && growth_.task.classes <= 2;
  rows_.reserve(std::size_t{1} * size_ * (one_will_do ? 1 : Cut::orderings_per_column));
  tendencies_ = 0;
  if (growth_.data.classes > 0) {
    load_classes(rows);
  } else {
    load_targets(rows);
  }
}

template <class Tendency>
void LevelOrder::add_tendency(Tendency tendency) {
  Sums* own = rows_.data() + (std::ptrdiff_t{size_} * tendencies_++);
  const double* weights = weights_.data();
  for (std::int32_t i = 0; i < size_; ++i) own[i] = {weights[i], weights[i] * tendency(i)};
}

// The heaviest classes, or with several outputs one class of each of the first that vary.
void LevelOrder::load_classes(const Rows& rows) {
  const TrainingSet& data = growth_.data;
  const auto label = [&](std::int32_t i, std::int32_t output) {
    return data.labels_at(rows.positions[i])[output];
  };
  const auto add_class = [&](std::int32_t output, std::int32_t own) {
    add_tendency([&](std::int32_t i) { return label(i, output) == own ? 1.0 : 0.0; });
  };
  if (data.outputs > 1 || data.classes == 2) {
    for (std::int32_t output = 0; output < data.outputs && tendencies_ < Cut::orderings_per_column;
         ++output) {
      std::int32_t other = size_ - 1;
      while (other > 0 && label(other, output) == label(0, output)) --other;
      if (other > 0) add_class(output, label(0, output));
    }
    return;
  }
  class_weights_.clear();
  for (std::int32_t i = 0; i < size_; ++i) {
    if (i == 0 || label(i, 0) != label(i - 1, 0)) class_weights_.emplace_back(0, label(i, 0));
    class_weights_.back().first += weights_[i];
  }
  std::ranges::sort(class_weights_, std::greater{});
  const std::size_t classes = class_weights_.size();
  const std::size_t tried =
      classes == 2 ? 1 : std::min<std::size_t>(classes, Cut::orderings_per_column);
  for (std::size_t k = 0; k < tried; ++k) add_class(0, class_weights_[k].second);
}

void LevelOrder::load_targets(const Rows& rows) {
  const TrainingSet& data = growth_.data;
  for (std::int32_t output = 0; output < data.outputs && tendencies_ < Cut::orderings_per_column;
       ++output) {
    const auto target = [&](std::int32_t i) { return data.targets_at(rows.positions[i])[output]; };
    const double centre = target(size_ / 2);
    std::int32_t other = size_ - 1;
    while (other >= 0 && target(other) == centre) --other;
    if (other >= 0) add_tendency([&](std::int32_t i) { return target(i) - centre; });
  }
}

std::int32_t LevelOrder::tally(const Key* levels, std::int32_t tendency) {
  Sums* sums = sums_.data();
  for (const Key level : present()) sums[level] = {};
  const Sums* rows = rows_.data() + (std::ptrdiff_t{size_} * tendency);
  Key* next = present_.data();
  for (std::int32_t i = 0, size = size_; i < size; ++i) {
    const Key level = *next = levels[i];
    const Sums before = sums[level];
    next += before.weight > 0 ? 0 : 1;
    sums[level] = {before.weight + rows[i].weight, before.amount + rows[i].amount};
  }
  count_ = next - present_.data();
  return static_cast<std::int32_t>(count_);
}

KeyRange LevelOrder::order_by_mean() {
  const auto count = static_cast<std::int32_t>(count_);
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  for (std::int32_t i = 0; i < count; ++i) {
    const Sums& own = sums_[present_[i]];
    means_[i] = own.amount / own.weight;
    low = std::min(low, means_[i]);
    high = std::max(high, means_[i]);
  }
  // Means within a billionth of their range count as equal.
  constexpr Key steps = 1 << 30;
  const double range = high > low ? high - low : 1;
  for (std::int32_t i = 0; i < count; ++i) {
    rounded_means_[i] = static_cast<Key>((means_[i] - low) / range * steps);
  }
  Key key = 0;
  for (const auto& item : sorter_.sort(*growth_.job, rounded_means_.data(), count, {0, steps})) {
    key_of_[present_[item.index]] = key++;
  }
  return {0, count - 1};
}

KeyRange LevelOrder::order_at_random(Random random) {
  for (std::size_t right = 0; right == 0 || right == count_;) {
    right = 0;
    for (const Key level : present())
      right += key_of_[level] = static_cast<Key>(random.next() >> 63);
  }
  return {0, 1};
}

void LevelOrder::write_keys(const Key* levels, Key* keys) const {
  const Key* key_of = key_of_.data();
  for (std::int32_t i = 0, size = size_; i < size; ++i) keys[i] = key_of[levels[i]];
}

}  // namespace hornbeam
