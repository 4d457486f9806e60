// Finds one column's best split for ID3 and C4.5, with its information gain and gain ratio. A
// categorical column has a branch for each category, and a numeric one has two.
#pragma once

#include <algorithm>
#include <numbers>

#include "kernels/logarithm.hpp"
#include "tree/split/fractional_rows.hpp"
#include "tree/split/node_columns.hpp"
#include "tree/split/running_impurity.hpp"

namespace hornbeam {

// Gains, ratios and weights closer than this are equal, and the first wins.
constexpr double tie_tolerance = 1e-6;

// The best split of one column.
struct ColumnSplit {
  bool varies = false;
  bool allowed = false;
  double gain = 0;  // in bits per unit of the node's weight
  double ratio = 0;
  Key below = 0;  // the ranks on either side of a numeric split
  Key above = 0;
};

// A node's rows of one class.
struct ClassPart {
  double weight = 0;
  std::int32_t rows = 0;
  std::int32_t position = 0;  // of any of them
};

// Each thread has one.
class alignas(64) MultiwaySearch {
 public:
  MultiwaySearch(const BuildContext& context, const NodeTargets& node, const NodeColumns& columns,
                 const std::vector<ClassPart>& parts)
      : context_(context),
        node_(node),
        columns_(columns),
        parts_(parts),
        meter_(context),
        lumped_(context),
        impurity_(make_running_impurity(context.data.table.is_sparse() ? lumped_ : node)) {}
  MultiwaySearch(const MultiwaySearch&) = delete;
  MultiwaySearch& operator=(const MultiwaySearch&) = delete;

  ColumnSplit search(std::int32_t column) {
    const SortedRows known = sort_known(column);
    if (known.empty() || known.front().prefix == known.back().prefix) return {};
    ColumnSplit best =
        context_.task.categories_of(column) > 0 ? by_category(known) : by_threshold(known);
    best.varies = true;
    return best;
  }

  void list_categories(std::int32_t column, std::vector<std::int32_t>& categories) {
    const std::int32_t count = context_.task.categories_of(column);
    if (count <= max_listed_categories) {
      for (std::int32_t category = 0; category < count; ++category) categories.push_back(category);
      return;
    }
    for_each_run(sort_known(column),
                 [&](SortedRows run) { categories.push_back(keys_[run[0].index]); });
  }

 private:
  // Fills lumped_ and keys_ with a sparse column's entries, and a row for each class's zeros.
  KeyRange lump_zeros(std::int32_t column) {
    const std::span<const Entry> entries = columns_.nonzeros(column, entries_);
    const Key zero = context_.data.sparse.zero(column);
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
    const bool is_sparse = context_.data.table.is_sparse();
    const KeyRange range =
        is_sparse ? lump_zeros(column) : columns_.keys(column, keys_.reserve(node_.size()));
    const std::int32_t size = is_sparse ? lumped_.size() : node_.size();
    meter_.count(std::int64_t{8} * size);
    if (range.low == range.high) return {};
    SortedRows rows = sorter_.sort(*context_.job, keys_.data(), size, range);
    const Key missing = context_.data.missing_key(column);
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

  ColumnSplit by_category(SortedRows known) {
    double score = 0;
    double terms = 0;
    int large_enough = 0;
    for_each_run(known, [&](SortedRows run) {
      const Side branch = impurity_->measure(run);
      score += branch.score;
      terms += times_logarithm(branch.weight);
      large_enough += branch.weight > context_.settings.min_samples_leaf - tie_tolerance ? 1 : 0;
    });
    const Side whole = impurity_->measure(known);
    const double gain = in_bits(score - whole.score);
    return {.allowed = large_enough >= 2 || context_.settings.method == Method::gain,
            .gain = gain,
            .ratio = ratio_of(gain, terms, whole.weight)};
  }

  ColumnSplit by_threshold(SortedRows known) {
    const Scan scan = impurity_->scan(known, false);
    const double tenth = 0.1 * scan.whole.weight / context_.task.classes;
    const double least =
        std::max<double>(context_.settings.min_samples_leaf, std::min(tenth, 25.0));
    const ScannedSplit* best = nullptr;
    double gain = 0;
    double allowed = 0;
    for (const ScannedSplit& split : scan.splits) {
      if (std::min(split.left.weight, split.right.weight) < least - tie_tolerance) continue;
      ++allowed;
      const double split_gain = in_bits(split.left.score + split.right.score - scan.whole.score);
      if (split_gain > gain + tie_tolerance) {
        gain = split_gain;
        best = &split;
      }
    }
    if (best == nullptr) return {};
    gain -= in_bits(natural_logarithm(allowed));  // the MDL correction
    const double terms = times_logarithm(best->left.weight) + times_logarithm(best->right.weight);
    return {.allowed = gain > tie_tolerance,
            .gain = gain,
            .ratio = ratio_of(gain, terms, scan.whole.weight),
            .below = keys_[known[best->left_rows - 1].index],
            .above = keys_[known[best->left_rows].index]};
  }

  const BuildContext& context_;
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
  std::unique_ptr<RunningImpurity> impurity_;
};

}  // namespace hornbeam
