#include "tree/model/describe.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>
#include <span>

#include "tree/model/impurity.hpp"

namespace hornbeam {
namespace {

using Node = LinkedTree::Node;

// The two classes below keep a stack with the statistics of finished subtrees. Nodes are visited
// last to first, so a split finds its children on top.

class ClassStack {
 public:
  explicit ClassStack(const LinkedTree& tree) : tree_(tree), task_(tree.task) {}

  void push(const Node& leaf) {
    weights_.resize(weights_.size() + task_.classes);
    tree_.for_each_value(leaf, [&](std::int32_t label, double fraction) {
      // Counts come back whole, so that equal ones stay equal.
      const double weight = fraction * leaf.weight;
      const double whole = std::round(weight);
      top()[label] = std::abs(weight - whole) < 1e-14 * weight ? whole : weight;
    });
  }

  void merge(double /*top_weight*/, double /*next_weight*/) {
    const std::span<double> upper = top();
    double* lower = upper.data() - task_.classes;
    std::transform(upper.begin(), upper.end(), lower, lower, std::plus{});
    weights_.resize(weights_.size() - task_.classes);
  }

  double impurity(double weight) {
    return class_impurity(task_.criterion, top(), weight) / task_.outputs;
  }

  void clear() { weights_.clear(); }

  void write_values(double* values, double weight) {
    std::ranges::transform(top(), values,
                           [&](double entry) { return weight > 0 ? entry / weight : 0; });
  }

 private:
  std::span<double> top() { return std::span(weights_).last(task_.classes); }

  const LinkedTree& tree_;
  const Task& task_;
  std::vector<double> weights_;
};

// Each entry is the outputs' means and then their mean variance. That is in a unit of its own, so
// that it neither overflows nor vanishes.
class MomentStack {
 public:
  explicit MomentStack(const LinkedTree& tree) : tree_(tree), outputs_(tree.task.outputs) {
    const Leaves& leaves = tree.tree.leaves;
    double spread = std::ranges::max(leaves.deviations);
    for (std::size_t i = 0; i < leaves.means.size(); ++i) {
      spread = std::max(spread, std::abs((leaves.means[i] / 2) - (leaves.means[i % outputs_] / 2)));
    }
    if (spread > 0) unit_ = spread;
  }

  void push(const Node& leaf) {
    tree_.for_each_value(leaf,
                         [&](std::int32_t /*output*/, double mean) { stack_.push_back(mean); });
    const double deviation = tree_.tree.leaves.deviations[leaf.index] / unit_;
    stack_.push_back(deviation * deviation);
  }

  void merge(double top_weight, double next_weight) {
    const double upper_fraction = top_weight / (top_weight + next_weight);
    const double lower_fraction = next_weight / (top_weight + next_weight);
    const double* upper = top();
    double* lower = top() - (outputs_ + 1);
    double distances = 0;
    for (std::size_t k = 0; k <= outputs_; ++k) {
      const double distance = k < outputs_ ? (upper[k] - lower[k]) / unit_ : 0;
      distances += distance * distance;
      lower[k] = (upper_fraction * upper[k]) + (lower_fraction * lower[k]);
    }
    lower[outputs_] += upper_fraction * lower_fraction * distances / static_cast<double>(outputs_);
    stack_.resize(stack_.size() - (outputs_ + 1));
  }

  [[nodiscard]] double impurity(double /*weight*/) const { return stack_.back(); }
  [[nodiscard]] double unit() const { return unit_; }
  void clear() { stack_.clear(); }
  void write_values(double* values, double /*weight*/) { std::copy_n(top(), outputs_, values); }

 private:
  double* top() { return stack_.data() + stack_.size() - (outputs_ + 1); }

  const LinkedTree& tree_;
  std::size_t outputs_;
  double unit_ = 1;
  std::vector<double> stack_;
};

class NodeStatistics {
 public:
  NodeStatistics(Job& job, const LinkedTree& tree) : job_(job), tree_(tree), classes_(tree) {
    if (tree.task.classes == 0 && tree.tree.node_values.empty()) moments_.emplace(tree);
  }

  // Impurities are in the square of this.
  [[nodiscard]] double unit() const { return moments_ ? moments_->unit() : 1; }

  // Calls report(index, impurity, write_values) for each node of a subtree, children first.
  template <class Report>
  void visit(std::int32_t root, const Report& report) {
    if (moments_) return rebuild(*moments_, root, report);
    if (tree_.tree.node_values.empty()) return rebuild(classes_, root, report);
    const std::size_t width = tree_.task.width();
    for (std::int32_t index = tree_.nodes[root].end - 1; index >= root; --index) {
      report(index, tree_.tree.node_impurities[index], [&](double* values) {
        std::copy_n(tree_.tree.node_values.data() + (index * width), width, values);
      });
    }
  }

 private:
  template <class Stack, class Report>
  void rebuild(Stack& stack, std::int32_t root, const Report& report) {
    stack.clear();
    for (std::int32_t index = tree_.nodes[root].end - 1; index >= root; --index) {
      if (index % 1024 == 1023) job_.checkpoint();
      const Node& node = tree_.nodes[index];
      if (node.is_leaf()) stack.push(node);
      double merged = 0;
      for (const std::int32_t child : tree_.children(node)) {
        if (child != index + 1) stack.merge(merged, tree_.nodes[child].weight);
        merged += tree_.nodes[child].weight;
      }
      report(index, stack.impurity(node.weight), [&](double* values) {
        stack.write_values(values, node.weight);
        if (!node.is_leaf()) return;
        tree_.for_each_value(node,
                             [&](std::int32_t place, double entry) { values[place] = entry; });
      });
    }
  }

  Job& job_;
  const LinkedTree& tree_;
  ClassStack classes_;
  std::optional<MomentStack> moments_;
};

}  // namespace

Description describe(Job& job, const LinkedTree& tree, double* values) {
  Description found{std::vector<double>(tree.size()), std::vector<double>(tree.task.columns)};
  NodeStatistics statistics(job, tree);
  // Weights in a unit near their total, so that no product with an impurity overflows or vanishes.
  const double total_weight = tree.nodes[0].weight;
  const double unit = total_weight > 0 ? std::ldexp(1.0, std::ilogb(total_weight)) : 1;
  statistics.visit(0, [&](std::ptrdiff_t index, double impurity, const auto& write_values) {
    found.impurities[index] = impurity;
    if (values != nullptr) write_values(values + (index * tree.task.width()));
    const Node& node = tree.nodes[index];
    double decrease = 0;
    for (const std::int32_t child : tree.children(node)) {
      decrease += tree.nodes[child].weight / unit * (impurity - found.impurities[child]);
    }
    // A decrease within rounding of 0 is 0: normalising could otherwise make it everything.
    if (decrease > 1e-14 * (node.weight / unit) * impurity)
      found.importances[node.column] += decrease;
  });
  for (double& impurity : found.impurities)
    impurity = impurity * statistics.unit() * statistics.unit();
  const double total = std::accumulate(found.importances.begin(), found.importances.end(), 0.0);
  if (total > 0) {
    for (double& importance : found.importances) importance /= total;
  }
  // Recorded squares of huge or tiny targets are out of range, but the leaves' values are not.
  if (tree.task.criterion == Criterion::squared_error && !tree.tree.node_values.empty() &&
      !std::isnormal(found.impurities[0])) {
    LinkedTree unrecorded = tree;
    unrecorded.tree.node_values.clear();
    found.importances = describe(job, unrecorded, nullptr).importances;
  }
  return found;
}

Tree with_leaves_at(Job& job, const LinkedTree& tree, const std::vector<bool>& is_pruned) {
  const std::size_t width = tree.task.width();
  const bool is_recorded = !tree.tree.node_values.empty();
  NodeStatistics statistics(job, tree);
  std::vector<double> values(width);
  Tree pruned;
  for (std::int32_t index = 0; index < tree.size();) {
    const Node& node = tree.nodes[index];
    if (is_recorded) {
      const auto recorded = std::span(tree.tree.node_values).subspan(index * width, width);
      pruned.node_values.insert(pruned.node_values.end(), recorded.begin(), recorded.end());
      pruned.node_impurities.push_back(tree.tree.node_impurities[index]);
    }
    if (!node.is_leaf() && !is_pruned[index]) {
      add_split(pruned, node.column, tree.tree.thresholds[node.index],
                tree.tree.missing_left[node.index] != 0, tree.categories(node));
      ++index;
      continue;
    }
    statistics.visit(index, [&](std::int32_t visited, double impurity, const auto& write_values) {
      if (visited != index) return;
      write_values(values.data());
      const auto rows = static_cast<std::int32_t>(std::min<std::int64_t>(node.rows, INT32_MAX));
      const double deviation = is_recorded ? 0 : std::sqrt(impurity) * statistics.unit();
      add_leaf(pruned, tree.task, rows, node.weight, values, deviation);
    });
    index = node.end;
  }
  return pruned;
}

}  // namespace hornbeam
