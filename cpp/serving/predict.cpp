#include "serving/predict.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "serving/router.hpp"

namespace hornbeam {
namespace {

// A block's codes and scores stay near the processor while the trees stream past.
constexpr std::int64_t codes_per_block = 1 << 14;
constexpr std::int64_t scores_per_block = 1 << 16;
constexpr std::int64_t max_block_rows = 2048;

// Walks (of one row down one tree) that repay starting a thread.
constexpr double walks_per_thread = 2048;
constexpr double cycles_per_walk = 20;

// Reading 64 values costs about as much as a walk.
double walks_in_row(const Forest& forest, const Table& table) {
  return static_cast<double>(forest.size()) + (table.is_sparse() ? 0 : table.columns / 64.0);
}

std::int64_t rows_per_block(std::int64_t columns, std::int64_t scores) {
  // A column-major table is read a cache line of rows at a time, if memory allows.
  const std::int64_t fewest = std::clamp<std::int64_t>((1 << 22) / columns, 1, 16);
  return std::clamp(std::min(codes_per_block / columns, scores_per_block / scores), fewest,
                    max_block_rows);
}

// Calls body(router, first_row, rows) for each block of rows, which holds `scores` for each.
template <class Body>
void for_each_block(Job& job, const Ensemble& ensemble, const Table& table, const InBag& in_bag,
                    std::size_t scores, const Body& body) {
  check(ensemble, table);
  if (table.rows == 0) return;
  const SweptForest* swept = in_bag.empty() ? SweptForest::of(ensemble.forest, table) : nullptr;
  const double walks_per_row = swept != nullptr && swept->is_whole()
                                   ? swept->cost() / cycles_per_walk
                                   : walks_in_row(ensemble.forest, table);
  const int threads =
      job.threads_for(static_cast<double>(table.rows) * walks_per_row, walks_per_thread);
  // Blocks are about equal, in whole units of rows.
  const std::int64_t unit = swept != nullptr ? swept_rows : 1;
  const std::int64_t units = (table.rows + unit - 1) / unit;
  const std::int64_t coded_columns =
      ensemble.forest.task.multiway && table.is_sparse() ? 1 : table.columns;
  const std::int64_t most = std::max<std::int64_t>(
      1, rows_per_block(coded_columns, static_cast<std::int64_t>(scores)) / unit);
  const std::int64_t rounds = (units + (most * threads) - 1) / (most * threads);
  const std::int64_t blocks = std::min(rounds * threads, units);

  std::vector<Router> routers;
  routers.reserve(threads);
  for (int i = 0; i < threads; ++i) routers.emplace_back(ensemble, table, in_bag, swept);
  const auto start_of = [&](std::int64_t block) {
    return std::min(table.rows,
                    unit * ((block * (units / blocks)) + std::min(block, units % blocks)));
  };
  parallel_for(job, blocks, threads, [&](std::int64_t block, int worker) {
    const auto rows = static_cast<std::int32_t>(start_of(block + 1) - start_of(block));
    if (ensemble.forest.task.multiway && !ensemble.allows_infinity)
      refuse_infinities(table, start_of(block), rows);
    body(routers[worker], start_of(block), rows);
  });
}

inline void add_row(double* __restrict total, const double* __restrict row, std::size_t width,
                    double weight) {
  for (std::size_t k = 0; k < width; ++k) total[k] += weight * row[k];
}

// Narrow leaves get a loop of their own width, which unrolls. `Fixed` is 0 for any other.
template <std::size_t Fixed = 12>
void add_values(const auto visit, const double* values, std::size_t width, double weight,
                double* scores, std::size_t stride) {
  if constexpr (Fixed > 0) {
    if (width != Fixed) return add_values<Fixed - 1>(visit, values, width, weight, scores, stride);
    width = Fixed;
  }
  for (std::size_t i = 0; i < visit.size; ++i) {
    add_row(scores + (visit.row(i) * stride), values + (visit.leaf(i)->threshold * width), width,
            weight);
  }
}

// For votes, and for leaves that list only the classes that they have.
void add_classes(const auto visit, const PackedTree& tree, std::size_t classes, bool votes,
                 double weight, double* scores) {
  if (votes && !tree.majorities().empty()) {
    const std::uint16_t* majorities = tree.majorities().data();
    for (std::size_t i = 0; i < visit.size; ++i) {
      scores[(visit.row(i) * classes) + majorities[visit.leaf(i)->threshold]] += weight;
    }
    return;
  }
  const std::int32_t* labels = tree.leaves().mixed_classes.data();
  const double* probabilities = tree.leaves().mixed_shares.data();
  for (std::size_t i = 0; i < visit.size; ++i) {
    double* row = scores + (visit.row(i) * classes);
    const std::size_t payload = visit.leaf(i)->threshold;
    if (payload < classes) {
      row[payload] += weight;
      continue;
    }
    const std::uint32_t begin = tree.mixed_starts()[payload - classes];
    const std::uint32_t end = tree.mixed_starts()[payload - classes + 1];
    for (std::uint32_t entry = begin; entry < end; ++entry)
      row[labels[entry]] += weight * probabilities[entry];
  }
}

void add_multiway_trees(Job& job, const Ensemble& ensemble, const Table& table, const InBag& in_bag,
                        std::int64_t first_row, std::int32_t rows, double* scores,
                        bool needs_only_best) {
  const std::size_t classes = ensemble.width();
  const bool votes = ensemble.votes || (needs_only_best && ensemble.forest.size() == 1);
  std::vector<double> probabilities(classes);
  std::vector<RowFraction> pending;
  std::vector<std::int32_t> stops(rows);
  for (std::size_t index = 0; index < ensemble.forest.size(); ++index) {
    job.checkpoint();
    const double weight = ensemble.weight_of(index);
    const MultiwayTree& member = *ensemble.forest.multiway_trees[index];
    const LinkedTree& tree = member.tree;
    member.descend(table, first_row, stops);
    for (std::int32_t i = 0; i < rows; ++i) {
      if (!in_bag.empty() && was_drawn(in_bag[index].data(), first_row + i)) continue;
      double* row = scores + (i * classes);
      if (votes && member.majority_of(stops[i]) >= 0) {
        row[member.majority_of(stops[i])] += weight;
        continue;
      }
      if (!ensemble.votes) {
        tree.add_values(table, first_row + i, {stops[i], weight}, pending, row);
        continue;
      }
      std::ranges::fill(probabilities, 0);
      tree.add_values(table, first_row + i, {stops[i], 1}, pending, probabilities.data());
      row[std::ranges::max_element(probabilities) - probabilities.begin()] += weight;
    }
  }
}

// Erases the rows whose best class leads by more than the remaining trees can add to another.
class DecidedRows {
 public:
  DecidedRows(const Ensemble& ensemble, const double* scores, bool needs_only_best)
      : scores_(scores), classes_(ensemble.width()), trees_(ensemble.forest.size()) {
    // Without weights, a classifier's tree adds from 0 to 1 to each score.
    if (needs_only_best && ensemble.forest.task.classes > 0 && ensemble.weights.empty())
      next_review_ = (trees_ / 2) + 1;
  }

  void operator()(std::size_t done, std::vector<std::int32_t>& rows) {
    if (done < next_review_) return;
    next_review_ = done + std::max(trees_ / 32, classes_ / 8);
    const auto safe_lead = static_cast<double>(trees_ - done) + rounding;
    std::size_t kept = 0;
    for (const std::int32_t row : rows) {
      double best = 0;
      double second = 0;
      for (const double score : std::span(scores_ + (row * classes_), classes_)) {
        second = std::max(second, std::min(best, score));
        best = std::max(best, score);
      }
      rows[kept] = row;
      kept += best - second > safe_lead ? 0 : 1;
    }
    rows.resize(kept);
  }

 private:
  static constexpr double rounding = 1e-2;  // more than the sums of a million trees can have

  const double* scores_;
  std::size_t classes_;
  std::size_t trees_;
  std::size_t next_review_ = trees_;
};

// If a row `needs_only_best`, its sums may lack the trees that could not change which is highest.
void write_sums(Job& job, const Ensemble& ensemble, const Table& table, const InBag& in_bag,
                Router& router, std::int64_t first_row, std::int32_t rows, double* scores,
                bool needs_only_best) {
  const Forest& forest = ensemble.forest;
  const std::size_t width = ensemble.width();
  if (router.sweeper() != nullptr && forest.task.width() <= SweptForest::max_tabled_width)
    return router.sweeper()->write_sums(job, first_row, rows, scores);
  if (ensemble.base.empty()) std::fill_n(scores, rows * width, 0.0);
  for (std::size_t k = 0; k < ensemble.base.size(); ++k) {
    for (std::int32_t i = 0; i < rows; ++i) scores[(i * width) + k] = ensemble.base[k];
  }
  if (forest.task.multiway) {
    add_multiway_trees(job, ensemble, table, in_bag, first_row, rows, scores, needs_only_best);
  } else {
    const auto add_leaves = [&](const auto& visit) {
      const PackedTree& tree = *forest.trees[visit.tree];
      const double weight = ensemble.weight_of(visit.tree);
      if (tree.dense_values() == nullptr || ensemble.votes)
        return add_classes(visit, tree, width, ensemble.votes, weight, scores);
      add_values(visit, tree.dense_values(), forest.task.width(), weight,
                 scores + ensemble.first_score_of(visit.tree), width);
    };
    router.route(job, first_row, rows, add_leaves, DecidedRows(ensemble, scores, needs_only_best));
  }
}

void score_block(Job& job, const Ensemble& ensemble, const Table& table, const InBag& in_bag,
                 Router& router, std::int64_t first_row, std::int32_t rows, double* scores,
                 bool needs_only_best = false) {
  write_sums(job, ensemble, table, in_bag, router, first_row, rows, scores, needs_only_best);
  if (!ensemble.averages || ensemble.forest.size() == 1) return;
  const auto trees = static_cast<double>(ensemble.forest.size());
  for (double& score : std::span(scores, rows * ensemble.width())) score /= trees;
}

// Fills `out`, rows by trees, with read(tree)(leaf).
template <class T, class Read>
void read_leaves(Job& job, const Ensemble& ensemble, const Table& table, T* out, const Read& read) {
  const std::size_t trees = ensemble.forest.size();
  for_each_block(job, ensemble, table, {}, 1,
                 [&](Router& router, std::int64_t first_row, std::int32_t rows) {
                   router.route(job, first_row, rows, [&](const auto& visit) {
                     const auto value_of = read(*ensemble.forest.trees[visit.tree]);
                     T* column = out + (first_row * trees) + visit.tree;
                     for (std::size_t i = 0; i < visit.size; ++i)
                       column[visit.row(i) * trees] = value_of(visit.leaf(i));
                   });
                 });
}

}  // namespace

bool may_use_threads(const Forest& forest, const Table& table) {
  return table.rows > 1 &&
         static_cast<double>(table.rows) * walks_in_row(forest, table) >= walks_per_thread;
}

void predict_scores(Job& job, const Ensemble& ensemble, const Table& table, double* scores,
                    const InBag& in_bag) {
  for_each_block(job, ensemble, table, in_bag, 1,
                 [&](Router& router, std::int64_t first_row, std::int32_t rows) {
                   score_block(job, ensemble, table, in_bag, router, first_row, rows,
                               scores + (first_row * ensemble.width()));
                 });
}

void predict_classes(Job& job, const Ensemble& ensemble, const Table& table,
                     std::span<const std::int32_t> class_counts, std::int64_t* classes) {
  const std::size_t outputs = class_counts.size();
  const auto width = static_cast<std::ptrdiff_t>(ensemble.width());
  require(outputs > 0 && std::ranges::min(class_counts) > 0 &&
              std::reduce(class_counts.begin(), class_counts.end(), std::ptrdiff_t{0}) == width,
          "The classes do not match the trees.");
  const Forest& forest = ensemble.forest;
  if (forest.trees.size() == 1 && forest.task.classes > 0 && outputs == 1) {
    return read_leaves(job, ensemble, table, classes, [](const PackedTree& tree) {
      return [majorities = tree.majorities()](const PackedNode* leaf) {
        return majorities.empty() ? leaf->threshold : majorities[leaf->threshold];
      };
    });
  }
  const auto classify = [&](Router& router, std::int64_t first_row, std::int32_t rows) {
    const Buffer<double> scores(rows * width);
    score_block(job, ensemble, table, {}, router, first_row, rows, scores.data(), outputs == 1);
    std::int64_t* out = classes + (first_row * outputs);
    if (outputs == 1)
      return kernels().doubles.best_columns({scores.data(), width, rows, class_counts[0]}, out);
    for (const double *row = scores.data(), *end = row + (rows * width); row != end; row += width) {
      const double* first = row;
      for (const std::int32_t count : class_counts) {
        *out++ = std::max_element(first, first + count) - row;
        first += count;
      }
    }
  };
  for_each_block(job, ensemble, table, {}, width, classify);
}

void find_leaves(Job& job, const Ensemble& ensemble, const Table& table, std::int64_t* leaves) {
  const Forest& forest = ensemble.forest;
  if (!forest.task.multiway) {
    return read_leaves(job, ensemble, table, leaves, [](const PackedTree& tree) {
      return [numbers = tree.preorder_numbers().data(),
              root = tree.root()](const PackedNode* leaf) { return numbers[leaf - root]; };
    });
  }
  const auto descend = [&](Router& /*router*/, std::int64_t first_row, std::int32_t rows) {
    std::int64_t* out = leaves + (first_row * forest.size());
    for (std::int64_t row = first_row; row < first_row + rows; ++row) {
      const auto value_of = [&](std::int32_t column) { return table.at(row, column); };
      for (const auto& member : forest.multiway_trees)
        *out++ = member->tree.leaf_below(0, value_of);
    }
  };
  for_each_block(job, ensemble, table, {}, 1, descend);
}

void find_leaf_values(Job& job, const Ensemble& ensemble, const Table& table, double* values) {
  const Task& task = ensemble.forest.task;
  require(task.classes == 0, "Only regression trees have one value in a leaf.");
  read_leaves(job, ensemble, table, values, [&](const PackedTree& tree) {
    return [means = tree.dense_values(), width = std::size_t{1} * task.outputs](
               const PackedNode* leaf) { return means[leaf->threshold * width]; };
  });
}

}  // namespace hornbeam
