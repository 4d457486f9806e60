#include "stream/mondrian_tree.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "kernels/logarithm.hpp"
#include "stream/archive.hpp"
#include "stream/column_range.hpp"
#include "stream/variance_calibration.hpp"

namespace hornbeam {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double discount_rate_per_column = 10;  // as in the paper
constexpr std::int32_t moment_statistics = 3;

// The scales are looked at whenever the rows have grown by the first factor, and renewed if a
// column's range has grown by the second. It shrinks when some values turn out to be outliers.
constexpr double review_growth = 1.25;
constexpr double max_range_growth = 2;
constexpr double max_range_shrinkage = 4;

double draw_wait(Random& random, double rate) {
  return rate > 0 ? -natural_logarithm(1 - random.unit()) / rate : infinity;
}

// A column, with odds in proportion to its width, and then a split that leaves both ends apart.
template <class Interval>
std::pair<std::int32_t, double> draw_split(Random& random, std::span<const double> factors,
                                           double total, const Interval& interval_of) {
  double rest = random.unit() * total;
  std::size_t column = 0;
  for (std::size_t j = 0; j < factors.size() && rest >= 0; ++j) {
    const auto [low, high] = interval_of(j);
    const double width = (high - low) * factors[j];
    column = width > 0 ? j : column;
    rest -= width;
  }
  const auto [low, high] = interval_of(column);
  const double threshold = low + (random.unit() * (high - low));
  return {static_cast<std::int32_t>(column), threshold < high ? threshold : low};
}

}  // namespace

inline double MondrianTree::excess(const Context& context, std::int32_t node,
                                   const double* values) const {
  const double* lows = &boxes_[2 * columns() * node];
  const double* highs = lows + columns();
  const auto groups = static_cast<std::int32_t>(columns() / group_columns);
  double total =
      groups > 0 ? context.kernels.sum_excess(values, lows, highs, factors_.data(), groups) : 0;
  for (std::size_t j = columns() - (columns() % group_columns); j < columns(); ++j)
    total += std::abs(values[j] - std::min(std::max(values[j], lows[j]), highs[j])) * factors_[j];
  return total;
}

inline void MondrianTree::prefetch(std::int32_t node) const {
  __builtin_prefetch(&nodes_[node]);
  __builtin_prefetch(&boxes_[2 * columns() * node]);
  __builtin_prefetch(&boxes_[(2 * columns() * (node + 1)) - 1]);
  __builtin_prefetch(&sums_[stride_ * node]);
}

bool MondrianTree::is_paused(const Context& context, std::int32_t leaf, std::int32_t extra_row) {
  const std::int32_t rows = nodes_[leaf].right;
  if (rows + (extra_row == none ? 0 : 1) < context.settings.min_samples_split) return true;
  if (!context.settings.classifies()) return false;
  const std::int32_t witness = extra_row == none ? nodes_[leaf].left : extra_row;
  return sums_of(leaf)[static_cast<std::size_t>(context.history.targets[witness])] == rows;
}

void MondrianTree::widen(std::int32_t statistics) {
  if (std::cmp_greater(statistics, stride_)) {
    const std::size_t stride = statistics + (statistics / 4);
    std::vector<double> wider(nodes_.size() * stride);
    for (std::size_t node = 0; node < nodes_.size(); ++node)
      std::copy_n(&sums_[node * stride_], statistics_, &wider[node * stride]);
    sums_ = std::move(wider);
    stride_ = stride;
  }
  statistics_ = statistics;
}

std::int32_t MondrianTree::add_node(std::int32_t parent) {
  const std::size_t count = nodes_.size();
  boxes_.resize((2 * count + 1) * columns(), infinity);
  boxes_.resize(2 * (count + 1) * columns(), -infinity);
  sums_.resize((count + 1) * stride_);
  nodes_.push_back({.right = 0, .parent = parent});
  return static_cast<std::int32_t>(count);
}

void MondrianTree::set_discount(std::int32_t node) {
  Node& current = nodes_[node];
  if (current.column == none) return;
  current.discount = std::exp(-discount_rate_per_column * static_cast<double>(columns()) *
                              (current.time - start_of(current)));
}

inline void MondrianTree::stretch(std::int32_t node, const double* values) {
  double* __restrict box = box_of(node);
  for (std::size_t j = 0, size = columns(); j < size; ++j) {
    box[j] = std::min(box[j], values[j]);
    box[size + j] = std::max(box[size + j], values[j]);
  }
}

inline void MondrianTree::add_target(const Context& context, std::int32_t node, std::int32_t row) {
  double* sums = sums_of(node);
  const double target = context.history.targets[row];
  if (context.settings.classifies()) {
    sums[static_cast<std::size_t>(target)] += 1;
    return;
  }
  Moments moments{sums[0], sums[1], sums[2]};
  moments.add(target, 1);
  std::ranges::copy(std::array{moments.weight, moments.mean, moments.squares}, sums);
}

inline void MondrianTree::add_to_leaf(const Context& context, std::int32_t leaf, std::int32_t row) {
  stretch(leaf, row_of(context, row));
  add_target(context, leaf, row);
  next_row_[row] = std::exchange(nodes_[leaf].left, row);
  ++nodes_[leaf].right;
}

void MondrianTree::split_above(const Context& context, std::int32_t node, std::int32_t row,
                               double time, double outside) {
  const double* values = row_of(context, row);
  const std::int32_t above = nodes_[node].parent;
  const std::int32_t split = add_node(above);
  const std::int32_t leaf = add_node(split);
  const double* box = box_of(node);
  const auto [column, threshold] = draw_split(random_, factors_, outside, [&](std::size_t j) {
    const double edge = std::min(std::max(values[j], box[j]), box[columns() + j]);
    return std::pair{std::min(edge, values[j]), std::max(edge, values[j])};
  });
  const bool is_left = values[column] <= threshold;
  nodes_[split] = {time, threshold, 0, column, is_left ? leaf : node, is_left ? node : leaf, above};
  nodes_[node].parent = split;
  (above == none                ? root_
   : nodes_[above].left == node ? nodes_[above].left
                                : nodes_[above].right) = split;
  std::copy_n(box, 2 * columns(), box_of(split));
  stretch(split, values);
  add_to_leaf(context, leaf, row);
  set_discount(split);
  set_discount(node);
  std::copy_n(sums_of(node), statistics_, sums_of(split));
  add_target(context, split, row);
}

void MondrianTree::grow(const Context& context, std::int32_t top, std::vector<std::int32_t> rows) {
  nodes_[top].left = none;
  nodes_[top].right = 0;
  std::fill_n(sums_of(top), statistics_, 0);
  std::vector<std::int32_t> rights(rows.size());
  std::vector<std::pair<std::int32_t, std::span<std::int32_t>>> open{{top, rows}};
  while (!open.empty()) {
    const auto [node, node_rows] = open.back();
    open.pop_back();
    for (const std::int32_t row : node_rows) add_to_leaf(context, node, row);
    const double* box = box_of(node);
    double width = 0;
    for (std::size_t j = 0; j < columns(); ++j)
      width += (box[columns() + j] - box[j]) * factors_[j];
    if (!is_paused(context, node, none) && width > 0) {
      const auto split = draw_split(random_, factors_, width, [&](std::size_t j) {
        return std::pair{box[j], box[columns() + j]};
      });
      const double time = start_of(nodes_[node]) + draw_wait(random_, width);
      std::size_t lefts = 0;
      for (std::size_t i = 0; i < node_rows.size(); ++i) {
        const std::int32_t row = node_rows[lefts] = rights[i - lefts] = node_rows[i];
        lefts += row_of(context, row)[split.first] <= split.second ? 1 : 0;
      }
      std::copy_n(rights.begin(), node_rows.size() - lefts, node_rows.begin() + lefts);
      if (lefts > 0 && lefts < node_rows.size() && time < infinity) {
        const std::int32_t left = add_node(node);
        const std::int32_t right = add_node(node);
        nodes_[node] = {time, split.second, 0, split.first, left, right, nodes_[node].parent};
        set_discount(node);
        open.insert(open.end(),
                    {{left, node_rows.first(lefts)}, {right, node_rows.subspan(lefts)}});
      }
    }
  }
}

void MondrianTree::extend(const Context& context, std::int32_t row) {
  const double* values = row_of(context, row);
  std::int32_t node = root_;
  for (double start = 0;;) {
    const Node& current = nodes_[node];
    if (current.column == none && is_paused(context, node, none)) break;
    const double outside = excess(context, node, values);
    const double time = outside > 0 ? start + draw_wait(random_, outside) : infinity;
    if (time < current.time) return split_above(context, node, row, time, outside);
    if (current.column == none) break;
    stretch(node, values);
    add_target(context, node, row);
    start = current.time;
    node = current.child(values);
  }
  if (!is_paused(context, node, none) || is_paused(context, node, row)) {
    return add_to_leaf(context, node, row);
  }
  std::vector<std::int32_t> rows{row};
  for (std::int32_t next = nodes_[node].left; next != none; next = next_row_[next])
    rows.push_back(next);
  grow(context, node, std::move(rows));
}

void MondrianTree::review_scales(const Context& context) {
  next_review_ = static_cast<std::int64_t>(review_growth * static_cast<double>(next_row_.size()));
  const double* box = box_of(root_);
  std::vector<double> factors(columns());
  bool is_stale = false;
  for (std::size_t j = 0; j < columns(); ++j) {
    const double range = robust_range(
        {row_of(context, 0) + j, columns(), next_row_.size(), box[j], box[columns() + j]});
    factors[j] = range > 1e-300 ? 1 / range : 0;
    is_stale = is_stale || factors_[j] > max_range_growth * factors[j] ||
               factors[j] > max_range_shrinkage * factors_[j];
  }
  if (!is_stale) return;
  // Apart, so that running out of memory leaves this tree whole.
  MondrianTree fresh(context.settings, Random(random_.next()));
  fresh.factors_ = std::move(factors);
  fresh.next_review_ = next_review_;
  fresh.statistics_ = statistics_;
  fresh.stride_ = stride_;
  fresh.next_row_.resize(next_row_.size());
  std::vector<std::int32_t> rows(next_row_.size());
  std::iota(rows.begin(), rows.end(), 0);
  fresh.grow(context, fresh.add_node(none), std::move(rows));
  *this = std::move(fresh);
}

// Among rows that `next_review_` determines, so that a loaded tree finds the same columns.
void MondrianTree::find_trends(const Context& context) {
  trends_.clear();
  const std::size_t count = std::min<std::size_t>(next_review_ / 5 * 4, rows());
  for (std::size_t j = 0; j < columns() && !context.settings.extrapolates; ++j) {
    if (has_trend({row_of(context, 0) + j, columns(), count, 0, 0})) trends_.push_back(j);
  }
}

void MondrianTree::learn(const Context& context, const double* values, double* out,
                         bool is_tested) {
  if (is_tested || (!context.settings.classifies() && VarianceCalibration::is_sampled(rows())))
    predict(context, values, out);
  const auto row = static_cast<std::int32_t>(next_row_.size());
  const std::int32_t needed = context.settings.classifies()
                                  ? static_cast<std::int32_t>(context.history.targets[row]) + 1
                                  : moment_statistics;
  if (needed > statistics_) widen(needed);
  next_row_.push_back(none);
  if (nodes_.empty()) return add_to_leaf(context, add_node(none), row);
  extend(context, row);
  if (row < next_review_) return;
  review_scales(context);
  find_trends(context);
}

// The mean, over where the row might branch off, of the smoothed class probabilities. A node counts
// all its rows; the paper's counts of children make an outvoted class weigh as much as the others.
void MondrianTree::predict_probabilities(const Context& context, const double* values,
                                         double* out) const {
  const double rate = discount_rate_per_column * static_cast<double>(columns());
  std::array<double, 32> few;
  std::vector<double> many(std::cmp_greater(statistics_, few.size()) ? statistics_ : 0);
  const std::span probabilities(many.empty() ? few.data() : many.data(), statistics_);
  std::ranges::fill(probabilities, 1.0 / statistics_);
  double staying = 1;
  double start = 0;
  for (std::int32_t node = root_;; node = nodes_[node].child(values)) {
    const Node& current = nodes_[node];
    if (current.column != none) prefetch(current.child(values));
    const double* counts = &sums_[stride_ * node];
    double total = 0;
    double tables = 0;
    for (std::int32_t k = 0; k < statistics_; ++k) {
      total += counts[k];
      tables += std::min(counts[k], 1.0);
    }
    const double unit = 1 / total;
    if (const double outside = current.column == none ? 0 : excess(context, node, values);
        outside > 0) {
      const double stays = std::exp(-outside * (current.time - start));
      // The chance of branching off here, times the discount that the new node would have.
      const double discounted = (1 - (stays * current.discount)) / (1 + (rate / outside));
      const double kept = std::max(1 - stays - discounted, 0.0) * unit;
      for (std::int32_t k = 0; k < statistics_; ++k)
        out[k] += staying * ((kept * counts[k]) + (discounted * probabilities[k]));
      staying *= stays;
    }
    for (std::int32_t k = 0; k < statistics_; ++k)
      probabilities[k] = (counts[k] + (current.discount *
                                       ((tables * probabilities[k]) - std::min(counts[k], 1.0)))) *
                         unit;
    if (current.column == none) break;
    start = current.time;
  }
  for (std::int32_t k = 0; k < statistics_; ++k) out[k] += staying * probabilities[k];
}

// A mixture of the nodes at which the row might branch off. Far from the data, that is the root.
void MondrianTree::predict_moments(const Context& context, const double* values,
                                   double* out) const {
  Moments mixture;
  double within = 0;
  double staying = 1;
  double start = 0;
  double variance = 0;
  for (std::int32_t node = root_;; node = nodes_[node].child(values)) {
    const Node& current = nodes_[node];
    if (current.column != none) prefetch(current.child(values));
    const double* sums = &sums_[stride_ * node];
    variance = (sums[2] + variance) / sums[0];  // the parent's counts as one row's
    const double outside = current.column == none ? infinity : excess(context, node, values);
    const double weight =
        outside > 0 ? staying * (1 - std::exp(-outside * (current.time - start))) : 0;
    if (weight > 0) {
      mixture.add(sums[1], weight);
      within += weight * variance;
      staying -= weight;
    }
    if (current.column == none) break;
    start = current.time;
  }
  out[0] = mixture.mean;
  out[1] = within + mixture.squares;
}

void MondrianTree::predict(const Context& context, const double* values, double* out) const {
  std::fill_n(out, context.width, 0);
  if (nodes_.empty()) return;
  std::vector<double> moved;
  const double* box = &boxes_[2 * columns() * root_];
  for (const std::size_t j : trends_) {
    const double nearest = std::min(std::max(values[j], box[j]), box[columns() + j]);
    if (nearest == values[j]) continue;
    if (moved.empty()) moved.assign(values, values + columns());
    moved[j] = nearest;
  }
  if (context.settings.classifies())
    return predict_probabilities(context, moved.empty() ? values : moved.data(), out);
  predict_moments(context, values, out);
  if (moved.empty()) return;
  // The variance still grows with the distance.
  const double variance = out[1];
  predict_moments(context, moved.data(), out);
  out[1] = variance;
}

void MondrianTree::check(const Context& context) {
  const auto count = std::ssize(nodes_);
  const auto rows = std::ssize(next_row_);
  const std::vector<double>& targets = context.history.targets;
  const bool classifies = context.settings.classifies();
  require_intact(std::cmp_equal(columns(), context.settings.columns) &&
                 rows == std::ssize(targets) && rows > 0);
  require_intact(classifies ? std::ranges::max(targets) < statistics_ &&
                                  std::cmp_less_equal(statistics_, context.width)
                            : statistics_ == moment_statistics);
  stride_ = sums_.size() / std::max<std::size_t>(count, 1);
  require_intact(boxes_.size() == 2 * columns() * count && sums_.size() == count * stride_ &&
                 std::cmp_greater_equal(stride_, statistics_));
  const auto is_child = [&](std::int32_t child, std::int32_t parent) {
    return child >= 0 && child < count && nodes_[child].parent == parent;
  };
  require_intact(is_child(root_, none));
  std::int64_t listed = 0;
  std::vector<bool> is_listed(rows);
  for (std::vector<std::int32_t> open{root_}; !open.empty();) {
    const std::int32_t node = open.back();
    open.pop_back();
    const Node& current = nodes_[node];
    if (current.column != none) {
      require_intact(current.column >= 0 && current.column < context.settings.columns &&
                     current.left != current.right && is_child(current.left, node) &&
                     is_child(current.right, node));
      open.insert(open.end(), {current.left, current.right});
      continue;
    }
    const std::int64_t before = listed;
    for (std::int32_t row = current.left; row != none; row = next_row_[row], ++listed) {
      require_intact(row >= 0 && row < rows && !is_listed[row]);
      is_listed[row] = true;
    }
    require_intact(current.right > 0 && listed - before == current.right);
  }
  find_trends(context);
}

}  // namespace hornbeam
