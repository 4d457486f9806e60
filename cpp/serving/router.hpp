// Takes one block of rows at a time down all of a forest's binary trees.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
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
        allows_infinity_(ensemble.allows_infinity),
        codes_(table, forest_.task, ensemble.allows_infinity) {
    if (swept != nullptr) sweeper_.emplace(ensemble, *swept, table);
  }

  // Null unless a sweep takes the rows all the way.
  Sweeper* sweeper() { return sweeper_ && sweeper_->forest().is_whole() ? &*sweeper_ : nullptr; }

  // Calls arrive(visit), for each row with the trees in order.
  template <class Arrive>
  void route(Job& job, std::int64_t first_row, std::int32_t rows, const Arrive& arrive) {
    route(job, first_row, rows, arrive, [](std::size_t /*trees*/, std::vector<std::int32_t>&) {});
  }

  // Between trees, walkers also call review(trees so far, rows). The rows that it erases may be
  // spared the other trees.
  template <class Arrive, class Review>
  void route(Job& job, std::int64_t first_row, std::int32_t rows, const Arrive& arrive,
             Review review) {
    if (Sweeper* whole = sweeper()) return sweep(*whole, job, first_row, rows, arrive);
    if (!sweeper_ && has_few_steps()) return descend(first_row, rows, arrive);
    load(job, first_row, rows);
    const std::size_t trees = forest_.trees.size();
    for (std::size_t first = 0; first < trees && !open_rows_.empty();) {
      if (first > 0) job.checkpoint();
      const std::size_t count =
          std::clamp<std::size_t>(walkers_per_tile / open_rows_.size(), 1, trees - first);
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
      if (first < trees) review(first, open_rows_);
    }
  }

 private:
  // Walkers set off together. With few rows they come from several trees.
  static constexpr std::size_t walkers_per_tile = 512;

  // Whether the rows' steps cost less than encoding their columns and making room for walkers.
  [[nodiscard]] bool has_few_steps() const {
    constexpr std::int64_t columns_per_step = 32;
    constexpr std::int64_t steps_per_call = 160;
    if (!in_bag_.empty() || !forest_.task.categories.empty()) return false;
    const std::int64_t steps = std::ssize(forest_.trees) * (forest_.trees[0]->usual_depth() + 1);
    const std::int64_t columns = table_.is_sparse() ? 0 : table_.columns;
    return table_.rows * (steps - (columns / columns_per_step)) < steps_per_call &&
           table_.sparse.is_sorted();
  }

  // A quicker test for the rows of one wide array, whose scan takes longer than their steps. It
  // fails on any other table.
  [[nodiscard]] bool are_finite_rows(std::int64_t first_row, std::int32_t rows) const {
    constexpr std::int32_t min_columns = 256;
    if (table_.blocks.size() != 1 || table_.columns < min_columns) return false;
    const Block& block = table_.blocks[0];
    const bool has_floats = block.dtype == Dtype::f32 && block.column_stride == sizeof(float);
    const bool has_doubles = block.dtype == Dtype::f64 && block.column_stride == sizeof(double);
    const ScanKernels& scans = kernels().scans;
    const auto scan = has_floats ? scans.are_finite_floats : scans.are_finite_doubles;
    bool finite = has_floats || has_doubles;
    for (std::int64_t row = first_row; finite && row < first_row + rows; ++row)
      finite = scan(block.data + (row * block.row_stride), block.columns);
    return finite;
  }

  // Reads only the cells that the splits ask for. Several trees step in turn, to overlap their
  // waits for memory.
  template <class Arrive>
  void descend(std::int64_t first_row, std::int32_t rows, const Arrive& arrive) {
    std::array<const PackedNode*, 16> nodes{};
    if (!allows_infinity_ && !are_finite_rows(first_row, rows))
      refuse_infinities(table_, first_row, rows);
    for (std::int32_t row = 0; row < rows; ++row) {
      for (std::size_t first = 0; first < forest_.size(); first += nodes.size()) {
        const std::size_t count = std::min(nodes.size(), forest_.size() - first);
        for (std::size_t i = 0; i < count; ++i) nodes[i] = forest_.trees[first + i]->root();
        for (bool moved = true; std::exchange(moved, false);) {
          for (std::size_t i = 0; i < count; ++i) {
            if (nodes[i]->link == LinkLayout::leaf_link) continue;
            nodes[i] = forest_.trees[first + i]->child_of(nodes[i], table_, first_row + row);
            moved = true;
          }
        }
        for (std::size_t i = 0; i < count; ++i) {
          arrive(Visit{first + i, first_row, 1, [row](std::size_t /*k*/) { return row; },
                       [leaf = nodes[i]](std::size_t /*k*/) { return leaf; }});
        }
      }
    }
  }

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

  void load(Job& job, std::int64_t first_row, std::int32_t rows) {
    codes_.load(first_row, rows);
    const std::size_t trees = forest_.size();
    const std::size_t room = std::min(trees * rows, std::max<std::size_t>(walkers_per_tile, rows));
    walkers_.reserve(room);
    stops_.reserve(room);
    rows_.resize(room);
    starts_.resize(std::min(trees, walkers_per_tile) + 1);
    open_rows_.resize(rows);
    std::iota(open_rows_.begin(), open_rows_.end(), 0);
    if (!sweeper_) return;
    sweeper_->sweep(
        job, first_row, rows,
        [rows, all = crown_ends_.reserve(trees * rows)](
            std::size_t tree, std::size_t first, std::uint32_t count, const std::uint8_t* ends) {
          std::copy_n(ends, count, all + (tree * rows) + first);
        });
  }

  void walk(std::size_t first_tree, std::size_t trees, std::int64_t first_row, std::int32_t rows) {
    const auto kernel = forest_.task.categories.empty()              ? kernels_.walk
                        : forest_.trees[first_tree]->has_many_sets() ? kernels_.walk_sets
                                                                     : kernels_.walk_categories;
    std::int32_t walking = set_off(first_tree, trees, first_row, rows);
    for (std::int32_t steps = sweeper_ ? sweeper_->forest().steps_below(first_tree)
                                       : forest_.trees[first_tree]->usual_depth();
         walking > 0; steps = 1) {
      kernel(codes_.walk_to(stops_.data()), walkers_.data(), walking, steps);
      walking = pass_wide_nodes(first_tree, trees, first_row);
    }
  }

  // Returns the number of walkers. A row whose crown ends in a leaf needs none.
  std::int32_t set_off(std::size_t first_tree, std::size_t trees, std::int64_t first_row,
                       std::int32_t rows) {
    Walker* walkers = walkers_.data();
    std::int32_t* visitors = rows_.data();
    const std::uint32_t stride = codes_.offset_of(1);
    std::uint32_t count = 0;
    std::uint32_t walking = 0;
    for (std::size_t tree = first_tree; tree < first_tree + trees; ++tree) {
      starts_[tree - first_tree] = count;
      const auto from_root = [&, root = forest_.trees[tree]->root()](auto takes_part) {
        for (const std::int32_t row : open_rows_) {
          walkers[count] = {root, row * stride, count};
          visitors[count] = row;
          count += takes_part(first_row + row) ? 1 : 0;
        }
        walking = count;
      };
      if (sweeper_) {
        const PackedNode* const* nodes = sweeper_->forest().leaves_of(tree);
        const std::uint8_t* ends = crown_ends_.data() + (tree * rows);
        const PackedNode** stops = stops_.data();
        for (const std::int32_t row : open_rows_) {
          const PackedNode* node = nodes[ends[row]];
          walkers[walking] = {node, row * stride, count};
          walking += node->link != LinkLayout::leaf_link ? 1 : 0;
          stops[count] = node;
          visitors[count++] = row;
        }
      } else if (in_bag_.empty()) {
        from_root([](std::uint64_t /*row*/) { return true; });
      } else {
        from_root(
            [drawn = in_bag_[tree].data()](std::uint64_t row) { return !was_drawn(drawn, row); });
      }
    }
    starts_[trees] = count;
    return static_cast<std::int32_t>(walking);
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
  bool allows_infinity_;
  const WalkKernels& kernels_ = kernels().walk;
  RowCodes codes_;
  std::optional<Sweeper> sweeper_;
  Buffer<Walker> walkers_;
  Buffer<const PackedNode*> stops_;      // by walker
  std::vector<std::int32_t> rows_;       // by walker
  std::vector<std::uint32_t> starts_;    // by tree of the tile: its first walker
  std::vector<std::int32_t> open_rows_;  // those that have yet to visit more trees
  Buffer<std::uint8_t> crown_ends_;      // by tree, and then by row
};

}  // namespace hornbeam
