#include "tree/split/category_table.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "tree/split/candidate_split.hpp"

namespace hornbeam {

template <class Sum>
CategoryTable<Sum>::CategoryTable(const BuildContext& context) : context_(context) {
  if (context.task.categories.empty()) return;
  const std::size_t most = std::ranges::max(context.task.categories) + 1;
  number_of_.assign(most, -1);
  present_.reserve(most + 1);
  weights_.reserve(most);
  means_.reserve(most);
  places_.reserve(most);
}

template <class Sum>
bool CategoryTable<Sum>::suits(const NodeSums<Sum>& node, KeyRange range) {
  constexpr std::int64_t cells_per_row = 16;
  const RowSet<Sum>& rows = node.row_set();
  return std::int64_t{rows.statistic_count} * std::min(range.high - range.low + 1, rows.size) <=
         cells_per_row * rows.size;
}

template <class Sum>
void CategoryTable<Sum>::load(const NodeSums<Sum>& node, Key* categories, KeyRange range) {
  node_ = &node;
  if (const std::int32_t span = range.high - range.low + 1; span <= node.rows().size) {
    std::iota(present_.data(), present_.data() + span, range.low);
    sum_rows(categories, range.low, span);
  } else {
    sum_rows(categories, 0, number_present(categories));
  }
  drop_absent();
}

// Replaces each row's category by its index in present_, and returns their number.
template <class Sum>
std::int32_t CategoryTable<Sum>::number_present(Key* categories) {
  Key* number_of = number_of_.data();
  Key* present = present_.data();
  std::int32_t count = 0;
  for (Key& category : std::span(categories, node_->rows().size)) {
    const Key known = number_of[present[count] = category];
    const Key is_new = known >> 31;  // all bits or none: a branch would be unpredictable
    category = number_of[category] = (known & ~is_new) | (count & is_new);
    count -= is_new;
  }
  for (std::int32_t i = 0; i < count; ++i) number_of[present[i]] = -1;
  return count;
}

template <class Sum>
void CategoryTable<Sum>::sum_rows(const Key* keys, Key low, std::int32_t width) {
  const RowSet<Sum>& rows = node_->row_set();
  // Neighbouring rows get separate sums, because an addition waits for the last to the same sum.
  constexpr std::ptrdiff_t ways = 4;
  const bool is_spread = rows.size / rows.statistic_count > 2 * ways * width;
  const std::ptrdiff_t way_stride = is_spread ? width : 0;
  count_ = width;
  stride_ = is_spread ? ways * width : width;
  std::fill_n(sums_.reserve(stride_ * rows.statistic_count), stride_ * rows.statistic_count, 0);
  for (std::int32_t k = 0; k < rows.statistic_count; ++k) {
    const auto [amounts, begin, end, before] = rows.statistics[k];
    Sum* sums = line(k);
    std::ptrdiff_t row = begin;
    for (; row + ways <= end; row += ways) {
      for (std::ptrdiff_t way = 0; way < ways; ++way)
        sums[(way * way_stride) - low + keys[row + way]] += amounts[row + way];
    }
    for (; row < end; ++row) sums[keys[row] - low] += amounts[row];
    for (std::ptrdiff_t i = 0; i < way_stride; ++i)
      sums[i] += sums[i + width] + sums[i + (2 * way_stride)] + sums[i + (3 * way_stride)];
  }
}

template <class Sum>
void CategoryTable<Sum>::drop_absent() {
  double* weights = weights_.data();
  node_->weigh(sums_.data(), stride_, {weights, count_});
  Key* kept = places_.data();
  std::size_t count = 0;
  for (std::size_t i = 0; i < count_; ++i) {
    kept[count] = static_cast<Key>(i);
    count += weights[i] > 0 ? 1 : 0;
  }
  if (count == std::exchange(count_, count)) return;
  const auto keep = [&](auto* values) {
    for (std::size_t i = 0; i < count; ++i) values[i] = values[kept[i]];
  };
  keep(weights);
  keep(present_.data());
  for (std::int32_t k = 0; k < node_->row_set().statistic_count; ++k) keep(line(k));
}

template <class Sum>
std::int32_t CategoryTable<Sum>::responses() const {
  const std::int32_t classes = context_.task.classes > 0 ? node_->scoring().target_statistics : 0;
  return classes <= 2 || count_ == 2 ? 1 : std::min(classes, context_.category_orderings());
}

// A class's merit is the fall in its Gini impurity if every category were set apart, less the fall
// that chance would give. Where the choice changes only the order's direction, it is its weight.
template <class Sum>
void CategoryTable<Sum>::rate_classes() {
  const Scoring& scoring = node_->scoring();
  merits_.assign(scoring.totals, scoring.totals + scoring.target_statistics);
  if (merits_.size() <= 2 || count_ == 2) return;
  double* inverses = means_.data();
  for (std::size_t i = 0; i < count_; ++i) inverses[i] = 1 / weights_[i];
  const double chance = static_cast<double>(count_ - 1) / node_->rows().size;
  for (std::int32_t k = 0; k < scoring.target_statistics; ++k) {
    const Sum* sums = line(k);
    const double total = scoring.totals[k];
    const double share = total / scoring.weight;
    double squares = 0;
    for (std::size_t i = 0; i < count_; ++i)
      squares += static_cast<double>(sums[i]) * static_cast<double>(sums[i]) * inverses[i];
    merits_[k] = squares - (total * (share + (chance * (1 - share))));
  }
}

template <class Sum>
void CategoryTable<Sum>::order_by_mean(std::int32_t response, const SplitTable<Sum>& table) {
  double* means = means_.data();
  if (context_.task.classes > 0) {
    if (response == 0) rate_classes();
    const auto best = std::ranges::max_element(merits_);
    *best = -std::numeric_limits<double>::infinity();
    const Sum* sums = line(static_cast<std::int32_t>(best - merits_.begin()));
    std::copy_n(sums, count_, means);
  } else {
    node_->sum_targets(sums_.data(), stride_, {means, count_});
  }
  for (std::size_t i = 0; i < count_; ++i) means[i] /= weights_[i];
  const auto order = sorter_.sort(*context_.job, {means, count_});
  for (std::size_t place = 0; place < count_; ++place) {
    places_[order[place].index] = static_cast<Key>(place);
    table.ids[place] = static_cast<double>(static_cast<Key>(place) + 1);
  }
  for (std::int32_t k = 0; k < node_->row_set().statistic_count; ++k) {
    const Sum* sums = line(k);
    Sum* left = table.left + (k * table.stride);
    Sum total = 0;
    for (const Sorter::Item& item : order) *left++ = total += sums[item.index];
  }
}

template class CategoryTable<std::int32_t>;
template class CategoryTable<std::int64_t>;

}  // namespace hornbeam
