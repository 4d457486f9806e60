// Takes one block of rows at a time down all of a forest's binary trees.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "serving/predict.hpp"
#include "serving/row_codes.hpp"
#include "serving/sweeper.hpp"

namespace hornbeam {

// The rows of one block that visit one tree, and the leaves that they reach.
template <class RowOf, class LeafOf>
struct Visit {
  std::size_t tree;
  std::int64_t first_row;
  std::uint32_t size;
  RowOf row;  // of each visitor, within the block
  LeafOf leaf;
};

template <class RowOf, class LeafOf>
Visit(std::size_t, std::int64_t, std::uint32_t, RowOf, LeafOf) -> Visit<RowOf, LeafOf>;

inline bool was_drawn(const std::uint64_t* bits, std::uint64_t row) {
  return ((bits[row / 64] >> (row % 64)) & 1) != 0;
}

class Router {
 public:
  Router(const Ensemble& ensemble, const Table& table, const InBag& in_bag,
         const SweptForest* swept)
      : forest_(ensemble.forest),
        table_(table),
        in_bag_(in_bag),
        codes_(table, forest_.task, ensemble.allows_infinity) {
    if (swept != nullptr) sweeper_.emplace(ensemble, *swept, table);
  }

  // Null if the trees are walked.
  Sweeper* sweeper() { return sweeper_ ? &*sweeper_ : nullptr; }

  // Calls arrive(visit) for each tree in order.
  template <class Arrive>
  void route(Job& job, std::int64_t first_row, std::int32_t rows, const Arrive& arrive) {
    if (sweeper_) return sweep(*sweeper_, job, first_row, rows, arrive);
    codes_.load(first_row, rows);
    const std::size_t trees = forest_.trees.size();
    const std::size_t tile_trees = std::clamp<std::size_t>(walkers_per_tile / rows, 1, trees);
    const std::size_t room = tile_trees * rows;
    walkers_.reserve(room);
    stops_.reserve(room);
    rows_.reserve(room);
    starts_.reserve(tile_trees + 1);
    for (std::size_t first = 0; first < trees;) {
      if (first > 0) job.checkpoint();
      const std::size_t count = std::min(tile_trees, trees - first);
      walk(first, count, first_row, rows);
      for (std::size_t i = 0; i < count; ++i) {
        const auto leaf_of = [stops = stops_.data() + starts_[i]](std::size_t k) {
          return stops[k];
        };
        const auto row_of = [visitors = rows_.data() + starts_[i]](std::size_t k) {
          return visitors[k];
        };
        arrive(Visit{first + i, first_row, starts_[i + 1] - starts_[i], row_of, leaf_of});
      }
      first += count;
    }
  }

 private:
  // Walkers set off together. With few rows they come from several trees.
  static constexpr std::int32_t walkers_per_tile = 512;

  template <class Arrive>
  static void sweep(Sweeper& sweeper, Job& job, std::int64_t first_row, std::int32_t rows,
                    const Arrive& arrive) {
    sweeper.sweep(
        job, first_row, rows,
        [&](std::size_t tree, std::size_t first, std::uint32_t count, const std::uint8_t* leaves) {
          const auto leaf_of = [nodes = sweeper.forest().leaves_of(tree), leaves](std::size_t k) {
            return nodes[leaves[k]];
          };
          arrive(
              Visit{tree, first_row, count, [first](std::size_t k) { return first + k; }, leaf_of});
        });
  }

  void walk(std::size_t first_tree, std::size_t trees, std::int64_t first_row, std::int32_t rows) {
    const auto kernel = forest_.task.categories.empty()              ? kernels_.walk
                        : forest_.trees[first_tree]->has_many_sets() ? kernels_.walk_sets
                                                                     : kernels_.walk_categories;
    std::int32_t walking = set_off(first_tree, trees, first_row, rows);
    for (std::int32_t steps = forest_.trees[first_tree]->usual_depth(); walking > 0; steps = 1) {
      kernel(codes_.walk_to(stops_.data()), walkers_.data(), walking, steps);
      walking = pass_wide_nodes(first_tree, trees, first_row);
    }
  }

  std::int32_t set_off(std::size_t first_tree, std::size_t trees, std::int64_t first_row,
                       std::int32_t rows) {
    Walker* walkers = walkers_.data();
    std::int32_t* walker_rows = rows_.data();
    const std::uint32_t stride = codes_.offset_of(1);
    std::uint32_t count = 0;
    for (std::size_t i = 0; i < trees; ++i) {
      starts_[i] = count;
      const PackedNode* root = forest_.trees[first_tree + i]->root();
      const auto launch = [&](auto takes_part) {
        for (std::int32_t row = 0; row < rows; ++row) {
          walkers[count] = {root, row * stride, count};
          walker_rows[count] = row;
          count += takes_part(first_row + row) ? 1 : 0;
        }
      };
      if (in_bag_.empty()) {
        launch([](std::uint64_t /*row*/) { return true; });
      } else {
        launch([drawn = in_bag_[first_tree + i].data()](std::uint64_t row) {
          return !was_drawn(drawn, row);
        });
      }
    }
    starts_[trees] = count;
    return static_cast<std::int32_t>(count);
  }

  // Steps walkers past the wide nodes where they stopped, and returns how many must walk on.
  std::int32_t pass_wide_nodes(std::size_t first_tree, std::size_t trees, std::int64_t first_row) {
    const std::uint32_t wide_link = LinkLayout(table_.columns).wide_link();
    std::int32_t walking = 0;
    for (std::size_t i = 0; i < trees; ++i) {
      const PackedTree& tree = *forest_.trees[first_tree + i];
      if (!tree.has_wide_nodes()) continue;
      for (std::uint32_t index = starts_[i]; index < starts_[i + 1]; ++index) {
        const PackedNode* node = stops_[index];
        if (node->link != wide_link) continue;
        while (node->link == wide_link) {
          const WideNode& split = tree.wide(node);
          const double value = table_.at(first_row + rows_[index], split.column);
          const bool left = goes_left(value, split.threshold, split.missing_left, split.categories);
          node += split.distance + (left ? 0 : 1);
        }
        walkers_[walking++] = {node, codes_.offset_of(rows_[index]), index};
      }
    }
    return walking;
  }

  const Forest& forest_;
  const Table& table_;
  const InBag& in_bag_;
  const WalkKernels& kernels_ = kernels().walk;
  RowCodes codes_;
  std::optional<Sweeper> sweeper_;
  Buffer<Walker> walkers_;
  Buffer<const PackedNode*> stops_;  // by walker
  Buffer<std::int32_t> rows_;        // by walker
  Buffer<std::uint32_t> starts_;     // by tree of the tile: its first walker
};

}  // namespace hornbeam
