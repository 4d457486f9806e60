// Splits nodes in two: draws columns, lets them compete, and partitions the rows in place.

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "tree/build/splitter.hpp"
#include "tree/split/candidates.hpp"
#include "tree/split/column_draw.hpp"
#include "tree/split/first_cut.hpp"
#include "tree/split/scan_search.hpp"
#include "tree/split/split_search.hpp"

namespace hornbeam {
namespace {

template <class Search>
class BinarySplitter final : public Splitter {
 public:
  BinarySplitter(const Growth& growth, int threads)
      : growth_(growth), settings_(growth.settings), node_(growth), columns_(growth) {
    candidates_.reserve(threads);
    for (int i = 0; i < threads; ++i) candidates_.emplace_back(growth, node_, columns_);
  }

  void plant(Draft& draft, const Rows& rows, double tree_weight, Bounds bounds) override {
    rows_ = rows;
    tree_weight_ = tree_weight;
    if constexpr (scans) node_.record_root(draft, rows, bounds);
  }

  [[nodiscard]] bool may_split(const DraftNode& node) const override {
    return node.size >= settings_.min_samples_split &&
           node.size / 2 >= settings_.min_samples_leaf &&
           !growth_.data.is_pure(rows_.positions + node.begin, node.size);
  }

  void split(Draft& draft, OpenNode& node) override {
    const DraftNode parent = draft.nodes[node.index];
    const Rows rows = rows_.slice(parent.begin, parent.size);
    node_.load(rows, tree_weight_);
    if constexpr (scans) node_.limit(draft.bounds_of(node.index));
    if (node_.is_too_light()) return;
    const Cut cut = find_cut(node, rows);
    if (!cut.found()) return;
    const std::int32_t column = node.columns[cut.draw()];
    const Division division = candidates_[0].divide(cut, column);
    score_ = cut.score + candidates_[0].penalty(column);
    // The tolerance lets through a decrease that equals the limit but for rounding.
    const double least = settings_.min_impurity_decrease * (1 - 1e-12);
    if (least > 0 && root_decrease() < std::sqrt(least)) return;

    const Partition parts = kernels_.partition(
        division.keys, rows.size, division.cut, division.left_from, rows.positions, rows.counts,
        scratch_.reserve(std::size_t{2} * (rows.size + max_lanes)));
    draft.attach(node.index, test_of(division, column, parts, rows.size, draft.categories));
    draft.nodes.push_back({.begin = parent.begin, .size = parts.left_rows});
    draft.nodes.push_back(
        {.begin = parent.begin + parts.left_rows, .size = rows.size - parts.left_rows});
    if constexpr (scans) node_.record_children(draft, node.index, rows_);
    draw_.drop_constant(node.columns);
  }

  [[nodiscard]] double root_decrease() const override { return node_.root_decrease(score_); }

  Tree finish(Draft& draft) override { return hornbeam::finish(draft, rows_, growth_); }

 private:
  static constexpr bool scans = std::is_same_v<Search, ScanSearch>;

  Cut find_cut(OpenNode& node, const Rows& rows) {
    // Every column that tells two rows apart splits them alike, and the first would win.
    const bool first_wins = rows.size == 2 && settings_.monotonic_cst.empty();
    const auto available = static_cast<std::int32_t>(node.columns.size());
    const std::int32_t wanted = first_wins ? 1 : std::min(settings_.max_features, available);
    Job& job = *growth_.job;
    const int threads = std::min(
        static_cast<int>(candidates_.size()),
        job.threads_for(static_cast<double>(rows.size) * wanted * density_, node_cells_per_thread));

    columns_.load(rows.positions, rows.size, wanted, true);
    for (int worker = 0; worker < threads; ++worker) candidates_[worker].begin(node.random);
    draw_.draw(node.columns, wanted, node.random,
               [&](std::int32_t begin, std::int32_t end, std::uint8_t* varies) {
                 const auto offer = [&](int worker, std::int32_t first, std::int32_t last) {
                   for (std::int32_t draw = first; draw < last; ++draw) {
                     varies[draw] = candidates_[worker].offer(node.columns[draw], draw) ? 1 : 0;
                   }
                 };
                 if (threads == 1) return offer(0, begin, end);
                 const std::int32_t run = 1 + ((end - begin) / (tasks_per_thread * threads));
                 parallel_for(job, (end - begin + run - 1) / run, threads,
                              [&](std::size_t task, int worker) {
                                const std::int32_t first =
                                    begin + (static_cast<std::int32_t>(task) * run);
                                offer(worker, first, std::min(first + run, end));
                              });
               });
    if (threads > 1) {
      parallel_for(job, threads, threads, [&](std::size_t task, int) { candidates_[task].best(); });
    }
    Cut best = candidates_[0].best();
    for (int worker = 1; worker < threads; ++worker) {
      if (candidates_[worker].best().beats(best)) best = candidates_[worker].best();
    }
    return best;
  }

  DraftSplit test_of(const Division& division, std::int32_t column, const Partition& parts,
                     std::int32_t rows, std::vector<std::int32_t>& categories) const {
    // With no missing value to learn from, one goes with the most rows, as in scikit-learn.
    const bool mostly_left = 2 * parts.left_rows > rows;
    DraftSplit split{.column = column,
                     .threshold = division.threshold,
                     .missing_left = division.has_missing ? division.missing_left : mostly_left};
    if (growth_.task.categories_of(column) > 0) {
      if (!division.has_missing && settings_.method == Method::isolating) {
        split.missing_left = !mostly_left;
      }
      split.first_category = static_cast<std::int32_t>(categories.size());
      candidates_[0].list_categories(division, !split.missing_left, categories);
      require(categories.size() < 2 * TrainingSet::max_rows,
              "The tree's splits list too many categories.");
      split.category_count = static_cast<std::int32_t>(categories.size()) - split.first_category;
    } else if (settings_.method == Method::best) {
      split.below = parts.below;
      split.above = parts.above;
    }
    return split;
  }

  static constexpr int tasks_per_thread = 32;

  const Growth& growth_;
  const TreeSettings& settings_;
  const RowKernels& kernels_ = kernels().rows;
  // The share of a column's rows that searching it reads.
  double density_ =
      !growth_.data.table.is_sparse() || scans
          ? 1
          : 4.0 * growth_.data.sparse.size() / growth_.data.size() / growth_.task.columns;

  Rows rows_{};
  double tree_weight_ = 0;
  double score_ = 0;

  typename Search::Node node_;
  NodeColumns columns_;
  ColumnDraw draw_;
  std::vector<Candidates<Search>> candidates_;  // by worker
  Buffer<std::int32_t> scratch_;
};

}  // namespace

std::unique_ptr<Splitter> make_binary_splitter(const Growth& growth, bool real_weights,
                                               int threads) {
  if (growth.task.outputs > 1 || growth.task.criterion > Criterion::squared_error ||
      !growth.settings.monotonic_cst.empty()) {
    return std::make_unique<BinarySplitter<ScanSearch>>(growth, threads);
  }
  if (FirstCut::suits(growth.settings))
    return std::make_unique<BinarySplitter<FirstCut>>(growth, threads);
  if (growth.task.classes > 0 && !real_weights) {
    return std::make_unique<BinarySplitter<SplitSearch<std::int32_t>>>(growth, threads);
  }
  return std::make_unique<BinarySplitter<SplitSearch<std::int64_t>>>(growth, threads);
}

}  // namespace hornbeam
