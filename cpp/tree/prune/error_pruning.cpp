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
  Pruner(const Growth& growth, Draft& draft, Pieces& pieces)
      : growth_(growth),
        draft_(draft),
        pieces_(pieces),
        class_weights_(growth.task.classes),
        errors_(draft.nodes.size()),
        weights_(draft.nodes.size()),
        sizes_(draft.nodes.size()) {}

  void collapse(PieceRange all) {
    route(0, all, [&](const Visit& visit) {
      const double as_leaf = tally(visit.pieces).errors;
      errors_[visit.node] = is_leaf(visit.node) ? as_leaf : errors_below(visit.node);
      if (errors_[visit.node] >= as_leaf - 1e-3)
        draft_.nodes[visit.node].kind = DraftNode::Kind::leaf;
      return false;
    });
  }

  void prune(PieceRange all) {
    // The simpler tree wins unless it is expected to make this many more errors.
    constexpr double allowance = 0.1 + 1e-6;
    route(0, all, [&](const Visit& visit) {
      const Tally own = tally(visit.pieces);
      const double as_leaf = errors_[visit.node] = expected_errors(own);
      weights_[visit.node] = own.weight;
      sizes_[visit.node] = visit.pieces.size;
      if (is_leaf(visit.node)) return false;
      const double as_tree = errors_below(visit.node);
      const std::int32_t heaviest = heaviest_child(visit.node);
      const double raised =
          growth_.settings.raises_subtrees ? errors_if_raised(heaviest, visit.pieces) : INFINITY;
      if (as_leaf <= std::min(as_tree, raised) + allowance) {
        draft_.nodes[visit.node].kind = DraftNode::Kind::leaf;
        return false;
      }
      errors_[visit.node] = as_tree;
      if (raised > as_tree + allowance) return false;
      draft_.nodes[visit.node] = draft_.nodes[heaviest];
      return true;
    });
  }

  Tree finish(PieceRange all) {
    Tree tree;
    const auto enter = [&](const Visit& visit) {
      if (!is_leaf(visit.node)) {
        const DraftSplit& split = split_of(visit.node);
        add_split(tree, split.column, split.threshold, false, draft_.categories_of(split));
        return true;
      }
      const bool is_empty = visit.pieces.size == 0;
      const double weight = tally(is_empty ? visit.parent_pieces : visit.pieces).weight;
      for (double& own : class_weights_) own /= weight;
      add_leaf(tree, growth_.task, visit.pieces.size, is_empty ? 0 : weight, class_weights_, 0);
      return false;
    };
    route(0, all, enter, [](const Visit& /*visit*/) { return false; });
    return tree;
  }

 private:
  struct Visit {
    std::int32_t node;
    PieceRange pieces;
    PieceRange parent_pieces;
    std::int32_t stack_size = -1;  // of the pieces, on entering
  };

  struct Tally {
    double weight;
    double errors;
  };

  // Sends pieces down from a node. Calls enter(visit) before each node's subtrees, which are
  // skipped unless it returns true, and leave(visit) after them. If that returns true, the node is
  // visited anew.
  template <class Enter, class Leave>
  void route(std::int32_t root, PieceRange pieces, const Enter& enter, const Leave& leave) {
    for (std::vector<Visit> pending{{root, pieces, pieces}}; !pending.empty();) {
      const Visit visit = pending.back();
      if (visit.stack_size >= 0) {
        pieces_.cut_back(visit.stack_size);
        pending.back().stack_size = -1;
        if (!leave(visit)) pending.pop_back();
        continue;
      }
      pending.back().stack_size = pieces_.size();
      if (!enter(visit) || is_leaf(visit.node)) continue;
      const DraftSplit& split = split_of(visit.node);
      const auto children = pieces_.deal(split, draft_.categories_of(split), visit.pieces);
      for (auto branch = static_cast<std::int32_t>(children.size()) - 1; branch >= 0; --branch) {
        pending.push_back({split.first_child + branch, children[branch], visit.pieces});
      }
    }
  }

  template <class Leave>
  void route(std::int32_t root, PieceRange pieces, const Leave& leave) {
    route(root, pieces, [](const Visit& /*visit*/) { return true; }, leave);
  }

  [[nodiscard]] bool is_leaf(std::int32_t node) const {
    return draft_.nodes[node].kind == DraftNode::Kind::leaf;
  }
  [[nodiscard]] const DraftSplit& split_of(std::int32_t node) const {
    return draft_.splits[draft_.nodes[node].index];
  }

  [[nodiscard]] std::span<const double> of_children(const std::vector<double>& values,
                                                    std::int32_t node) const {
    const DraftSplit& split = split_of(node);
    return std::span(values).subspan(split.first_child,
                                     growth_.task.branches(split.column, split.category_count));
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

  double errors_if_raised(std::int32_t node, PieceRange pieces) {
    double errors = 0;
    const auto enter = [&](const Visit& visit) {
      // A subtree that gets just the pieces that it had keeps its errors.
      const auto weights = pieces_.weights(visit.pieces);
      const bool is_same = visit.pieces.size == sizes_[visit.node] &&
                           std::abs(std::reduce(weights.begin(), weights.end()) -
                                    weights_[visit.node]) <= 1e-12 * weights_[visit.node];
      if (!is_same && !is_leaf(visit.node)) return true;
      errors += is_same ? errors_[visit.node] : expected_errors(tally(visit.pieces));
      return false;
    };
    route(node, pieces, enter, [](const Visit& /*visit*/) { return false; });
    return errors;
  }

  [[nodiscard]] double expected_errors(Tally own) const {
    return own.weight > 0 ? own.errors + added_errors(own.weight, own.errors, growth_.settings) : 0;
  }

  // Also fills class_weights_, unless there are no pieces.
  Tally tally(PieceRange range) {
    if (range.size == 0) return {};
    std::ranges::fill(class_weights_, 0);
    const std::int32_t* position = pieces_.positions(range);
    for (const double weight : pieces_.weights(range))
      class_weights_[growth_.data.labels[*position++]] += weight;
    const double weight = std::accumulate(class_weights_.begin(), class_weights_.end(), 0.0);
    return {weight, weight - std::ranges::max(class_weights_)};
  }

  const Growth& growth_;
  Draft& draft_;
  Pieces& pieces_;
  std::vector<double> class_weights_;
  std::vector<double> errors_;       // by node, of its subtree
  std::vector<double> weights_;      // by node
  std::vector<std::int32_t> sizes_;  // by node, in pieces
};

}  // namespace

Tree prune_by_errors(const Growth& growth, Draft& draft, Pieces& pieces, PieceRange all) {
  Pruner pruner(growth, draft, pieces);
  if (growth.settings.method == Method::gain_ratio) pruner.collapse(all);
  if (growth.settings.confidence > 0) pruner.prune(all);
  return pruner.finish(all);
}

}  // namespace hornbeam
