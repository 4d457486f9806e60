// Passes over a CutTable. SplitKernels in split_types.hpp states what each does.
#pragma once

#include <type_traits>

#include "kernels/criteria.hpp"
#include "kernels/split_types.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

constexpr double infinity = __builtin_inf();

template <class Rule, class Sum>
Cuts<Sum> cuts_at(const CutTable<Sum>& table, std::int32_t position, const Scoring& node) {
  const Sum* sums = table.left + position;
  const Doubles left_weight = Rule::weight(sums, table.stride, node);
  return {sums, table.stride, left_weight, node.weight - left_weight};
}

// `value` where both sides can be large enough, given a cut somewhere from `start` to `end`.
template <class Sum>
Doubles if_allowed(Doubles value, const Cuts<Sum>& start, const Cuts<Sum>& end,
                   const Scoring& node) {
  const Doubles refused = broadcast(-infinity);
  if (node.min_rows > 1) {
    const std::int32_t rows = node.target_channels;
    const Doubles fewer = min(end.left(rows), node.totals[rows] - start.left(rows));
    value = fewer >= node.min_rows ? value : refused;
  }
  return min(end.left_weight, start.right_weight) >= node.min_weight ? value : refused;
}

// Stores value_at(position) for every cut as its score, and returns the highest.
template <class Sum, class ValueAt>
double fill_scores(const CutTable<Sum>& table, ValueAt value_at) {
  Doubles best = broadcast(-infinity);
  Doubles remaining = table.cuts - lane_numbers<double>();
  for (std::int32_t i = 0; i < table.cuts; i += lanes<double>, remaining -= lanes<double>) {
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
      const bool folded = node.target_channels == weight_channel;
      return folded ? body(SquaredError<true>{}) : body(SquaredError<false>{});
    }
  }
  if (node.criterion == Criterion::gini) return body(Gini{});
  if (node.criterion == Criterion::entropy) return body(Entropy{});
  return body(Misclassification{});
}

// The arguments are copied so that the compiler knows that storing a score leaves them unchanged.
template <class Sum>
[[gnu::flatten]] BestCut best_cut(const CutTable<Sum>& cut_table, const Scoring& scoring,
                                  double floor) {
  const CutTable<Sum> table = cut_table;
  const Scoring node = scoring;
  const double best = with_rule<Sum>(node, [&]<class Rule>(Rule) {
    return fill_scores(table, [&](std::int32_t position) {
      const Cuts<Sum> cut = cuts_at<Rule>(table, position, node);
      return if_allowed(Rule::score(cut, node), cut, cut, node);
    });
  });
  if (best < floor) return {best, 0};
  Doubles name = broadcast(infinity);
  for (std::int32_t i = 0; i < table.cuts; i += lanes<double>) {
    const Doubles names = load(table.names + i);
    name = min(name, load(table.scores + i) == best ? names : broadcast(infinity));
  }
  return {best, lowest(name)};
}

template <class Sum>
[[gnu::flatten]] double bound_buckets(const CutTable<Sum>& cut_table, const Scoring& scoring) {
  CutTable<Sum> table = cut_table;
  --table.cuts;
  const Scoring node = scoring;
  return with_rule<Sum>(node, [&]<class Rule>(Rule) {
    return fill_scores(table, [&](std::int32_t position) {
      const Cuts<Sum> start = cuts_at<Rule>(table, position, node);
      const Cuts<Sum> end = cuts_at<Rule>(table, position + 1, node);
      const Doubles ceiling = if_allowed(Rule::ceiling(start, end, node), start, end, node);
      // Every row weighs at least 1, and a cut inside a bucket needs two rows.
      return end.left_weight - start.left_weight > 1 ? ceiling : broadcast(-infinity);
    });
  });
}

}  // namespace
}  // namespace hornbeam
