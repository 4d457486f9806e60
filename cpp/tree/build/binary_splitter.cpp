// Splits nodes in two: draws columns, lets them compete, and partitions the rows in place.

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "kernels/batch_types.hpp"
#include "tree/build/node_divider.hpp"
#include "tree/build/splitter.hpp"
#include "tree/split/column_draw.hpp"
#include "tree/split/column_search.hpp"
#include "tree/split/scan_search.hpp"
#include "tree/split/split_search.hpp"
#include "tree/split/unscored_search.hpp"

namespace hornbeam {
namespace {

// A chance split of categories pays only in a tree with room to follow it up. Boosting's, whose
// rows are not sorted, would fit ever more noise as the residuals shrink.
bool may_retry(const BuildContext& context) {
  constexpr std::int32_t min_depth = 8;
  const TreeSettings& settings = context.settings;
  return !context.task.categories.empty() && context.rows_are_sorted &&
         settings.method == Method::best && settings.level_penalty > 0 &&
         settings.max_depth >= min_depth && settings.max_leaf_nodes == TreeSettings::unlimited;
}

template <class Search>
class BinarySplitter final : public Splitter {
 public:
  BinarySplitter(const BuildContext& context, int threads)
      : context_(context),
        settings_(context.settings),
        node_(context),
        columns_(context),
        divider_(context) {
    searches_.reserve(threads);
    for (int i = 0; i < threads; ++i) searches_.emplace_back(context, node_, columns_);
  }

  void start(GrowingTree& growing, const Rows& rows, double tree_weight, Bounds bounds) override {
    rows_ = rows;
    tree_weight_ = tree_weight;
    if constexpr (scans) node_.record_root(growing, rows, bounds);
  }

  [[nodiscard]] bool may_split(const GrowingNode& node) const override {
    // Both are always tested, as a branch between them would be unpredictable.
    const bool is_large = node.size >= min_rows_;
    const bool is_mixed = !context_.is_pure(rows_.slice(node.begin, node.size));
    return (static_cast<int>(is_large) & static_cast<int>(is_mixed)) != 0;
  }

  void split(GrowingTree& growing, OpenNode& node) override {
    const GrowingNode parent = growing.nodes[node.index];
    const Rows rows = rows_.slice(parent.begin, parent.size);
    node_.load(rows, tree_weight_);
    if constexpr (scans) node_.limit(growing.bounds_of(node.index));
    if (node_.is_too_light()) return;
    ColumnSearch<Search>& winner = find_split(node, rows);
    // Under a root with a real effect, chance splits cost more on real tables than they find.
    if (node.depth == 0) node.has_stuck_root = is_stuck(rows, winner.best());
    if (node.has_stuck_root && is_stuck(rows, winner.best())) retry_categories(winner, node);
    const CandidateSplit best = winner.best();
    if (!best.found()) return;
    const std::int32_t column = node.columns[best.draw()];
    score_ = best.score + winner.penalty(column);
    // The tolerance lets through a decrease that equals the limit but for rounding.
    const double least = settings_.min_impurity_decrease * (1 - 1e-12);
    if (least > 0 && root_decrease() < std::sqrt(least)) return;

    divider_.divide(growing, node.index, rows, column, winner.divide(column));
    if constexpr (scans) node_.record_children(growing, node.index, rows_);
    draw_.drop_constant(node.columns);
  }

  [[nodiscard]] double root_decrease() const override { return node_.root_decrease(score_); }

  Tree finish(GrowingTree& growing) override { return hornbeam::finish(growing, rows_, context_); }

 private:
  static constexpr bool scans = std::is_same_v<Search, ScanSearch>;

  // In rows' parts of a node's impurity. Noise of uneven spread can gain this much by chance.
  static constexpr double chance_gain = 30;
  // Deeper down most nodes are only noise, which a column of many categories would fit.
  static constexpr double min_stuck_share = 1.0 / 6;

  // Returns the search that found the best split.
  ColumnSearch<Search>& find_split(OpenNode& node, const Rows& rows) {
    const std::int32_t wanted = columns_wanted(settings_, node, rows.size);
    Job& job = *context_.job;
    const int threads = std::min(
        static_cast<int>(searches_.size()),
        job.threads_for(static_cast<double>(rows.size) * wanted * density_, node_cells_per_thread));

    columns_.load(rows.positions, rows.size, wanted, context_.rows_are_sorted);
    for (int worker = 0; worker < threads; ++worker) searches_[worker].begin(node.random);
    draw_.draw(node.columns, wanted, node.random,
               [&](std::int32_t begin, std::int32_t end, std::uint8_t* varies) {
                 for_each_column(job, begin, end, threads, [&](std::int32_t draw, int worker) {
                   varies[draw] = searches_[worker].add_column(node.columns[draw], draw) ? 1 : 0;
                 });
               });
    if (threads > 1) {
      parallel_for(job, threads, threads, [&](std::size_t task, int) { searches_[task].best(); });
    }
    int winner = 0;
    for (int worker = 1; worker < threads; ++worker) {
      if (searches_[worker].best().beats(searches_[winner].best())) winner = worker;
    }
    return searches_[winner];
  }

  // Whether the node is one of the tree's largest, and yet its best split may be only chance.
  [[nodiscard]] bool is_stuck(const Rows& rows, const CandidateSplit& best) const {
    return may_retry_ && rows.size > max_batched_rows &&
           rows.total_weight() >= min_stuck_share * tree_weight_ &&
           best.score <
               node_.no_gain() + (chance_gain * (node_.perfect_gain() / rows.effective_size()));
  }

  // A column that acts only together with another gains nothing at first, so with its penalty it
  // would lose to every chance split of a number. Once it is split, the interaction shows.
  void retry_categories(ColumnSearch<Search>& search, const OpenNode& node) {
    search.waive_penalty();
    for (std::int32_t draw = 0; draw < draw_.drawn(); ++draw) {
      const std::int32_t column = node.columns[draw];
      if (context_.task.categories_of(column) > 0) search.add_column(column, draw);
    }
  }

  const BuildContext& context_;
  const TreeSettings& settings_;
  std::int64_t min_rows_ = std::max<std::int64_t>(settings_.min_samples_split,
                                                  std::int64_t{2} * settings_.min_samples_leaf);
  bool may_retry_ = may_retry(context_);
  // The fraction of a column's rows that searching it reads.
  double density_ =
      !context_.data.table.is_sparse() || scans
          ? 1
          : 4.0 * context_.data.sparse.size() / context_.data.size() / context_.task.columns;

  Rows rows_{};
  double tree_weight_ = 0;
  double score_ = 0;

  typename Search::Node node_;
  NodeColumns columns_;
  ColumnDraw draw_;
  std::vector<ColumnSearch<Search>> searches_;  // by worker
  NodeDivider divider_;
};

}  // namespace

std::unique_ptr<Splitter> make_binary_splitter(const BuildContext& context, bool real_weights,
                                               int threads) {
  if (context.task.outputs > 1 || context.task.criterion > Criterion::squared_error ||
      !context.settings.monotonic_cst.empty()) {
    return std::make_unique<BinarySplitter<ScanSearch>>(context, threads);
  }
  if (UnscoredSearch::suits(context.settings))
    return std::make_unique<BinarySplitter<UnscoredSearch>>(context, threads);
  if (context.task.classes > 0 && !real_weights) {
    return std::make_unique<BinarySplitter<SplitSearch<std::int32_t>>>(context, threads);
  }
  return std::make_unique<BinarySplitter<SplitSearch<std::int64_t>>>(context, threads);
}

}  // namespace hornbeam
