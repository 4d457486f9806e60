// A column's Shapley weight over a leaf's path is an integral over t from 0 to 1 of a product, with
// a factor cover (1 - t) + taken t for each other column on the path: `cover` is the fraction of
// the training weight that passes the column's splits, and `taken` the fraction of the row. That is
// a polynomial, so Gauss-Legendre quadrature is exact, and all leaves below a branch share its
// factors. The time is thus linear in the depth, as in Yu et al.'s Linear TreeShap (2022).

#include "serving/shap.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "core/parallel.hpp"
#include "core/steps.hpp"

namespace hornbeam {
namespace {

using Node = LinkedTree::Node;

// Rows that go down a tree together, so that the loops over them vectorise.
constexpr std::size_t group = 8;
using Group = std::array<double, group>;

constexpr double steps_per_thread = 20'000;

// An empty branch's factor must stay above 0, as it is divided by.
constexpr double min_cover = 1e-100;

struct Point {
  double place;
  double weight;
};

// Newton's method on Legendre's polynomial, from the usual estimate of each root.
std::vector<Point> quadrature(std::int32_t count) {
  std::vector<Point> points;
  for (std::int32_t i = 0; i < count; ++i) {
    double x = std::cos(std::numbers::pi * (i + 0.75) / (count + 0.5));
    double derivative = 0;
    for (int step = 0; step < 6; ++step) {
      double value = x;
      double previous = 1;
      for (std::int32_t n = 2; n <= count; ++n) {
        previous = std::exchange(value, ((((2 * n) - 1) * x * value) - ((n - 1) * previous)) / n);
      }
      derivative = count * ((x * value) - previous) / ((x * x) - 1);
      x -= value / derivative;
    }
    points.push_back({(1 + x) / 2, 1 / ((1 - (x * x)) * derivative * derivative)});
  }
  return points;
}

// What does not depend on the rows.
struct Plan {
  std::vector<std::int32_t> earlier;  // by node: the depth of the last branch above it on the same
                                      // column as its own, or 0
  std::vector<Point> points;
  std::int32_t depth = 0;

  explicit Plan(const LinkedTree& tree) : earlier(tree.size()) {
    std::vector<std::int32_t> last(tree.task.columns);
    std::vector<std::int32_t> path;
    std::int32_t distinct = 0;
    std::int32_t most = 0;
    const auto column_above = [&](std::int32_t node) {
      return tree.nodes[tree.nodes[node].parent].column;
    };
    for (std::int32_t node = 1; node < tree.size(); ++node) {
      for (; std::ssize(path) >= tree.nodes[node].depth; path.pop_back()) {
        last[column_above(path.back())] = earlier[path.back()];
        distinct -= earlier[path.back()] == 0 ? 1 : 0;
      }
      path.push_back(node);
      earlier[node] = std::exchange(last[column_above(node)], tree.nodes[node].depth);
      distinct += earlier[node] == 0 ? 1 : 0;
      most = std::max(most, distinct);
      depth = std::max(depth, tree.nodes[node].depth);
    }
    points = quadrature((most + 1) / 2);
  }
};

class Explainer {
 public:
  Explainer(const Ensemble& ensemble, double weight, const LinkedTree& tree, const Plan& plan)
      : ensemble_(ensemble),
        weight_(weight),
        tree_(tree),
        plan_(plan),
        points_(plan.points.size()),
        width_(tree.task.width()),
        steps_(plan.depth + 1),
        terms_(steps_.size() * points_),
        sums_(terms_.size() * width_) {
    // The root stands for a column that no split has tested yet.
    steps_[0].taken.fill(1);
    for (std::size_t q = 0; q < points_; ++q) {
      terms_[q].product.fill(plan.points[q].weight);
      terms_[q].inverse.fill(1);
    }
  }

  void explain(Job& job, const Table& table, std::int64_t first_row, std::size_t rows,
               double* values) {
    std::int32_t depth = 0;
    for (std::int32_t index = 0; index < tree_.size(); ++index) {
      if (index % 4096 == 4095) job.checkpoint();
      const Node& node = tree_.nodes[index];
      for (; depth >= node.depth && depth > 0; --depth) leave(depth, rows, values);
      if (index > 0) enter(++depth, index);
      if (node.is_leaf()) continue;
      std::fill_n(sums_at(depth), width_ * points_, Group{});
      for (std::size_t i = 0; i < rows; ++i) {
        steps_[depth].branches[i] = tree_.branch_of(node, table.at(first_row + i, node.column));
      }
      steps_[depth].next_branch = 0;
    }
    for (; depth > 0; --depth) leave(depth, rows, values);
  }

 private:
  // A node on the current path, and the branch that leads to it.
  struct Step {
    std::int32_t node = 0;
    double cover = 1;  // these two are of all the path's branches on this branch's column
    Group taken{};
    std::array<std::int32_t, group> branches{};  // the rows', at the node's split
    std::int32_t next_branch = 0;
  };

  // At one point of the quadrature.
  struct Terms {
    Group product;  // of all the path's factors, times the point's weight
    Group inverse;  // of this column's factor
    Group effect;   // (taken - cover) / factor
  };

  Group* sums_at(std::size_t depth) { return sums_.data() + (depth * width_ * points_); }

  void enter(std::size_t depth, std::int32_t node) {
    Step& parent = steps_[depth - 1];
    const std::size_t before = plan_.earlier[node];
    const std::int32_t branch = parent.next_branch++;
    const double fraction = tree_.cover(node);
    const double cover = std::max(steps_[before].cover * fraction, min_cover);
    Group taken = steps_[before].taken;
    for (std::size_t i = 0; i < group; ++i) {
      const std::int32_t chosen = parent.branches[i];
      taken[i] *= (chosen == branch ? 1 : 0) + (chosen == LinkedTree::all_branches ? fraction : 0);
    }
    steps_[depth].node = node;
    steps_[depth].cover = cover;
    steps_[depth].taken = taken;
    for (std::size_t q = 0; q < points_; ++q) {
      const double t = plan_.points[q].place;
      const Group product = terms_[((depth - 1) * points_) + q].product;
      const Group undo = terms_[(before * points_) + q].inverse;
      Terms& terms = terms_[(depth * points_) + q];
      for (std::size_t i = 0; i < group; ++i) {
        const double factor = (cover * (1 - t)) + (taken[i] * t);
        terms.product[i] = product[i] * (undo[i] * factor);
        terms.inverse[i] = 1 / factor;
        terms.effect[i] = (taken[i] - cover) * terms.inverse[i];
      }
    }
  }

  // A branch's effect replaces that of the one before it on the same column, for all below it.
  void leave(std::size_t depth, std::size_t rows, double* values) {
    const Node& node = tree_.nodes[steps_[depth].node];
    const Terms* terms = terms_.data() + (depth * points_);
    const Terms* before = terms_.data() + (plan_.earlier[steps_[depth].node] * points_);
    const std::size_t scores = ensemble_.width();
    values += tree_.nodes[node.parent].column * scores;
    const auto pass_up = [&](std::size_t place, const auto& sums_of) {
      Group total{};
      Group* above = sums_at(depth - 1) + (place * points_);
      for (std::size_t q = 0; q < points_; ++q) {
        const Group below = sums_of(q);
        Group raised = above[q];
        for (std::size_t i = 0; i < group; ++i) {
          total[i] += below[i] * (terms[q].effect[i] - before[q].effect[i]);
          raised[i] += below[i];
        }
        above[q] = raised;
      }
      for (std::size_t i = 0; i < rows; ++i)
        values[(i * tree_.task.columns * scores) + place] += total[i];
    };
    if (node.is_leaf()) {
      return for_each_weighted_value(node, [&](std::size_t place, double value) {
        pass_up(place, [&](std::size_t q) {
          Group products = terms[q].product;
          for (double& product : products) product *= value;
          return products;
        });
      });
    }
    for (std::size_t place = 0; place < width_; ++place) {
      const Group* sums = sums_at(depth) + (place * points_);
      const bool is_absent =
          std::all_of(sums, sums + points_, [](const Group& sum) { return sum == Group{}; });
      if (!is_absent) pass_up(place, [&](std::size_t q) { return sums[q]; });
    }
  }

  template <class Visit>
  void for_each_weighted_value(const Node& leaf, const Visit& visit) const {
    std::size_t heaviest = 0;
    double most = 0;
    tree_.for_each_value(leaf, [&](std::size_t place, double value) {
      if (!ensemble_.votes) visit(place, weight_ * value);
      if (value > most) heaviest = place;
      most = std::max(most, value);
    });
    if (ensemble_.votes) visit(heaviest, weight_);
  }

  const Ensemble& ensemble_;
  double weight_;
  const LinkedTree& tree_;
  const Plan& plan_;
  std::size_t points_;
  std::size_t width_;
  std::vector<Step> steps_;   // by depth
  std::vector<Terms> terms_;  // by depth and point
  std::vector<Group> sums_;   // by depth, place and point: the leaves' values times their products
};

}  // namespace

void shap_values(Job& job, const Ensemble& ensemble, const Table& table, double* values) {
  const Forest& forest = ensemble.forest;
  check(ensemble, table);
  if (!ensemble.allows_infinity) refuse_infinities(table, 0, table.rows);
  const auto row_size = static_cast<std::int64_t>(table.columns * ensemble.width());
  fill_zeros(job, values, static_cast<std::ptrdiff_t>(table.rows * row_size));
  const auto groups = static_cast<std::size_t>((table.rows + group - 1) / group);
  for (std::size_t index = 0; index < forest.size(); ++index) {
    job.checkpoint();
    const LinkedTree tree = forest.linked(index);
    const Plan plan(tree);
    const int threads =
        job.threads_for(static_cast<double>(table.rows) * tree.size(), steps_per_thread);
    std::vector<Explainer> explainers(threads,
                                      Explainer(ensemble, ensemble.weight_of(index), tree, plan));
    parallel_for(job, groups, threads, [&](std::size_t task, int worker) {
      const auto first = static_cast<std::int64_t>(task * group);
      const auto rows = static_cast<std::size_t>(std::min<std::int64_t>(group, table.rows - first));
      explainers[worker].explain(job, table, first, rows,
                                 values + (first * row_size) + ensemble.first_score_of(index));
    });
  }
  const auto trees = static_cast<double>(forest.size());
  for (double& value : std::span(values, ensemble.averages ? table.rows * row_size : 0))
    value /= trees;
}

}  // namespace hornbeam
