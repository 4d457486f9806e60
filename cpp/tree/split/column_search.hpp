// Turns the columns drawn for a node into orderings of its rows, for a search to split.
//
// A numeric column gives its ranks, twice if values are missing: once with them last and once with
// them first. A random split gives just the two sides. A categorical column gives its categories in
// order of their means, with a penalty for their number.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "core/buffer.hpp"
#include "core/random.hpp"
#include "data/thresholds.hpp"
#include "kernels/padded.hpp"
#include "tree/model/impurity.hpp"
#include "tree/split/candidate_split.hpp"
#include "tree/split/category_order.hpp"
#include "tree/split/node_columns.hpp"

namespace hornbeam {

// A chosen split: rows go left if their key is at most `last_left` or at least `left_from`.
struct Division {
  const Key* keys;
  Key last_left = 0;
  Key left_from = std::numeric_limits<Key>::max();
  bool has_missing = false;
  bool missing_left = false;
  double threshold = 0;  // of a random split, or minus infinity if only missing values go left
};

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
        category_order_(context) {}

  void begin(Random random) {
    random_ = random;
    size_ = node_.rows().size;
    stride_ = round_up(size_, max_lanes);
    keys_.reserve(max_waiting_keys + (2 * stride_));
    if (at_random_) values_.reserve(size_);
    keys_used_ = 0;
    kept_.clear();
    categories_loaded_ = false;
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
    if (context_.task.categories_of(column) > 0) return add_categories(column, draw);
    return at_random_ ? add_random(column, draw) : add_ranks(column, draw);
  }

  const CandidateSplit& best() {
    search_.flush();
    return search_.best();
  }

  // The split may be another thread's.
  Division divide(const CandidateSplit& chosen, std::int32_t column) {
    const Division* kept = nullptr;
    for (const auto& [draw, division] : kept_) kept = draw == chosen.draw() ? &division : kept;
    Division division = kept != nullptr ? *kept : Division{keys_.data()};
    division.last_left = chosen.key;
    if (kept != nullptr) return division;
    const Key missing = context_.data.missing_key(column);
    if (context_.task.categories_of(column) > 0) {
      Key* categories = keys_.data() + stride_;
      const KeyRange span = columns_.keys(column, categories);
      division.has_missing = span.high == missing;
      sum_categories(categories, span, chosen.ordering());
      order_categories(categories, chosen.draw(), keys_.data());
      division.missing_left = division.has_missing && category_order_.key_of(missing) <= chosen.key;
    } else if (at_random_) {
      split_at_random(column, chosen.draw(), keys_.data(), division);
    } else {
      const KeyRange range = columns_.keys(column, keys_.data());
      division.has_missing = range.high == missing;
      const bool is_missing_alone = chosen.key < range.low;
      if (is_missing_alone && context_.settings.direction_of(column) == 0) {
        division.last_left = missing - 1;  // they go right, unless a constraint orders the sides
      } else if (chosen.ordering() == 1) {
        division.missing_left = true;
        division.left_from = missing;
        if (is_missing_alone) division.threshold = -INFINITY;
      }
    }
    return division;
  }

  // After `divide` on a categorical column: adds the categories that go to one side, in rising
  // order.
  void list_categories(const Division& division, bool left,
                       std::vector<std::int32_t>& categories) const {
    const auto first = std::ssize(categories);
    for (const Key category : category_order_.present()) {
      if ((category_order_.key_of(category) <= division.last_left) == left)
        categories.push_back(category);
    }
    std::sort(categories.begin() + first, categories.end());
  }

  // What is taken off the scores of the column that was last added or divided.
  [[nodiscard]] double penalty(std::int32_t column) const {
    if (at_random_ || context_.task.categories_of(column) == 0) return 0;
    const TreeSettings& settings = context_.settings;
    const double least = settings.criterion == Criterion::entropy ? node_.weight() / 2 : 0;
    return category_penalty(category_order_.present().size(), perfect_gain_, least,
                            category_order_.effective_rows(), settings.level_penalty);
  }

 private:
  // The search is flushed when this many keys wait, so that they are still in cache.
  static constexpr std::size_t max_waiting_keys = 1 << 15;

  Key* next_keys() { return keys_.data() + keys_used_; }

  void add(KeyRange range, std::int32_t precedence, std::int32_t column) {
    search_.add({next_keys(), range, precedence}, column);
    keys_used_ += stride_;
  }

  bool add_ranks(std::int32_t column, std::int32_t draw) {
    const KeyRange range = columns_.keys(column, next_keys());
    if (range.low == range.high) return false;
    if (range.high != context_.data.missing_key(column)) {
      kept_.emplace_back(draw, Division{next_keys()});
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

  // Streams 0 and 1 are the children's.
  [[nodiscard]] Random stream_of(std::int32_t draw) const { return random_.branch(2 + draw); }

  // Returns whether the column varies.
  bool split_at_random(std::int32_t column, std::int32_t draw, Key* keys, Division& division) {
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
    Division division{};
    if (!split_at_random(column, draw, next_keys(), division)) return false;
    kept_.emplace_back(draw, division);
    add({0, 1}, CandidateSplit::precedence_of(draw), column);
    return true;
  }

  // Finds the same split as the dense routes, and returns false where those must be taken.
  bool add_sparse(std::span<Entry> entries, std::int32_t column, std::int32_t draw) {
    if constexpr (Search::takes_sparse) {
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
    return Search::takes_sparse;
  }

  void sum_categories(const Key* categories, KeyRange span, std::int32_t response) {
    if (!std::exchange(categories_loaded_, true)) {
      category_order_.load(node_.rows());
      if (!at_random_) perfect_gain_ = node_.perfect_gain();
    }
    category_order_.sum_rows(categories, span, response);
  }

  KeyRange order_categories(const Key* categories, std::int32_t draw, Key* keys) {
    const KeyRange range = at_random_ ? category_order_.order_at_random(stream_of(draw))
                                      : category_order_.order_by_mean();
    category_order_.write_keys(categories, keys);
    return range;
  }

  bool add_categories(std::int32_t column, std::int32_t draw) {
    Key* categories = categories_.reserve(size_);
    const KeyRange span = columns_.keys(column, categories);
    if (span.low == span.high) return false;
    sum_categories(categories, span, 0);
    const bool one_will_do = at_random_ || category_order_.present().size() == 2;
    const std::int32_t orderings = one_will_do ? 1 : category_order_.responses();
    const double penalty = this->penalty(column);
    const double highest_score = penalty > 0 ? node_.no_gain() + (perfect_gain_ * (1 + 1e-9)) : 0;
    for (std::int32_t ordering = 0; ordering < orderings; ++ordering) {
      if (penalty > 0 && highest_score < search_.best().floor_under(penalty)) break;
      if (ordering > 0) sum_categories(categories, span, ordering);
      const KeyRange range = order_categories(categories, draw, next_keys());
      const std::int32_t precedence = CandidateSplit::precedence_of(draw, ordering);
      if (penalty == 0 && orderings == 1) {
        add(range, precedence, column);
      } else {
        search_.add_penalised({next_keys(), range, precedence}, penalty);
      }
    }
    return true;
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
  std::vector<std::pair<std::int32_t, Division>> kept_;  // by draw, while keys_ holds them
  Buffer<double> values_;
  Buffer<Entry> entries_;

  CategoryOrder category_order_;
  Buffer<Key> categories_;
  bool categories_loaded_ = false;
  double perfect_gain_ = 0;
};

}  // namespace hornbeam
