// Chooses splits as Quinlan's ID3 does, by information gain, or as release 8 of his C4.5 does, by
// gain ratio. A categorical column has a branch for each category, and a numeric one has two.

#include <algorithm>
#include <cmath>
#include <deque>
#include <numbers>

#include "core/parallel.hpp"
#include "kernels/logarithm.hpp"
#include "tree/build/pieces.hpp"
#include "tree/build/splitter.hpp"
#include "tree/prune/error_pruning.hpp"
#include "tree/split/scanner.hpp"

namespace hornbeam {
namespace {

// Gains, ratios and weights closer than this are equal, and the first wins.
constexpr double tolerance = 1e-6;

// A column with at most this many categories has a branch even for those that the node lacks. In a
// larger one they share a branch, or the empty leaves could outnumber the rows many times over.
constexpr std::int32_t max_listed_categories = 64;

// The best split of one column.
struct Offer {
  bool varies = false;
  bool allowed = false;
  double gain = 0;  // in bits per unit of the node's weight
  double ratio = 0;
  Key below = 0;  // the ranks on either side of a numeric cut
  Key above = 0;
};

// A node's rows of one class.
struct ClassPart {
  double weight = 0;
  std::int32_t rows = 0;
  std::int32_t position = 0;  // of any of them
};

// One thread's means of making offers.
class alignas(64) Appraiser {
 public:
  Appraiser(const Growth& growth, const NodeTargets& node, const NodeColumns& columns,
            const std::vector<ClassPart>& parts)
      : growth_(growth),
        node_(node),
        columns_(columns),
        parts_(parts),
        meter_(growth),
        lumped_(growth),
        scanner_(make_scanner(growth.data.table.is_sparse() ? lumped_ : node)) {}
  Appraiser(const Appraiser&) = delete;
  Appraiser& operator=(const Appraiser&) = delete;

  Offer appraise(std::int32_t column) {
    const SortedRows known = sort_known(column);
    if (known.empty() || known.front().prefix == known.back().prefix) return {};
    Offer offer = growth_.task.categories_of(column) > 0 ? by_category(known) : by_cut(known);
    offer.varies = true;
    return offer;
  }

  void list_categories(std::int32_t column, std::vector<std::int32_t>& categories) {
    const std::int32_t count = growth_.task.categories_of(column);
    for (std::int32_t category = 0; count <= max_listed_categories && category < count;
         ++category) {
      categories.push_back(category);
    }
    if (count <= max_listed_categories) return;
    for_each_run(sort_known(column),
                 [&](SortedRows run) { categories.push_back(keys_[run[0].index]); });
  }

 private:
  // Fills lumped_ and keys_ with a sparse column's entries, and with one row for each class's
  // zeros.
  KeyRange lump_zeros(std::int32_t column) {
    const std::span<const Entry> entries = columns_.nonzeros(column, entries_);
    const Key zero = growth_.data.sparse.zero(column);
    if (entries.empty()) return {zero, zero};
    Key* keys = keys_.reserve(entries.size() + parts_.size());
    positions_.clear();
    lumped_.weights.clear();
    const auto add = [&](Key key, std::int32_t position, double weight) {
      keys[positions_.size()] = key;
      positions_.push_back(position);
      lumped_.weights.push_back(weight);
    };
    zeros_ = parts_;
    for (const Entry& entry : entries) {
      ClassPart& part = zeros_[node_.labels[entry.index]];
      add(entry.key, part.position, node_.weights[entry.index]);
      part.weight -= node_.weights[entry.index];
      --part.rows;
    }
    for (const ClassPart& part : zeros_) {
      if (part.rows > 0) add(zero, part.position, std::max(part.weight, 1e-300));
    }
    lumped_.load(positions_.data());
    const auto [low, high] = std::minmax_element(keys, keys + positions_.size());
    return {*low, *high};
  }

  SortedRows sort_known(std::int32_t column) {
    const bool is_sparse = growth_.data.table.is_sparse();
    const KeyRange range =
        is_sparse ? lump_zeros(column) : columns_.keys(column, keys_.reserve(node_.size()));
    const std::int32_t size = is_sparse ? lumped_.size() : node_.size();
    meter_.count(std::int64_t{8} * size);
    if (range.low == range.high) return {};
    SortedRows rows = sorter_.sort(*growth_.job, keys_.data(), size, range);
    const Key missing = growth_.data.missing_key(column);
    while (keys_[rows.back().index] == missing) rows = rows.first(rows.size() - 1);
    return rows;
  }

  template <class Visit>
  static void for_each_run(SortedRows rows, const Visit& visit) {
    for (std::size_t begin = 0, end = 0; begin < rows.size(); begin = end) {
      while (end < rows.size() && rows[end].prefix == rows[begin].prefix) ++end;
      visit(rows.subspan(begin, end - begin));
    }
  }

  // Dividing by the whole node's weight scales a gain by the known fraction.
  [[nodiscard]] double in_bits(double nats) const {
    return nats * std::numbers::log2e / node_.weight;
  }

  // `terms` is the sum of w ln(w) over the branches. The missing rows count as one more.
  [[nodiscard]] double ratio_of(double gain, double terms, double known) const {
    const double missing = std::max(0.0, node_.weight - known);
    const double information =
        in_bits(times_logarithm(node_.weight) - terms - times_logarithm(missing));
    return information > 0 ? gain / information : 0;
  }

  Offer by_category(SortedRows known) {
    double merit = 0;
    double terms = 0;
    int large_enough = 0;
    for_each_run(known, [&](SortedRows run) {
      const Side branch = scanner_->measure(run);
      merit += branch.merit;
      terms += times_logarithm(branch.weight);
      large_enough += branch.weight > growth_.settings.min_samples_leaf - tolerance ? 1 : 0;
    });
    const Side whole = scanner_->measure(known);
    const double gain = in_bits(merit - whole.merit);
    return {.allowed = large_enough >= 2 || growth_.settings.method == Method::gain,
            .gain = gain,
            .ratio = ratio_of(gain, terms, whole.weight)};
  }

  Offer by_cut(SortedRows known) {
    const Scan scan = scanner_->scan(known, false);
    const double tenth = 0.1 * scan.whole.weight / growth_.task.classes;
    const double least = std::max<double>(growth_.settings.min_samples_leaf, std::min(tenth, 25.0));
    const ScannedCut* best = nullptr;
    double gain = 0;
    double allowed = 0;
    for (const ScannedCut& cut : scan.cuts) {
      if (std::min(cut.left.weight, cut.right.weight) < least - tolerance) continue;
      ++allowed;
      const double own = in_bits(cut.left.merit + cut.right.merit - scan.whole.merit);
      if (own > gain + tolerance) {
        gain = own;
        best = &cut;
      }
    }
    if (best == nullptr) return {};
    gain -= in_bits(natural_logarithm(allowed));  // the cost of naming the cut
    const double terms = times_logarithm(best->left.weight) + times_logarithm(best->right.weight);
    return {.allowed = gain > tolerance,
            .gain = gain,
            .ratio = ratio_of(gain, terms, scan.whole.weight),
            .below = keys_[known[best->left_rows - 1].index],
            .above = keys_[known[best->left_rows].index]};
  }

  const Growth& growth_;
  const NodeTargets& node_;
  const NodeColumns& columns_;
  const std::vector<ClassPart>& parts_;
  WorkMeter meter_;
  NodeTargets lumped_;
  Buffer<Entry> entries_;
  std::vector<ClassPart> zeros_;
  std::vector<std::int32_t> positions_;
  Buffer<Key> keys_;
  Sorter sorter_;
  std::unique_ptr<Scanner> scanner_;
};

class MultiwaySplitter final : public Splitter {
 public:
  MultiwaySplitter(const Growth& growth, int threads)
      : growth_(growth), pieces_(growth), node_(growth), columns_(growth) {
    for (int i = 0; i < threads; ++i) appraisers_.emplace_back(growth, node_, columns_, parts_);
  }

  void plant(Draft& /*draft*/, const Rows& rows, double /*tree_weight*/,
             Bounds /*bounds*/) override {
    rows_ = rows;
    pieces_.assign(rows);
    many_categories_ = std::max(1.0, 0.3 * rows.total_weight());
    const auto has_few = [&](std::int32_t categories) { return categories < many_categories_; };
    if (std::ranges::none_of(growth_.task.categories, has_few)) many_categories_ = INFINITY;
  }

  [[nodiscard]] bool may_split(const DraftNode& node) const override {
    const std::int32_t* positions = pieces_.positions({node.begin, node.size});
    const auto& labels = growth_.data.labels;
    return std::any_of(positions, positions + node.size, [&](std::int32_t position) {
      return labels[position] != labels[*positions];
    });
  }

  void split(Draft& draft, OpenNode& node) override {
    const PieceRange range{draft.nodes[node.index].begin, draft.nodes[node.index].size};
    pieces_.cut_back(range.begin + range.size);  // the nodes above are finished
    node_.weights.assign(pieces_.weights(range).begin(), pieces_.weights(range).end());
    node_.load(pieces_.positions(range));
    const bool by_ratio = growth_.settings.method == Method::gain_ratio;
    if (by_ratio && node_.weight < (2.0 * growth_.settings.min_samples_leaf) - tolerance) return;

    columns_.load(pieces_.positions(range), range.size, std::ssize(node.columns), false);
    if (growth_.data.table.is_sparse()) add_up_classes(range);
    offers_.resize(node.columns.size());
    const double cells = 4.0 * range.size * static_cast<double>(offers_.size());
    const int threads = std::min(static_cast<int>(appraisers_.size()),
                                 growth_.job->threads_for(cells, node_cells_per_thread));
    const std::size_t tasks = std::min<std::size_t>(offers_.size(), threads > 1 ? 32 * threads : 1);
    parallel_for(*growth_.job, tasks, threads, [&](std::size_t task, int worker) {
      for (std::size_t i = offers_.size() * task / tasks; i < offers_.size() * (task + 1) / tasks;
           ++i) {
        offers_[i] = appraisers_[worker].appraise(node.columns[i]);
      }
    });
    const Offer* best = by_ratio ? best_ratio(node.columns) : best_of(&Offer::gain, -INFINITY, -1);
    if (best == nullptr) return;

    const DraftSplit split = test_of(*best, node.columns[best - offers_.data()], draft.categories);
    draft.attach(node.index, split);
    for (const PieceRange child : pieces_.deal(split, draft.categories_of(split), range)) {
      draft.nodes.push_back({.begin = child.begin, .size = child.size});
    }
    std::size_t kept = 0;
    for (std::size_t i = 0; i < offers_.size(); ++i) {
      if (offers_[i].varies) node.columns[kept++] = node.columns[i];
    }
    node.columns.resize(kept);
  }

  [[nodiscard]] double root_decrease() const override { return 0; }  // never grown best first

  Tree finish(Draft& draft) override {
    return prune_by_errors(growth_, draft, pieces_, pieces_.assign(rows_));
  }

 private:
  void add_up_classes(PieceRange range) {
    parts_.assign(node_.classes.size(), {});
    for (std::int32_t i = 0; i < range.size; ++i) {
      ClassPart& part = parts_[node_.labels[i]];
      part = {part.weight + node_.weights[i], part.rows + 1, pieces_.positions(range)[i]};
    }
  }

  [[nodiscard]] const Offer* best_of(double Offer::* measure, double least_gain,
                                     double to_beat) const {
    const Offer* best = nullptr;
    for (const Offer& offer : offers_) {
      if (!offer.allowed || offer.gain < least_gain || offer.*measure <= to_beat + tolerance)
        continue;
      best = &offer;
      to_beat = offer.*measure;
    }
    return best;
  }

  // Columns with nearly a category for each row would raise the average out of the others' reach.
  [[nodiscard]] const Offer* best_ratio(const std::vector<std::int32_t>& columns) const {
    double gains = 0;
    int count = 0;
    for (std::size_t i = 0; i < offers_.size(); ++i) {
      if (!offers_[i].allowed || growth_.task.categories_of(columns[i]) >= many_categories_)
        continue;
      gains += offers_[i].gain;
      ++count;
    }
    return count == 0 ? nullptr : best_of(&Offer::ratio, (gains / count) - 1e-3, 0);
  }

  DraftSplit test_of(const Offer& offer, std::int32_t column,
                     std::vector<std::int32_t>& categories) {
    DraftSplit split{.column = column,
                     .first_category = static_cast<std::int32_t>(categories.size())};
    if (growth_.task.categories_of(column) > 0) {
      appraisers_[0].list_categories(column, categories);
      split.category_count = static_cast<std::int32_t>(categories.size()) - split.first_category;
      return split;
    }
    // The threshold is the highest value in the whole table that is not above the midpoint.
    const double* values = growth_.data.values_of(column);
    const double middle = (values[offer.below] / 2) + (values[offer.above] / 2);
    const double* after = std::upper_bound(values + offer.below + 1, values + offer.above, middle);
    split.key = static_cast<Key>(after - values) - 1;
    split.threshold = values[split.key] + 0.0;  // never the negative zero
    return split;
  }

  const Growth& growth_;
  Rows rows_{};
  double many_categories_ = 0;
  Pieces pieces_;
  NodeTargets node_;
  NodeColumns columns_;
  std::vector<ClassPart> parts_;      // for a sparse table
  std::deque<Appraiser> appraisers_;  // by worker
  std::vector<Offer> offers_;         // by place in the node's columns
};

}  // namespace

std::unique_ptr<Splitter> make_multiway_splitter(const Growth& growth, int threads) {
  return std::make_unique<MultiwaySplitter>(growth, threads);
}

}  // namespace hornbeam
