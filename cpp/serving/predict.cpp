#include "serving/predict.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "serving/router.hpp"

namespace hornbeam {
namespace {

// A block's codes stay near the processor while the trees stream past.
constexpr std::int64_t codes_per_block = 1 << 14;
constexpr std::int64_t max_block_rows = 2048;

// Walks (of one row down one tree) that repay starting a thread.
constexpr double walks_per_thread = 2048;

std::int64_t rows_per_block(std::int64_t columns) {
  // A column-major table is read a cache line of rows at a time, if memory allows.
  const std::int64_t fewest = std::clamp<std::int64_t>((1 << 22) / columns, 1, 16);
  return std::clamp(codes_per_block / columns, fewest, max_block_rows);
}

// Calls body(router, first_row, rows) for each block of rows.
template <class Body>
void for_each_block(Job& job, const Forest& forest, const Table& table, const InBag& in_bag,
                    const Body& body) {
  check(table, forest.task);
  if (table.rows == 0) return;
  // Encoding 64 values costs about as much as a walk.
  const double walks_per_row =
      static_cast<double>(forest.trees.size()) + (table.is_sparse() ? 0 : table.columns / 64.0);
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
    body(routers[worker], start_of(block), rows);
  });
}

inline void add_row(double* __restrict total, const double* __restrict row, std::size_t width,
                    double weight) {
  for (std::size_t k = 0; k < width; ++k) total[k] += weight * row[k];
}

// Narrow rows get a loop of their own width, which unrolls. `Fixed` is 0 for any other.
template <std::size_t Fixed = 12>
void add_values(const auto visit, const double* values, std::size_t width, double weight,
                double* tallies) {
  if constexpr (Fixed > 0) {
    if (width != Fixed) return add_values<Fixed - 1>(visit, values, width, weight, tallies);
    width = Fixed;
  }
  for (std::size_t i = 0; i < visit.size; ++i) {
    add_row(tallies + (visit.row(i) * width), values + (visit.leaf(i)->threshold * width), width,
            weight);
  }
}

void add_votes(const auto visit, const PackedTree& tree, std::size_t classes, Voting voting,
               double weight, double* tallies) {
  if (voting == Voting::hard && !tree.majorities().empty()) {
    const std::uint16_t* majorities = tree.majorities().data();
    for (std::size_t i = 0; i < visit.size; ++i) {
      tallies[(visit.row(i) * classes) + majorities[visit.leaf(i)->threshold]] += weight;
    }
    return;
  }
  const std::int32_t* labels = tree.leaves().mixed_classes.data();
  const double* shares = tree.leaves().mixed_shares.data();
  for (std::size_t i = 0; i < visit.size; ++i) {
    double* row = tallies + (visit.row(i) * classes);
    const std::size_t payload = visit.leaf(i)->threshold;
    if (payload < classes) {
      row[payload] += weight;
      continue;
    }
    const std::uint32_t begin = tree.mixed_starts()[payload - classes];
    const std::uint32_t end = tree.mixed_starts()[payload - classes + 1];
    for (std::uint32_t entry = begin; entry < end; ++entry)
      row[labels[entry]] += weight * shares[entry];
  }
}

struct Ballot {
  Voting voting;
  std::span<const double> tree_weights;
  const InBag& in_bag;
  double* tallies;
  std::int64_t* voters;  // may be null

  [[nodiscard]] double weight_of(std::size_t tree) const {
    return tree_weights.empty() ? 1 : tree_weights[tree];
  }
};

void tally_multiway(Job& job, const Forest& forest, const Table& table, const Ballot& ballot,
                    std::int64_t first_row, std::int32_t rows) {
  const std::size_t classes = forest.task.classes;
  std::vector<double> shares(classes);
  std::vector<RowFraction> pending;
  std::vector<std::int32_t> stops(rows);
  for (std::size_t index = 0; index < forest.trees.size(); ++index) {
    job.checkpoint();
    const double weight = ballot.weight_of(index);
    const LinkedTree& tree = *forest.trees[index]->multiway();
    tree.descend(table, first_row, stops);
    for (std::int64_t row = first_row; row < first_row + rows; ++row) {
      if (!ballot.in_bag.empty() && was_drawn(ballot.in_bag[index].data(), row)) continue;
      std::ranges::fill(shares, 0);
      tree.add_values(table, row, stops[row - first_row], pending, shares.data());
      double* own = ballot.tallies + (row * classes);
      if (ballot.voting == Voting::hard) {
        own[std::ranges::max_element(shares) - shares.begin()] += weight;
      } else {
        add_row(own, shares.data(), classes, weight);
      }
      if (ballot.voters != nullptr) ++ballot.voters[row];
    }
  }
}

void count(Job& job, const Forest& forest, const Table& table, const Ballot& ballot) {
  const std::int64_t width = forest.task.width();
  const bool is_hard = ballot.voting == Voting::hard && forest.task.classes > 0;
  require(!is_hard || forest.task.outputs == 1, "voting=\"hard\" needs a target of one column.");
  for_each_block(job, forest, table, ballot.in_bag,
                 [&](Router& router, std::int64_t first_row, std::int32_t rows) {
                   double* block = ballot.tallies + (first_row * width);
                   std::fill_n(block, rows * width, 0.0);
                   if (ballot.voters != nullptr) std::fill_n(ballot.voters + first_row, rows, 0);
                   if (forest.task.multiway) {
                     refuse_infinities(table, first_row, rows);
                     return tally_multiway(job, forest, table, ballot, first_row, rows);
                   }
                   router.route(job, first_row, rows, [&](const auto& visit) {
                     const PackedTree& tree = *forest.trees[visit.tree];
                     const double* values = tree.dense_values();
                     if (values == nullptr || is_hard) {
                       add_votes(visit, tree, width, ballot.voting, ballot.weight_of(visit.tree),
                                 block);
                     } else {
                       add_values(visit, values, width, ballot.weight_of(visit.tree), block);
                     }
                     for (std::size_t i = 0; ballot.voters != nullptr && i < visit.size; ++i) {
                       ++ballot.voters[first_row + visit.row(i)];
                     }
                   });
                 });
}

// Fills `out`, rows by trees, with read(tree)(leaf).
template <class T, class Read>
void read_leaves(Job& job, const Forest& forest, const Table& table, T* out, const Read& read) {
  const std::size_t trees = forest.trees.size();
  for_each_block(job, forest, table, {},
                 [&](Router& router, std::int64_t first_row, std::int32_t rows) {
                   router.route(job, first_row, rows, [&](const auto& visit) {
                     const auto value_of = read(*forest.trees[visit.tree]);
                     T* own = out + (first_row * trees) + visit.tree;
                     for (std::size_t i = 0; i < visit.size; ++i)
                       own[visit.row(i) * trees] = value_of(visit.leaf(i));
                   });
                 });
}

}  // namespace

void check(const Table& table, const Task& task) {
  require(table.columns == task.columns, "X has the wrong number of columns.");
  require(!table.is_sparse() || task.categories.empty(), "Categorical columns need a dense table.");
}

void tally(Job& job, const Forest& forest, const Table& table, Voting voting,
           std::span<const double> tree_weights, double* tallies) {
  require(tree_weights.empty() || tree_weights.size() == forest.trees.size(),
          "The trees and their weights differ in number.");
  count(job, forest, table, {voting, tree_weights, {}, tallies, nullptr});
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
  count(job, forest, table, {voting, {}, in_bag, tallies, voters});
}

void find_leaves(Job& job, const Forest& forest, const Table& table, std::int64_t* leaves) {
  if (!forest.task.multiway) {
    return read_leaves(job, forest, table, leaves, [](const PackedTree& tree) {
      return [numbers = tree.preorder_numbers().data(),
              root = tree.root()](const PackedNode* leaf) { return numbers[leaf - root]; };
    });
  }
  for_each_block(
      job, forest, table, {}, [&](Router& /*router*/, std::int64_t first_row, std::int32_t rows) {
        refuse_infinities(table, first_row, rows);
        std::int64_t* out = leaves + (first_row * std::ssize(forest.trees));
        for (std::int64_t row = first_row; row < first_row + rows; ++row) {
          const auto value_of = [&](std::int32_t column) { return table.at(row, column); };
          for (const auto& tree : forest.trees) *out++ = tree->multiway()->leaf_below(0, value_of);
        }
      });
}

void find_means(Job& job, const Forest& forest, const Table& table, double* means) {
  require(forest.task.classes == 0, "Only regression trees have means.");
  read_leaves(job, forest, table, means, [&](const PackedTree& tree) {
    return [values = tree.dense_values(), width = std::size_t{1} * forest.task.outputs](
               const PackedNode* leaf) { return values[leaf->threshold * width]; };
  });
}

}  // namespace hornbeam
