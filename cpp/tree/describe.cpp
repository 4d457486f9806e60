#include "tree/describe.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>

namespace hornbeam {
namespace {

// The two classes below keep a stack with the statistics of finished subtrees. Nodes are visited
// last to first, so a split finds its left child on top and its right child beneath.

class ClassStack {
 public:
  ClassStack(const Leaves& leaves, const Task& task)
      : leaves_(leaves), task_(task), entry_(leaves.mixed_classes.size()) {}

  void push(std::size_t leaf) {
    weights_.resize(weights_.size() + task_.classes);
    const std::int32_t label = leaves_.labels[leaf];
    if (label >= 0) top()[label] = leaves_.weights[leaf];
    for (std::int32_t i = label; i < 0; ++i) {
      --entry_;
      top()[leaves_.mixed_classes[entry_]] = leaves_.mixed_shares[entry_] * leaves_.weights[leaf];
    }
  }

  void merge(double /*left_share*/, double /*right_share*/) {
    const std::span<double> left = top();
    double* right = left.data() - task_.classes;
    std::transform(left.begin(), left.end(), right, right, std::plus{});
    weights_.resize(weights_.size() - task_.classes);
  }

  double impurity(double weight) {
    if (task_.criterion == Criterion::misclassification) {
      return std::max(0.0, 1 - (*std::max_element(top().begin(), top().end()) / weight));
    }
    double total = 0;
    for (const double own : top()) {
      if (own == 0) continue;
      const double share = own / weight;
      total += share * (task_.criterion == Criterion::gini ? 1 - share : -std::log2(share));
    }
    return total > 0 ? total : 0;
  }

  [[nodiscard]] static double in_user_units(double impurity) { return impurity; }

  void write_value(double* values, std::size_t node, double weight) {
    std::transform(top().begin(), top().end(), values + (node * task_.classes),
                   [&](double own) { return own / weight; });
  }

 private:
  std::span<double> top() { return std::span(weights_).last(task_.classes); }

  const Leaves& leaves_;
  const Task& task_;
  std::size_t entry_;
  std::vector<double> weights_;
};

class MomentStack {
 public:
  explicit MomentStack(const Leaves& leaves) : leaves_(leaves) {
    const auto [low, high] = std::minmax_element(leaves.means.begin(), leaves.means.end());
    const double widest = *std::max_element(leaves.deviations.begin(), leaves.deviations.end());
    const double spread = std::max((*high / 2) - (*low / 2), widest);
    if (spread > 0) unit_ = spread;
  }

  void push(std::size_t leaf) {
    const double deviation = leaves_.deviations[leaf] / unit_;
    stack_.push_back({leaves_.means[leaf], deviation * deviation});
  }

  void merge(double left_share, double right_share) {
    const Moments left = stack_.back();
    stack_.pop_back();
    Moments& right = stack_.back();
    const double gap = (left.mean - right.mean) / unit_;
    right = {(left_share * left.mean) + (right_share * right.mean),
             (left_share * left.variance) + (right_share * right.variance) +
                 (left_share * right_share * gap * gap)};
  }

  [[nodiscard]] double impurity(double /*weight*/) const { return stack_.back().variance; }
  [[nodiscard]] double in_user_units(double impurity) const { return impurity * unit_ * unit_; }

  void write_value(double* values, std::size_t node, double /*weight*/) const {
    values[node] = stack_.back().mean;
  }

 private:
  struct Moments {
    double mean;
    double variance;  // in units of unit_ squared, so that it neither overflows nor vanishes
  };

  const Leaves& leaves_;
  double unit_ = 1;
  std::vector<Moments> stack_;
};

template <class Stack>
Description describe_with(Job& job, Stack stack, const Tree& tree, const Task& task,
                          double* values) {
  const std::size_t size = tree.columns.size();
  Description nodes;
  nodes.left.assign(size, -1);
  nodes.right.assign(size, -1);
  nodes.columns.assign(size, -2);
  nodes.thresholds.assign(size, -2);
  nodes.missing_left.resize(size);
  nodes.rows.resize(size);
  nodes.weights.resize(size);
  nodes.impurities.resize(size);
  nodes.importances.resize(task.columns);

  struct Subtree {
    std::int64_t root;
    std::int64_t depth;
  };
  std::vector<Subtree> finished;
  std::size_t split = tree.thresholds.size();
  std::size_t leaf = split + 1;
  for (auto node = static_cast<std::int64_t>(size) - 1; node >= 0; --node) {
    if (node % 1024 == 0) job.checkpoint();
    double& weight = nodes.weights[node];
    if (tree.columns[node] == Tree::leaf) {
      stack.push(--leaf);
      nodes.rows[node] = tree.leaves.rows[leaf];
      weight = tree.leaves.weights[leaf];
      nodes.impurities[node] = stack.impurity(weight);
      finished.push_back({node, 0});
    } else {
      const auto [left, left_depth] = finished.back();
      finished.pop_back();
      const auto [right, right_depth] = finished.back();
      finished.back() = {node, 1 + std::max(left_depth, right_depth)};
      nodes.left[node] = left;
      nodes.right[node] = right;
      nodes.columns[node] = tree.columns[node];
      nodes.thresholds[node] = tree.thresholds[--split];
      nodes.missing_left[node] = tree.missing_left[split];
      nodes.rows[node] = nodes.rows[left] + nodes.rows[right];
      weight = nodes.weights[left] + nodes.weights[right];
      stack.merge(nodes.weights[left] / weight, nodes.weights[right] / weight);
      const double impurity = nodes.impurities[node] = stack.impurity(weight);
      const double decrease = (nodes.weights[left] * (impurity - nodes.impurities[left])) +
                              (nodes.weights[right] * (impurity - nodes.impurities[right]));
      // A decrease within rounding of 0 is 0: normalising could otherwise make it everything.
      if (decrease > 1e-14 * weight * impurity) nodes.importances[tree.columns[node]] += decrease;
    }
    if (values != nullptr) stack.write_value(values, node, weight);
  }

  nodes.depth = finished.back().depth;
  for (double& impurity : nodes.impurities) impurity = stack.in_user_units(impurity);
  const double total = std::accumulate(nodes.importances.begin(), nodes.importances.end(), 0.0);
  if (total > 0) {
    for (double& importance : nodes.importances) importance /= total;
  }
  return nodes;
}

}  // namespace

Description describe(Job& job, const Tree& tree, const Task& task, double* values) {
  if (task.classes == 0) return describe_with(job, MomentStack(tree.leaves), tree, task, values);
  return describe_with(job, ClassStack(tree.leaves, task), tree, task, values);
}

}  // namespace hornbeam
