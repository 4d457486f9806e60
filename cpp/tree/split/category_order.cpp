#include "tree/split/category_order.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "tree/split/candidate_split.hpp"

namespace hornbeam {
namespace {

// Separate sums for neighbouring rows, because an addition waits for the last one to the same sum.
constexpr std::int32_t ways = 4;
constexpr Key max_dense_categories = 64;

}  // namespace

std::span<const Sorter::Item> MeanSorter::sort(Job& job, std::span<const double> means) {
  double low = means[0];
  double high = low;
  for (const double mean : means) {
    low = std::min(low, mean);
    high = std::max(high, mean);
  }
  constexpr Key steps = 1 << 30;
  const double range = high > low ? high - low : 1;
  std::ranges::transform(means, rounded_.reserve(means.size()), [=](double mean) {
    return static_cast<Key>((mean - low) / range * steps);
  });
  return sorter_.sort(job, rounded_.data(), static_cast<std::int32_t>(means.size()), {0, steps});
}

CategoryOrder::CategoryOrder(const BuildContext& context) : context_(context) {
  if (context.task.categories.empty()) return;
  const std::size_t most = std::ranges::max(context.task.categories) + 1;
  sums_.resize(most);
  key_of_.resize(most);
  present_.reserve(most + 1);
  means_.reserve(most);
}

void CategoryOrder::load(const Rows& rows, Random random) {
  size_ = rows.size;
  double* weights = weights_.reserve(size_);
  const double total = rows.total_weight();
  // Fractions of the total, so that no square or product overflows. None may vanish.
  const double unit = total > 1e-300 ? 1 / total : 0;
  for (std::int32_t i = 0, size = size_; i < size; ++i)
    weights[i] = std::max(unit > 0 ? rows.weight(i) * unit : rows.weight(i) / total, 1e-300);
  const bool one_will_do = context_.task.outputs == 1 && context_.task.classes <= 2;
  rows_.reserve(std::size_t{1} * size_ * (one_will_do ? 1 : CandidateSplit::orderings_per_column));
  responses_ = 0;
  if (context_.data.classes > 0) {
    load_classes(rows, random);
  } else {
    load_targets(rows);
  }
}

template <class Response>
void CategoryOrder::add_response(Response response) {
  Sums* part = rows_.data() + (std::ptrdiff_t{size_} * responses_++);
  const double* weights = weights_.data();
  for (std::int32_t i = 0; i < size_; ++i) part[i] = {weights[i], weights[i] * response(i)};
}

// The heaviest classes, or with several outputs one class of each of the first that vary. A single
// class is drawn instead, as the heaviest may have nothing to do with a column.
void CategoryOrder::load_classes(const Rows& rows, Random random) {
  const TrainingSet& data = context_.data;
  const auto label = [&](std::int32_t i, std::int32_t output) {
    return data.labels_at(rows.positions[i])[output];
  };
  const auto add_class = [&](std::int32_t output, std::int32_t wanted) {
    add_response([&](std::int32_t i) { return label(i, output) == wanted ? 1.0 : 0.0; });
  };
  if (data.outputs == 1 && data.classes == 2) {  // each is one run of rows
    const std::int32_t* end = std::partition_point(
        rows.positions, rows.positions + size_,
        [&](std::int32_t position) { return data.labels_at(position)[0] == label(0, 0); });
    const auto firsts = static_cast<std::int32_t>(end - rows.positions);
    if (firsts < size_) add_response([firsts](std::int32_t i) { return i < firsts ? 1.0 : 0.0; });
    return;
  }
  if (data.outputs > 1) {
    for (std::int32_t output = 0;
         output < data.outputs && responses_ < CandidateSplit::orderings_per_column; ++output) {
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
  const std::size_t classes = class_weights_.size();
  if (classes > 2 && context_.category_orderings() == 1)
    return add_class(0, label(static_cast<std::int32_t>(random.below(size_)), 0));
  std::ranges::sort(class_weights_, std::greater{});
  const std::size_t tried =
      classes == 2 ? 1 : std::min<std::size_t>(classes, context_.category_orderings());
  for (std::size_t k = 0; k < tried; ++k) add_class(0, class_weights_[k].second);
}

void CategoryOrder::load_targets(const Rows& rows) {
  const TrainingSet& data = context_.data;
  for (std::int32_t output = 0;
       output < data.outputs && responses_ < CandidateSplit::orderings_per_column; ++output) {
    const auto target = [&](std::int32_t i) { return data.targets_at(rows.positions[i])[output]; };
    const double centre = target(size_ / 2);
    std::int32_t other = size_ - 1;
    while (other >= 0 && target(other) == centre) --other;
    if (other >= 0) add_response([&](std::int32_t i) { return target(i) - centre; });
  }
}

void CategoryOrder::sum_rows(const Key* categories, KeyRange range, std::int32_t response) {
  Sums* sums = sums_.data();
  for (const Key category : present()) sums[category] = {};
  const Sums* rows = rows_.data() + (std::ptrdiff_t{size_} * response);
  Key* next = present_.data();
  if (const Key span = range.high - range.low + 1;
      span <= max_dense_categories && size_ >= 16 + (2 * span)) {
    std::array<Sums, std::size_t{ways} * max_dense_categories> parts;
    std::fill_n(parts.begin(), ways * span, Sums{});
    const auto add = [&, low = range.low](std::int32_t i, std::int32_t way) {
      Sums& part = parts[((categories[i] - low) * ways) + way];
      part = {part.weight + rows[i].weight, part.amount + rows[i].amount};
    };
    std::int32_t i = 0;
    for (const std::int32_t size = size_; i + ways <= size; i += ways) {
      for (std::int32_t way = 0; way < ways; ++way) add(i + way, way);
    }
    for (; i < size_; ++i) add(i, i % ways);
    for (Key category = range.low; category <= range.high; ++category) {
      Sums& total = sums[*next = category];
      for (const Sums& part : std::span(parts).subspan((category - range.low) * ways, ways))
        total = {total.weight + part.weight, total.amount + part.amount};
      next += total.weight > 0 ? 1 : 0;
    }
    count_ = next - present_.data();
    return;
  }
  for (std::int32_t i = 0, size = size_; i < size; ++i) {
    const Key category = *next = categories[i];
    const Sums before = sums[category];
    next += before.weight > 0 ? 0 : 1;
    sums[category] = {before.weight + rows[i].weight, before.amount + rows[i].amount};
  }
  count_ = next - present_.data();
}

KeyRange CategoryOrder::order_by_mean() {
  const auto count = static_cast<std::int32_t>(count_);
  for (std::int32_t i = 0; i < count; ++i)
    means_[i] = sums_[present_[i]].amount / sums_[present_[i]].weight;
  Key key = 0;
  for (const auto& item : sorter_.sort(*context_.job, {means_.data(), count_})) {
    key_of_[present_[item.index]] = key++;
  }
  return {0, count - 1};
}

KeyRange CategoryOrder::order_at_random(Random random) {
  for (std::size_t right = 0; right == 0 || right == count_;) {
    right = 0;
    for (const Key category : present())
      right += key_of_[category] = static_cast<Key>(random.next() >> 63);
  }
  return {0, 1};
}

void CategoryOrder::write_keys(const Key* categories, Key* keys) const {
  const Key* key_of = key_of_.data();
  for (std::int32_t i = 0, size = size_; i < size; ++i) keys[i] = key_of[categories[i]];
}

}  // namespace hornbeam
