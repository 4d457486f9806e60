// Turns the columns drawn for a node into orderings of its rows, for a search to split.
//
// A numeric column gives its ranks, twice if values are missing: once with them last and once with
// them first. A random split gives just the two sides. A categorical column goes to a
// CategorySearch.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/buffer.hpp"
#include "core/random.hpp"
#include "data/thresholds.hpp"
#include "kernels/padded.hpp"
#include "tree/split/candidate_split.hpp"
#include "tree/split/category_search.hpp"
#include "tree/split/column_draw.hpp"
#include "tree/split/division.hpp"
#include "tree/split/node_columns.hpp"

namespace hornbeam {

// Searches one thread's part of a node's columns. Aligned so that two threads share no cache line.
template <class Search>
class alignas(64) ColumnSearch {
 public:
  using Node = typename Search::Node;

  ColumnSearch(const BuildContext& context, const Node& node, const NodeColumns& columns)
      : context_(context),
        node_(node),
        columns_(columns),
        at_random_(context.settings.method != Method::best),
        meter_(context),
        search_(context),
        categories_(context, node, columns) {}

  void begin(Random random) {
    random_ = random;
    size_ = node_.rows().size;
    stride_ = round_up(size_, max_lanes);
    keys_.reserve(max_waiting_keys + (2 * stride_));
    if (at_random_) values_.reserve(size_);
    keys_used_ = 0;
    kept_.clear();
    categories_.begin(random);
    search_.begin(node_);
  }

  // Takes the column that was drawn `draw`th, and returns whether it varies in the node.
  bool add_column(std::int32_t column, std::int32_t draw) {
    if (context_.data.table.is_sparse()) {
      const std::span<Entry> entries = columns_.nonzeros(column, entries_);
      meter_.count(std::ssize(entries) + 1);
      if (entries.empty()) return false;
      if (add_sparse(entries, column, draw)) return true;
    }
    if (keys_used_ >= max_waiting_keys) {
      search_.flush();
      keys_used_ = 0;
      kept_.clear();
    }
    meter_.count(size_);
    if (context_.task.categories_of(column) > 0)
      return categories_.add(search_, column, draw, stream_of(draw));
    return at_random_ ? add_random(column, draw) : add_ranks(column, draw);
  }

  void waive_penalty() { categories_.waive_penalty(); }

  const CandidateSplit& best() {
    search_.flush();
    return search_.best();
  }

  // Of the best split, which is on this column.
  Division divide(std::int32_t column) {
    const CandidateSplit& chosen = search_.best();
    if (context_.task.categories_of(column) > 0)
      return divide_categories(context_, columns_, column, categories_.sides(), keys_.data());
    const Kept* kept = nullptr;
    for (const Kept& entry : kept_) kept = entry.draw == chosen.draw() ? &entry : kept;
    if (kept == nullptr && !at_random_)
      return divide_ranks(context_, columns_, column, chosen, keys_.data());
    Division division = kept != nullptr ? kept->division : Division{};
    if (kept == nullptr) split_at_random(column, chosen.draw(), keys_.data(), division);
    division.last_left = chosen.key;
    return division;
  }

  // What was taken off the score of the best split, which is on this column.
  [[nodiscard]] double penalty(std::int32_t column) const {
    return context_.task.categories_of(column) > 0 ? categories_.penalty() : 0;
  }

 private:
  // The search is flushed when this many keys wait, so that they are still in cache.
  static constexpr std::size_t max_waiting_keys = 1 << 15;

  // Coarse keys that span fewer bytes would leave too many rows to be read again.
  static constexpr Key min_coarse_span = 32;

  // A binary search takes as long as looking through the bins of this many rows.
  static constexpr std::size_t rows_per_search = 256;

  struct Kept {
    std::int32_t draw;
    Division division;
  };

  // Remembers that the next keys divide the rows for this draw.
  Division& keep(std::int32_t draw) {
    Kept& kept = kept_.emplace_back();
    kept.draw = draw;
    kept.division.keys = next_keys();
    return kept.division;
  }

  Key* next_keys() { return keys_.data() + keys_used_; }

  void add(KeyRange range, std::int32_t precedence, std::int32_t column) {
    search_.add({next_keys(), range, precedence}, column);
    keys_used_ += stride_;
  }

  // Returns false if the exact ranks must be read instead.
  bool add_coarse(std::int32_t column, std::int32_t draw) {
    if constexpr (Search::takes_sums) {
      const CoarseColumn* coarse = columns_.coarse(column);
      if (coarse == nullptr) return false;
      const KeyRange range = columns_.keys(*coarse, next_keys());
      if (range.high - range.low < min_coarse_span) return false;
      search_.add_coarse({next_keys(), range, CandidateSplit::precedence_of(draw)}, coarse->shift,
                         context_.data.columns[column].view);
      keys_used_ += stride_;
    }
    return Search::takes_sums;
  }

  bool add_ranks(std::int32_t column, std::int32_t draw) {
    if (add_coarse(column, draw)) return true;
    const KeyRange range = columns_.keys(column, next_keys());
    if (range.low == range.high) return false;
    if (range.high != context_.data.missing_key(column)) {
      keep(draw);
      add(range, CandidateSplit::precedence_of(draw), column);
      return true;
    }
    const Key high = kernels_.place_missing(next_keys(), size_, range, next_keys() + stride_);
    add({range.low, high + 1}, CandidateSplit::precedence_of(draw), column);
    // A constraint may refuse missing values alone on the right, and allow them on the left.
    if (high > range.low || context_.settings.direction_of(column) != 0) {
      add({range.low - 1, high}, CandidateSplit::precedence_of(draw, 1), column);
    }
    return true;
  }

  [[nodiscard]] Random stream_of(std::int32_t draw) const { return stream_of_draw(random_, draw); }

  // Lists the rows of one coarse bin in indices_, and returns their values.
  std::span<const double> values_in(Key bin, std::int32_t column, const Key* bins) {
    std::int32_t* indices = indices_.reserve(size_);
    const std::int32_t count = kernels_.select(bins, size_, {bin, bin}, indices);
    std::int32_t* positions = positions_.reserve(count);
    for (std::int32_t i = 0; i < count; ++i) positions[i] = node_.rows().positions[indices[i]];
    columns_.values_at(column, positions, count, values_.data());
    return {values_.data(), static_cast<std::size_t>(count)};
  }

  // The value of the first of these rows that is in the node, if a few searches find one.
  std::optional<double> first_in_node(std::span<const std::int32_t> listed, std::int32_t column) {
    if (!context_.rows_are_sorted) return {};
    const std::span<const std::int32_t> rows(node_.rows().positions, size_);
    const std::size_t tries = std::min(listed.size(), rows.size() / rows_per_search);
    for (const std::int32_t& position : listed.first(tries)) {
      std::size_t at = 0;
      for (std::size_t size = rows.size(); size > 1; size -= size / 2)
        at += (size / 2) * static_cast<std::size_t>(rows[at + (size / 2)] <= position);
      if (rows[at] != position) continue;
      columns_.values_at(column, &position, 1, values_.data());
      return values_[0];
    }
    return {};
  }

  // Reads only the values in the lowest bin, the highest and the threshold's. Returns false if all
  // must be read instead.
  bool split_coarse(std::int32_t column, std::int32_t draw, Key* keys, Division& division) {
    const CoarseColumn* coarse = columns_.coarse(column);
    if (coarse == nullptr) return false;
    const KeyRange range = columns_.keys(*coarse, keys);
    if (range.high - range.low < min_coarse_span) return false;
    std::optional<double> low;
    std::optional<double> high;
    if (range.low == 0) low = first_in_node(coarse->lowest, column);
    if (range.high == coarse->edges.bins() - 1) high = first_in_node(coarse->highest, column);
    if (!low) low = std::ranges::min(values_in(range.low, column, keys));
    if (!high) high = std::ranges::max(values_in(range.high, column, keys));
    const double threshold = threshold_within(*low, *high, stream_of(draw).unit());
    const Key bin = coarse->edges.bin_of(threshold);
    const std::span<const double> values = values_in(bin, column, keys);
    for (Key& key : std::span(keys, size_)) key = key > bin ? 1 : 0;
    for (std::size_t i = 0; i < values.size(); ++i)
      keys[indices_[i]] = values[i] > threshold ? 1 : 0;
    division = {.keys = keys, .threshold = threshold};
    return true;
  }

  // Returns whether the column varies.
  bool split_at_random(std::int32_t column, std::int32_t draw, Key* keys, Division& division) {
    if (split_coarse(column, draw, keys, division)) return true;
    columns_.values(column, values_.data());
    const ValueRange range = kernels_.value_range(values_.data(), size_);
    if (range.low > range.high || (range.low == range.high && !range.has_missing)) return false;
    division = {.keys = keys, .has_missing = range.has_missing, .threshold = INFINITY};
    if (range.low < range.high) {
      Random random = stream_of(draw);
      division.threshold = threshold_within(range.low, range.high, random.unit());
      division.missing_left = range.has_missing && random.below(2) == 0;
    }
    kernels_.take_sides(values_.data(), size_, division.threshold, division.missing_left, keys);
    return true;
  }

  bool add_random(std::int32_t column, std::int32_t draw) {
    if (!split_at_random(column, draw, next_keys(), keep(draw))) return false;
    add({0, 1}, CandidateSplit::precedence_of(draw), column);
    return true;
  }

  // Finds the same split as the dense routes, and returns false where those must be taken.
  bool add_sparse(std::span<Entry> entries, std::int32_t column, std::int32_t draw) {
    if constexpr (Search::takes_sums) {
      if (2 * std::ssize(entries) > size_) return false;
      Key zero = context_.data.sparse.zero(column);
      KeyRange range{zero, zero};
      for (const Entry& entry : entries) {
        range = {std::min(range.low, entry.key), std::max(range.high, entry.key)};
      }
      if (range.high == context_.data.missing_key(column)) return false;
      if (at_random_) {
        const double* values = context_.data.values_of(column);
        const double threshold =
            threshold_within(values[range.low], values[range.high], stream_of(draw).unit());
        for (Entry& entry : entries) entry.key = values[entry.key] <= threshold ? 0 : 1;
        zero = 0 <= threshold ? 0 : 1;
      }
      search_.add_sparse(entries, zero, CandidateSplit::precedence_of(draw));
    }
    return Search::takes_sums;
  }

  const BuildContext& context_;
  const Node& node_;
  const NodeColumns& columns_;
  const RowKernels& kernels_ = kernels().rows;
  bool at_random_;
  WorkMeter meter_;
  Search search_;

  Random random_;
  std::int32_t size_ = 0;
  std::size_t stride_ = 0;
  Buffer<Key> keys_;
  std::size_t keys_used_ = 0;
  std::vector<Kept> kept_;  // while keys_ holds them
  Buffer<double> values_;
  Buffer<Entry> entries_;
  Buffer<std::int32_t> indices_;
  Buffer<std::int32_t> positions_;
  CategorySearch<Search> categories_;
};

}  // namespace hornbeam
