// Splits nodes as Quinlan's ID3 does, by information gain, or as release 8 of his C4.5 does, by
// gain ratio: chooses among the columns' best splits, and distributes the rows.

#include <algorithm>
#include <cmath>
#include <deque>

#include "tree/build/splitter.hpp"
#include "tree/prune/error_pruning.hpp"
#include "tree/split/multiway_search.hpp"

namespace hornbeam {
namespace {

class MultiwaySplitter final : public Splitter {
 public:
  MultiwaySplitter(const BuildContext& context, int threads)
      : context_(context), fractional_(context), node_(context), columns_(context) {
    for (int i = 0; i < threads; ++i) searches_.emplace_back(context, node_, columns_, parts_);
  }

  void start(GrowingTree& /*growing*/, const Rows& rows, double /*tree_weight*/,
             Bounds /*bounds*/) override {
    rows_ = rows;
    fractional_.assign(rows);
    many_categories_ = std::max(1.0, 0.3 * rows.total_weight());
    const auto has_few = [&](std::int32_t categories) { return categories < many_categories_; };
    if (std::ranges::none_of(context_.task.categories, has_few)) many_categories_ = INFINITY;
  }

  [[nodiscard]] bool may_split(const GrowingNode& node) const override {
    const std::int32_t* positions = fractional_.positions({node.begin, node.size});
    const auto& labels = context_.data.labels;
    return std::any_of(positions, positions + node.size, [&](std::int32_t position) {
      return labels[position] != labels[*positions];
    });
  }

  void split(GrowingTree& growing, OpenNode& node) override {
    const RowRange range{growing.nodes[node.index].begin, growing.nodes[node.index].size};
    fractional_.truncate(range.begin + range.size);  // the nodes above are finished
    node_.weights.assign(fractional_.weights(range).begin(), fractional_.weights(range).end());
    node_.load(fractional_.positions(range));
    const bool by_ratio = context_.settings.method == Method::gain_ratio;
    if (by_ratio && node_.weight < (2.0 * context_.settings.min_samples_leaf) - tie_tolerance)
      return;

    columns_.load(fractional_.positions(range), range.size, std::ssize(node.columns), false);
    if (context_.data.table.is_sparse()) add_up_classes(range);
    splits_.resize(node.columns.size());
    const double cells = 4.0 * range.size * static_cast<double>(splits_.size());
    const int threads = std::min(static_cast<int>(searches_.size()),
                                 context_.job->threads_for(cells, node_cells_per_thread));
    for_each_column(*context_.job, 0, std::ssize(splits_), threads,
                    [&](std::int32_t i, int worker) {
                      splits_[i] = searches_[worker].search(node.columns[i]);
                    });
    const ColumnSplit* best =
        by_ratio ? best_ratio(node.columns) : best_of(&ColumnSplit::gain, -INFINITY, -1);
    if (best == nullptr) return;

    GrowingSplit& split = growing.attach(node.index);
    write_test(split, *best, node.columns[best - splits_.data()], growing.categories);
    for (const RowRange child :
         fractional_.distribute(split, growing.categories_of(split), range)) {
      growing.add_leaf(child.begin, child.size);
    }
    std::size_t kept = 0;
    for (std::size_t i = 0; i < splits_.size(); ++i) {
      if (splits_[i].varies) node.columns[kept++] = node.columns[i];
    }
    node.columns.resize(kept);
  }

  Tree finish(GrowingTree& growing) override {
    return prune_by_errors(context_, growing, fractional_, fractional_.assign(rows_));
  }

 private:
  void add_up_classes(RowRange range) {
    parts_.assign(node_.classes.size(), {});
    for (std::int32_t i = 0; i < range.size; ++i) {
      ClassPart& part = parts_[node_.labels[i]];
      part = {part.weight + node_.weights[i], part.rows + 1, fractional_.positions(range)[i]};
    }
  }

  [[nodiscard]] const ColumnSplit* best_of(double ColumnSplit::* measure, double least_gain,
                                           double to_beat) const {
    const ColumnSplit* best = nullptr;
    for (const ColumnSplit& found : splits_) {
      if (!found.allowed || found.gain < least_gain || found.*measure <= to_beat + tie_tolerance)
        continue;
      best = &found;
      to_beat = found.*measure;
    }
    return best;
  }

  // Columns with nearly a category for each row would raise the average out of the others' reach.
  [[nodiscard]] const ColumnSplit* best_ratio(const std::vector<std::int32_t>& columns) const {
    double gains = 0;
    int count = 0;
    for (std::size_t i = 0; i < splits_.size(); ++i) {
      if (!splits_[i].allowed || context_.task.categories_of(columns[i]) >= many_categories_)
        continue;
      gains += splits_[i].gain;
      ++count;
    }
    return count == 0 ? nullptr : best_of(&ColumnSplit::ratio, (gains / count) - 1e-3, 0);
  }

  void write_test(GrowingSplit& split, const ColumnSplit& found, std::int32_t column,
                  std::vector<std::int32_t>& categories) {
    split.column = column;
    split.first_category = static_cast<std::int32_t>(categories.size());
    if (context_.task.categories_of(column) > 0) {
      searches_[0].list_categories(column, categories);
      split.category_count = static_cast<std::int32_t>(categories.size()) - split.first_category;
      return;
    }
    // The threshold is the highest value in the whole table that is not above the midpoint.
    const double* values = context_.data.values_of(column);
    const double middle = (values[found.below] / 2) + (values[found.above] / 2);
    const double* after = std::upper_bound(values + found.below + 1, values + found.above, middle);
    split.key = static_cast<Key>(after - values) - 1;
    split.threshold = values[split.key] + 0.0;  // never the negative zero
  }

  const BuildContext& context_;
  Rows rows_{};
  double many_categories_ = 0;
  FractionalRows fractional_;
  NodeTargets node_;
  NodeColumns columns_;
  std::vector<ClassPart> parts_;         // for a sparse table
  std::deque<MultiwaySearch> searches_;  // by worker
  std::vector<ColumnSplit> splits_;      // by place in the node's columns
};

}  // namespace

std::unique_ptr<Splitter> make_multiway_splitter(const BuildContext& context, int threads) {
  return std::make_unique<MultiwaySplitter>(context, threads);
}

}  // namespace hornbeam
