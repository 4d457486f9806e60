#include "forest/partial_dependence.hpp"

#include <algorithm>
#include <vector>

#include "core/require.hpp"

namespace hornbeam {

void partial_dependence(Job& job, const Forest& forest, const Table& grid,
                        std::span<const std::int32_t> places, double* sums) {
  require(std::ssize(places) == forest.task.columns && std::ranges::max(places) < grid.columns,
          "The grid does not match the forest's columns.");
  const std::int64_t width = forest.task.width();
  std::fill_n(sums, grid.rows * width, 0.0);
  std::vector<RowFraction> pending;
  for (std::size_t index = 0; index < forest.size(); ++index) {
    const LinkedTree tree = forest.linked(index);
    for (std::int64_t point = 0; point < grid.rows; ++point) {
      job.checkpoint();
      for (pending.push_back({0, 1}); !pending.empty();) {
        const auto [at, fraction] = pending.back();
        pending.pop_back();
        const LinkedTree::Node& node = tree.nodes[at];
        if (node.is_leaf()) {
          tree.for_each_value(node, [&, weight = fraction](std::int32_t place, double value) {
            sums[(point * width) + place] += weight * value;
          });
        } else if (const std::int32_t place = places[node.column]; place >= 0) {
          pending.push_back({tree.child_of(node, grid.at(point, place)), fraction});
        } else {
          for (const std::int32_t child : tree.children(node))
            pending.push_back({child, fraction * tree.cover(child)});
        }
      }
    }
  }
}

}  // namespace hornbeam
