#include "tree/prune/error_pruning.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace hornbeam {
namespace {

// How many more than `errors` of this weight could be wrong: the upper end of a binomial interval.
double added_errors(double weight, double errors, const TreeSettings& settings) {
  if (errors < 1) {
    // The normal approximation fails here, so interpolate from the exact value for no errors.
    const double none = weight * (1 - std::pow(settings.confidence, 1 / weight));
    return none + (errors * (added_errors(weight, 1, settings) - none));
  }
  if (errors + 0.5 >= weight) return std::max(weight - errors, 0.0);
  const double z = settings.confidence_deviations;
  const double rate = (errors + 0.5) / weight;
  const double spread =
      z * std::sqrt((rate * (1 - rate) / weight) + (z * z / (4 * weight * weight)));
  return (weight * (rate + (z * z / (2 * weight)) + spread) / (1 + (z * z / weight))) - errors;
}

class Pruner {
 public:
  Pruner(const BuildContext& context, GrowingTree& growing, FractionalRows& fractional)
      : context_(context),
        tree_(growing),
        fractional_(fractional),
        class_weights_(context.task.classes),
        errors_(growing.nodes.size()),
        weights_(growing.nodes.size()),
        sizes_(growing.nodes.size()) {}

  void collapse(RowRange all) {
    route(0, all, always, [&](const Visit& visit) {
      const double as_leaf = as_a_leaf(visit.range).errors;
      errors_[visit.node] = is_leaf(visit.node) ? as_leaf : errors_below(visit.node);
      if (errors_[visit.node] >= as_leaf - 1e-3)
        tree_.nodes[visit.node].kind = GrowingNode::Kind::leaf;
      return false;
    });
  }

  void prune(RowRange all) {
    // The simpler tree wins unless it is expected to make this many more errors.
    constexpr double allowance = 0.1 + 1e-6;
    route(0, all, always, [&](const Visit& visit) {
      const LeafErrors leaf = as_a_leaf(visit.range);
      const double as_leaf = errors_[visit.node] = expected_errors(leaf);
      weights_[visit.node] = leaf.weight;
      sizes_[visit.node] = visit.range.size;
      if (is_leaf(visit.node)) return false;
      const double as_tree = errors_below(visit.node);
      const std::int32_t heaviest = heaviest_child(visit.node);
      const double raised =
          context_.settings.raises_subtrees ? errors_if_raised(heaviest, visit.range) : INFINITY;
      if (as_leaf <= std::min(as_tree, raised) + allowance) {
        tree_.nodes[visit.node].kind = GrowingNode::Kind::leaf;
        return false;
      }
      errors_[visit.node] = as_tree;
      if (raised > as_tree + allowance) return false;
      tree_.nodes[visit.node] = tree_.nodes[heaviest];
      return true;
    });
  }

  Tree finish(RowRange all) {
    Tree tree;
    const auto enter = [&](const Visit& visit) {
      if (!is_leaf(visit.node)) {
        const GrowingSplit& split = split_of(visit.node);
        add_split(tree, split.column, split.threshold, false, tree_.categories_of(split));
        return true;
      }
      const bool is_empty = visit.range.size == 0;
      const double weight = as_a_leaf(is_empty ? visit.parent_range : visit.range).weight;
      for (double& of_class : class_weights_) of_class /= weight;
      add_leaf(tree, context_.task, visit.range.size, is_empty ? 0 : weight, class_weights_, 0);
      return false;
    };
    route(0, all, enter, never);
    return tree;
  }

 private:
  struct Visit {
    std::int32_t node;
    RowRange range;
    RowRange parent_range;
    std::int32_t stack_size = -1;  // of the rows, on entering
  };

  struct LeafErrors {
    double weight;
    double errors;
  };

  static bool always(const Visit& /*visit*/) { return true; }
  static bool never(const Visit& /*visit*/) { return false; }

  // Sends rows down from a node. Calls enter(visit) before each node's subtrees, which are
  // skipped unless it returns true, and leave(visit) after them. If that returns true, the node is
  // visited anew.
  template <class Enter, class Leave>
  void route(std::int32_t root, RowRange range, const Enter& enter, const Leave& leave) {
    for (std::vector<Visit> pending{{root, range, range}}; !pending.empty();) {
      const Visit visit = pending.back();
      if (visit.stack_size >= 0) {
        fractional_.truncate(visit.stack_size);
        pending.back().stack_size = -1;
        if (!leave(visit)) pending.pop_back();
        continue;
      }
      pending.back().stack_size = fractional_.size();
      if (!enter(visit) || is_leaf(visit.node)) continue;
      const GrowingSplit& split = split_of(visit.node);
      const auto children = fractional_.distribute(split, tree_.categories_of(split), visit.range);
      for (auto branch = static_cast<std::int32_t>(children.size()) - 1; branch >= 0; --branch) {
        pending.push_back({split.first_child + branch, children[branch], visit.range});
      }
    }
  }

  [[nodiscard]] bool is_leaf(std::int32_t node) const {
    return tree_.nodes[node].kind == GrowingNode::Kind::leaf;
  }
  [[nodiscard]] const GrowingSplit& split_of(std::int32_t node) const {
    return tree_.splits[tree_.nodes[node].index];
  }

  [[nodiscard]] std::span<const double> of_children(const std::vector<double>& values,
                                                    std::int32_t node) const {
    const GrowingSplit& split = split_of(node);
    return std::span(values).subspan(split.first_child,
                                     context_.task.branches(split.column, split.category_count));
  }

  [[nodiscard]] double errors_below(std::int32_t node) const {
    const auto errors = of_children(errors_, node);
    return std::accumulate(errors.begin(), errors.end(), 0.0);
  }

  // The last among equals.
  [[nodiscard]] std::int32_t heaviest_child(std::int32_t node) const {
    const auto weights = of_children(weights_, node);
    std::size_t heaviest = 0;
    for (std::size_t i = 1; i < weights.size(); ++i) {
      if (weights[i] > weights[heaviest] - 1e-6) heaviest = i;
    }
    return split_of(node).first_child + static_cast<std::int32_t>(heaviest);
  }

  double errors_if_raised(std::int32_t node, RowRange range) {
    double errors = 0;
    const auto enter = [&](const Visit& visit) {
      // A subtree that gets just the rows that it had keeps its errors.
      const auto weights = fractional_.weights(visit.range);
      const bool is_same = visit.range.size == sizes_[visit.node] &&
                           std::abs(std::reduce(weights.begin(), weights.end()) -
                                    weights_[visit.node]) <= 1e-12 * weights_[visit.node];
      if (!is_same && !is_leaf(visit.node)) return true;
      errors += is_same ? errors_[visit.node] : expected_errors(as_a_leaf(visit.range));
      return false;
    };
    route(node, range, enter, never);
    return errors;
  }

  [[nodiscard]] double expected_errors(LeafErrors leaf) const {
    return leaf.weight > 0 ? leaf.errors + added_errors(leaf.weight, leaf.errors, context_.settings)
                           : 0;
  }

  // Also fills class_weights_, unless there are no rows.
  LeafErrors as_a_leaf(RowRange range) {
    if (range.size == 0) return {};
    std::ranges::fill(class_weights_, 0);
    const std::int32_t* position = fractional_.positions(range);
    for (const double weight : fractional_.weights(range))
      class_weights_[context_.data.labels[*position++]] += weight;
    const double weight = std::accumulate(class_weights_.begin(), class_weights_.end(), 0.0);
    return {weight, weight - std::ranges::max(class_weights_)};
  }

  const BuildContext& context_;
  GrowingTree& tree_;
  FractionalRows& fractional_;
  std::vector<double> class_weights_;
  std::vector<double> errors_;       // by node, of its subtree
  std::vector<double> weights_;      // by node
  std::vector<std::int32_t> sizes_;  // by node, in rows
};

}  // namespace

Tree prune_by_errors(const BuildContext& context, GrowingTree& growing, FractionalRows& fractional,
                     RowRange all) {
  Pruner pruner(context, growing, fractional);
  if (context.settings.method == Method::gain_ratio) pruner.collapse(all);
  if (context.settings.confidence > 0) pruner.prune(all);
  return pruner.finish(all);
}

}  // namespace hornbeam
