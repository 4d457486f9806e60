#include "tree/prune/prune.hpp"

#include <algorithm>
#include <queue>
#include <utility>

#include "core/require.hpp"
#include "tree/model/describe.hpp"

namespace hornbeam {
namespace {

// Splits that go together when alpha reaches their gain for each leaf that they add.
struct Link {
  double gain;
  double leaves;

  [[nodiscard]] double alpha() const { return gain / leaves; }
  bool operator<(const Link& other) const { return alpha() < other.alpha(); }
};

}  // namespace

Tree prune_by_costs(Job& job, const LinkedTree& tree, std::span<const double> costs) {
  require(std::ssize(costs) == tree.size(), "Pruning needs a cost for each node.");
  std::vector<double> least(costs.begin(), costs.end());
  std::vector<bool> is_pruned(tree.size());
  for (std::int32_t index = tree.size() - 1; index >= 0; --index) {
    if (tree.nodes[index].is_leaf()) continue;
    double below = 0;
    for (const std::int32_t child : tree.children(tree.nodes[index])) below += least[child];
    is_pruned[index] = costs[index] <= below * (1 + 1e-12);
    if (!is_pruned[index]) least[index] = below;
  }
  return with_leaves_at(job, tree, is_pruned);
}

// By the alphas themselves, so that one taken from the pruning path gives exactly its tree.
Tree prune_by_complexity(Job& job, const LinkedTree& tree, double alpha) {
  std::vector<bool> is_pruned;
  for (const double limit : pruning_alphas(job, tree)) is_pruned.push_back(limit <= alpha);
  return with_leaves_at(job, tree, is_pruned);
}

// Each subtree keeps its links in a heap. A split takes in those that would outlast it.
std::vector<double> pruning_alphas(Job& job, const LinkedTree& tree) {
  const std::vector<double> impurities = describe(job, tree, nullptr).impurities;
  std::vector<double> alphas(tree.size());
  std::vector<std::priority_queue<Link>> finished;
  for (std::int32_t index = tree.size() - 1; index >= 0; --index) {
    if (index % 1024 == 1023) job.checkpoint();
    const LinkedTree::Node& node = tree.nodes[index];
    std::priority_queue<Link> links;
    Link link{0, node.branches - 1.0};
    for (const std::int32_t child : tree.children(node)) {
      link.gain +=
          tree.nodes[child].weight / tree.nodes[0].weight * (impurities[index] - impurities[child]);
      if (finished.back().size() > links.size()) links.swap(finished.back());
      for (auto& rest = finished.back(); !rest.empty(); rest.pop()) links.push(rest.top());
      finished.pop_back();
    }
    if (!node.is_leaf()) {
      require(!std::isnan(link.gain), "The targets are too large to prune by their squares.");
      for (; !links.empty() && !(links.top() < link); links.pop()) {
        link = {link.gain + links.top().gain, link.leaves + links.top().leaves};
      }
      links.push(link);
      alphas[index] = std::max(link.alpha(), 0.0);
    }
    finished.push_back(std::move(links));
  }
  for (std::int32_t index = 1; index < tree.size(); ++index) {
    alphas[index] = std::min(alphas[index], alphas[tree.nodes[index].parent]);
  }
  return alphas;
}

}  // namespace hornbeam
