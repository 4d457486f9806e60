// Passes over a SplitTable. SplitKernels in split_types.hpp states what each does.
#pragma once

#include <type_traits>

#include "kernels/criteria.hpp"
#include "kernels/split_types.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

constexpr double infinity = __builtin_inf();

template <class Rule, class Sum>
SplitVector<Sum> splits_at(const SplitTable<Sum>& table, std::int32_t position,
                           const Scoring& node) {
  const Sum* sums = table.left + position;
  const Doubles left_weight = Rule::weight(sums, table.stride, node);
  return {sums, table.stride, left_weight, node.weight - left_weight};
}

// `value` where both sides can be large enough, given a split somewhere from `start` to `end`.
template <class Sum>
Doubles if_allowed(Doubles value, const SplitVector<Sum>& start, const SplitVector<Sum>& end,
                   const Scoring& node) {
  const Doubles refused = broadcast(-infinity);
  if (node.min_rows > 1) {
    const std::int32_t rows = node.target_statistics;
    const Doubles fewer = min(end.left(rows), node.totals[rows] - start.left(rows));
    value = fewer >= node.min_rows ? value : refused;
  }
  return min(end.left_weight, start.right_weight) >= node.min_weight ? value : refused;
}

// Stores value_at(position) for every split as its score, and returns the highest.
template <class Sum, class ValueAt>
double fill_scores(const SplitTable<Sum>& table, ValueAt value_at) {
  Doubles best = broadcast(-infinity);
  Doubles remaining = table.size - lane_numbers<double>();
  for (std::int32_t i = 0; i < table.size; i += lanes<double>, remaining -= lanes<double>) {
    const Doubles value = value_at(i);
    const Doubles kept = remaining > 0 ? value : broadcast(-infinity);
    store(table.scores + i, kept);
    best = max(best, kept);
  }
  return highest(best);
}

template <class Sum, class Body>
double with_rule(const Scoring& node, Body body) {
  if constexpr (std::is_same_v<Sum, std::int64_t>) {
    if (node.criterion == Criterion::squared_error) {
      const bool folded = node.target_statistics == weight_sum;
      return folded ? body(SquaredError<true>{}) : body(SquaredError<false>{});
    }
  }
  if (node.criterion == Criterion::gini) return body(Gini{});
  if (node.criterion == Criterion::entropy) return body(Entropy{});
  return body(Misclassification{});
}

// The arguments are copied so that the compiler knows that storing a score leaves them unchanged.
template <class Sum>
[[gnu::flatten]] BestSplit best_split(const SplitTable<Sum>& split_table, const Scoring& scoring,
                                      double floor) {
  const SplitTable<Sum> table = split_table;
  const Scoring node = scoring;
  const double best = with_rule<Sum>(node, [&]<class Rule>(Rule) {
    return fill_scores(table, [&](std::int32_t position) {
      const SplitVector<Sum> split = splits_at<Rule>(table, position, node);
      return if_allowed(Rule::score(split, node), split, split, node);
    });
  });
  if (best < floor) return {best, 0};
  Doubles id = broadcast(infinity);
  for (std::int32_t i = 0; i < table.size; i += lanes<double>) {
    const Doubles ids = load(table.ids + i);
    id = min(id, load(table.scores + i) == best ? ids : broadcast(infinity));
  }
  return {best, lowest(id)};
}

template <class Sum>
[[gnu::flatten]] double bound_buckets(const SplitTable<Sum>& split_table, const Scoring& scoring) {
  SplitTable<Sum> table = split_table;
  --table.size;
  const Scoring node = scoring;
  return with_rule<Sum>(node, [&]<class Rule>(Rule) {
    return fill_scores(table, [&](std::int32_t position) {
      const SplitVector<Sum> start = splits_at<Rule>(table, position, node);
      const SplitVector<Sum> end = splits_at<Rule>(table, position + 1, node);
      const Doubles upper_bound = if_allowed(Rule::upper_bound(start, end, node), start, end, node);
      // Every row weighs at least 1, and a split inside a bucket needs two rows.
      return end.left_weight - start.left_weight > 1 ? upper_bound : broadcast(-infinity);
    });
  });
}

}  // namespace
}  // namespace hornbeam
