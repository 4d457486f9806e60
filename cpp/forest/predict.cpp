#include "forest/predict.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "forest/row_codes.hpp"

namespace hornbeam {
namespace {

// A block's codes stay near the processor while the trees stream past.
constexpr std::int64_t codes_per_block = 1 << 14;
constexpr std::int64_t max_block_rows = 2048;

// Walkers set off together. With few rows they come from several trees.
constexpr std::int32_t walkers_per_tile = 512;

// Walks (of one row down one tree) that repay starting a thread.
constexpr double walks_per_thread = 2048;

// The rows of one block that visit one tree, and the leaves that they reach.
struct Visit {
  std::size_t tree;
  std::int64_t first_row;
  std::span<const std::int32_t> rows;  // within the block
  const PackedNode* const* leaves;
};

// By tree, a bit for each row that was drawn. Empty when every row visits every tree.
using InBag = std::vector<std::vector<std::uint64_t>>;

class Router {
 public:
  Router(const Forest& forest, const Table& table, const InBag& in_bag)
      : forest_(forest), table_(table), in_bag_(in_bag) {}

  template <class Arrive>
  void route(Job& job, std::int64_t first_row, std::int32_t rows, const Arrive& arrive) {
    codes_.load(table_, first_row, rows);
    const std::size_t trees = forest_.trees.size();
    const std::size_t tile_trees = std::clamp<std::size_t>(walkers_per_tile / rows, 1, trees);
    const std::size_t room = tile_trees * rows;
    walkers_.reserve(room);
    stops_.reserve(room);
    rows_.reserve(room);
    starts_.reserve(tile_trees + 1);
    for (std::size_t first = 0; first < trees; first += tile_trees) {
      if (first > 0) job.checkpoint();
      const std::size_t count = std::min(tile_trees, trees - first);
      std::int32_t walking = set_off(first, count, first_row, rows);
      for (std::int32_t steps = forest_.trees[first]->usual_depth(); walking > 0; steps = 1) {
        kernels_.walk(codes_.walk_to(stops_.data()), walkers_.data(), walking, steps);
        walking = pass_wide_nodes(first, count, first_row);
      }
      for (std::size_t i = 0; i < count; ++i) {
        arrive(Visit{first + i,
                     first_row,
                     {rows_.data() + starts_[i], rows_.data() + starts_[i + 1]},
                     stops_.data() + starts_[i]});
      }
    }
  }

 private:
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
          return ((drawn[row / 64] >> (row % 64)) & 1) == 0;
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
          const bool left = std::isnan(value) ? split.missing_left : value <= split.threshold;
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
  Buffer<Walker> walkers_;
  Buffer<const PackedNode*> stops_;  // by walker
  Buffer<std::int32_t> rows_;        // by walker
  Buffer<std::uint32_t> starts_;     // by tree of the tile: its first walker
};

std::int64_t rows_per_block(std::int64_t columns) {
  // A column-major table is read a cache line of rows at a time, if memory allows.
  const std::int64_t fewest = std::clamp<std::int64_t>((1 << 22) / columns, 1, 16);
  return std::clamp(codes_per_block / columns, fewest, max_block_rows);
}

// Calls start(first_row, rows) for each block of rows, then arrive(visit) for each tree in order.
template <class Start, class Arrive>
void route(Job& job, const Forest& forest, const Table& table, const InBag& in_bag,
           const Start& start, const Arrive& arrive) {
  require(table.columns == forest.task.columns, "X has the wrong number of columns.");
  if (table.rows == 0) return;
  // Encoding 64 values costs about as much as a walk.
  const double walks_per_row = static_cast<double>(forest.trees.size()) + (table.columns / 64.0);
  const int threads =
      job.threads_for(static_cast<double>(table.rows) * walks_per_row, walks_per_thread);
  const std::int64_t most = rows_per_block(table.columns);
  const std::int64_t rounds = (table.rows + (most * threads) - 1) / (most * threads);
  const std::int64_t blocks = std::min(rounds * threads, table.rows);

  std::vector<Router> routers;
  routers.reserve(threads);
  for (int i = 0; i < threads; ++i) routers.emplace_back(forest, table, in_bag);
  const auto start_of = [&](std::int64_t block) {
    return (block * (table.rows / blocks)) + std::min(block, table.rows % blocks);
  };
  parallel_for(job, blocks, threads, [&](std::int64_t block, int worker) {
    const auto rows = static_cast<std::int32_t>(start_of(block + 1) - start_of(block));
    start(start_of(block), rows);
    routers[worker].route(job, start_of(block), rows, arrive);
  });
}

inline void add_row(double* __restrict total, const double* __restrict row, std::size_t width) {
  for (std::size_t k = 0; k < width; ++k) total[k] += row[k];
}

// Narrow rows get a loop of their own width, which unrolls. `Fixed` is 0 for any other.
template <std::size_t Fixed = 12>
void add_values(const Visit& visit, const double* values, std::size_t width, double* tallies) {
  if constexpr (Fixed > 0) {
    if (width != Fixed) return add_values<Fixed - 1>(visit, values, width, tallies);
    width = Fixed;
  }
  for (std::size_t i = 0; i < visit.rows.size(); ++i) {
    add_row(tallies + (visit.rows[i] * width), values + (visit.leaves[i]->threshold * width),
            width);
  }
}

void add_votes(const Visit& visit, const PackedTree& tree, std::size_t classes, Voting voting,
               double* tallies) {
  const std::int32_t* labels = tree.leaves().mixed_classes.data();
  const double* shares = tree.leaves().mixed_shares.data();
  for (std::size_t i = 0; i < visit.rows.size(); ++i) {
    double* row = tallies + (visit.rows[i] * classes);
    const std::size_t payload = visit.leaves[i]->threshold;
    if (payload < classes) {
      row[payload] += 1;
      continue;
    }
    const std::uint32_t begin = tree.mixed_starts()[payload - classes];
    const std::uint32_t end = tree.mixed_starts()[payload - classes + 1];
    if (voting == Voting::hard) {
      row[labels[std::max_element(shares + begin, shares + end) - shares]] += 1;
    } else {
      for (std::uint32_t entry = begin; entry < end; ++entry) row[labels[entry]] += shares[entry];
    }
  }
}

void tally_visits(Job& job, const Forest& forest, const Table& table, Voting voting,
                  const InBag& in_bag, double* tallies, std::int64_t* voters) {
  const std::int64_t width = tally_width(forest.task);
  const auto clear = [&](std::int64_t first_row, std::int32_t rows) {
    std::fill_n(tallies + (first_row * width), rows * width, 0.0);
    if (voters != nullptr) std::fill_n(voters + first_row, rows, 0);
  };
  route(job, forest, table, in_bag, clear, [&](const Visit& visit) {
    const PackedTree& tree = *forest.trees[visit.tree];
    double* block = tallies + (visit.first_row * width);
    const double* values = tree.dense_values();
    if (values == nullptr || (voting == Voting::hard && forest.task.classes > 0)) {
      add_votes(visit, tree, width, voting, block);
    } else {
      add_values(visit, values, width, block);
    }
    if (voters == nullptr) return;
    for (const std::int32_t row : visit.rows) ++voters[visit.first_row + row];
  });
}

}  // namespace

void tally(Job& job, const Forest& forest, const Table& table, Voting voting, double* tallies) {
  tally_visits(job, forest, table, voting, {}, tallies, nullptr);
}

void tally_out_of_bag(Job& job, const Forest& forest, const Table& table, Voting voting,
                      const Sampler& sampler, std::span<const std::uint32_t> seeds, double* tallies,
                      std::int64_t* voters) {
  require(seeds.size() == forest.trees.size() && sampler.rows() == table.rows,
          "Out-of-bag tallies need each tree's seed and the training table.");
  InBag in_bag(seeds.size());
  const int threads = job.threads_for(
      static_cast<double>(table.rows) * static_cast<double>(seeds.size()), 8 * walks_per_thread);
  std::vector<Buffer<std::int32_t>> scratch(threads);
  parallel_for(job, seeds.size(), threads, [&](std::size_t tree, int worker) {
    std::int32_t* counts = scratch[worker].reserve(table.rows);
    sampler.count(job, seeds[tree], counts);
    in_bag[tree].resize((table.rows + 63) / 64);
    for (std::int64_t row = 0; row < table.rows; ++row) {
      in_bag[tree][row / 64] |= std::uint64_t{counts[row] > 0 ? 1U : 0U} << (row % 64);
    }
  });
  tally_visits(job, forest, table, voting, in_bag, tallies, voters);
}

void find_leaves(Job& job, const Forest& forest, const Table& table, std::int64_t* leaves) {
  const std::size_t trees = forest.trees.size();
  const auto nothing = [](std::int64_t /*first_row*/, std::int32_t /*rows*/) {};
  route(job, forest, table, {}, nothing, [&](const Visit& visit) {
    const PackedTree& tree = *forest.trees[visit.tree];
    const std::int32_t* numbers = tree.preorder_numbers().data();
    for (std::size_t i = 0; i < visit.rows.size(); ++i) {
      leaves[((visit.first_row + visit.rows[i]) * trees) + visit.tree] =
          numbers[visit.leaves[i] - tree.root()];
    }
  });
}

}  // namespace hornbeam
