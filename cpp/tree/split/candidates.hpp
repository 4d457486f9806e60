// Turns the columns drawn for a node into orderings of its rows, for a search to cut.
//
// A numeric column gives its ranks, twice if values are missing: once with them last and once with
// them first. A random cut gives just the two sides. A categorical column gives its categories in
// order of their means, with a penalty for their number.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "core/random.hpp"
#include "data/thresholds.hpp"
#include "kernels/padded.hpp"
#include "tree/build/draft.hpp"
#include "tree/split/category_order.hpp"
#include "tree/split/cut.hpp"
#include "tree/split/node_columns.hpp"

namespace hornbeam {

// How a cut divides a node: rows go left if their key is at most `cut` or at least `left_from`.
struct Division {
  const Key* keys;
  Key cut = 0;
  Key left_from = std::numeric_limits<Key>::max();
  bool has_missing = false;
  bool missing_left = false;
  double threshold = 0;  // of a random cut
};

// One thread's share of a node's columns. Aligned so that two threads share no cache line.
template <class Search>
class alignas(64) Candidates {
 public:
  using Node = typename Search::Node;

  Candidates(const Growth& growth, const Node& node, const NodeColumns& columns)
      : growth_(growth),
        node_(node),
        columns_(columns),
        at_random_(growth.settings.method != Method::best),
        meter_(growth),
        search_(growth),
        category_order_(growth) {}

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
  bool offer(std::int32_t column, std::int32_t draw) {
    if (growth_.data.table.is_sparse()) {
      const std::span<Entry> entries = columns_.nonzeros(column, entries_);
      meter_.count(std::ssize(entries) + 1);
      if (entries.empty()) return false;
      if (offer_sparse(entries, column, draw)) return true;
    }
    if (keys_used_ >= max_waiting_keys) {
      search_.flush();
      keys_used_ = 0;
      kept_.clear();
    }
    meter_.count(size_);
    if (growth_.task.categories_of(column) > 0) return offer_categories(column, draw);
    return at_random_ ? offer_random(column, draw) : offer_ranks(column, draw);
  }

  const Cut& best() {
    search_.flush();
    return search_.best();
  }

  // The cut may be another thread's.
  Division divide(const Cut& cut, std::int32_t column) {
    const Division* kept = nullptr;
    for (const auto& [draw, division] : kept_) kept = draw == cut.draw() ? &division : kept;
    Division division = kept != nullptr ? *kept : Division{keys_.data()};
    division.cut = cut.key;
    if (kept != nullptr) return division;
    const Key missing = growth_.data.missing_key(column);
    if (growth_.task.categories_of(column) > 0) {
      Key* categories = keys_.data() + stride_;
      const KeyRange span = columns_.keys(column, categories);
      division.has_missing = span.high == missing;
      tally_categories(categories, span, cut.ordering());
      order_categories(categories, cut.draw(), keys_.data());
      division.missing_left = division.has_missing && category_order_.key_of(missing) <= cut.key;
    } else if (at_random_) {
      cut_at_random(column, cut.draw(), keys_.data(), division);
    } else {
      const KeyRange range = columns_.keys(column, keys_.data());
      division.has_missing = range.high == missing;
      if (cut.key < range.low) {
        // Missing values alone. They must go right, as no value lies under such a threshold.
        division.cut = missing - 1;
      } else if (cut.ordering() == 1) {
        division.missing_left = true;
        division.left_from = missing;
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
      if ((category_order_.key_of(category) <= division.cut) == left)
        categories.push_back(category);
    }
    std::sort(categories.begin() + first, categories.end());
  }

  // What was taken off the score of a cut of the column that was last divided.
  [[nodiscard]] double penalty(std::int32_t column) const {
    return growth_.task.categories_of(column) > 0 ? level_penalty() : 0;
  }

 private:
  // The search is flushed when this many keys wait, so that they are still in cache.
  static constexpr std::size_t max_waiting_keys = 1 << 15;

  // A numeric column's many thresholds gain about as much by chance as this many categories do.
  static constexpr std::int32_t free_categories = 4;

  Key* next_keys() { return keys_.data() + keys_used_; }

  void add(KeyRange range, std::int32_t precedence, std::int32_t column) {
    search_.add({next_keys(), range, precedence}, column);
    keys_used_ += stride_;
  }

  bool offer_ranks(std::int32_t column, std::int32_t draw) {
    const KeyRange range = columns_.keys(column, next_keys());
    if (range.low == range.high) return false;
    if (range.high != growth_.data.missing_key(column)) {
      kept_.emplace_back(draw, Division{next_keys()});
      add(range, Cut::precedence_of(draw), column);
      return true;
    }
    const Key high = kernels_.place_missing(next_keys(), size_, range, next_keys() + stride_);
    add({range.low, high + 1}, Cut::precedence_of(draw), column);
    // A constraint may refuse missing values alone on the right, and allow them on the left.
    if (high > range.low || growth_.settings.direction_of(column) != 0) {
      add({range.low - 1, high}, Cut::precedence_of(draw, 1), column);
    }
    return true;
  }

  // Streams 0 and 1 are the children's.
  [[nodiscard]] Random stream_of(std::int32_t draw) const { return random_.branch(2 + draw); }

  // Returns whether the column varies.
  bool cut_at_random(std::int32_t column, std::int32_t draw, Key* keys, Division& division) {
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

  bool offer_random(std::int32_t column, std::int32_t draw) {
    Division division{};
    if (!cut_at_random(column, draw, next_keys(), division)) return false;
    kept_.emplace_back(draw, division);
    add({0, 1}, Cut::precedence_of(draw), column);
    return true;
  }

  // Finds the same cut as the dense routes, and returns false where those must be taken.
  bool offer_sparse(std::span<Entry> entries, std::int32_t column, std::int32_t draw) {
    if constexpr (Search::takes_sparse) {
      if (2 * std::ssize(entries) > size_) return false;
      Key zero = growth_.data.sparse.zero(column);
      KeyRange range{zero, zero};
      for (const Entry& entry : entries) {
        range = {std::min(range.low, entry.key), std::max(range.high, entry.key)};
      }
      if (range.high == growth_.data.missing_key(column)) return false;
      if (at_random_) {
        const double* values = growth_.data.values_of(column);
        const double threshold =
            threshold_within(values[range.low], values[range.high], stream_of(draw).unit());
        for (Entry& entry : entries) entry.key = values[entry.key] <= threshold ? 0 : 1;
        zero = 0 <= threshold ? 0 : 1;
      }
      search_.add_sparse(entries, zero, Cut::precedence_of(draw));
    }
    return Search::takes_sparse;
  }

  void load_categories() {
    if (categories_loaded_) return;
    categories_loaded_ = true;
    category_order_.load(node_.rows());
    if (at_random_) return;
    const double perfect = node_.perfect_gain();
    highest_score_ = node_.no_gain() + (perfect * (1 + 1e-9));
    // Each category that a cut is free to place gains, by chance, about one row's share of the
    // impurity. Under entropy it gains half a nat, however rare a class is.
    const bool is_entropy = growth_.settings.criterion == Criterion::entropy;
    chance_gain_ =
        std::max(perfect, is_entropy ? node_.weight() / 2 : 0) / category_order_.effective_rows();
  }

  void tally_categories(const Key* categories, KeyRange span, std::int32_t tendency) {
    load_categories();
    category_order_.tally(categories, span, tendency);
  }

  KeyRange order_categories(const Key* categories, std::int32_t draw, Key* keys) {
    const KeyRange range = at_random_ ? category_order_.order_at_random(stream_of(draw))
                                      : category_order_.order_by_mean();
    category_order_.write_keys(categories, keys);
    return range;
  }

  [[nodiscard]] double level_penalty() const {
    const auto excess =
        static_cast<double>(std::ssize(category_order_.present()) - free_categories);
    if (at_random_ || excess <= 0) return 0;
    return growth_.settings.level_penalty * excess * chance_gain_;
  }

  bool offer_categories(std::int32_t column, std::int32_t draw) {
    Key* categories = categories_.reserve(size_);
    const KeyRange span = columns_.keys(column, categories);
    if (span.low == span.high) return false;
    tally_categories(categories, span, 0);
    const bool one_will_do = at_random_ || category_order_.present().size() == 2;
    const std::int32_t orderings = one_will_do ? 1 : category_order_.tendencies();
    const double penalty = level_penalty();
    for (std::int32_t ordering = 0; ordering < orderings; ++ordering) {
      if (penalty > 0 && highest_score_ < search_.best().floor_under(penalty)) break;
      if (ordering > 0) tally_categories(categories, span, ordering);
      const KeyRange range = order_categories(categories, draw, next_keys());
      const std::int32_t precedence = Cut::precedence_of(draw, ordering);
      if (penalty == 0 && orderings == 1) {
        add(range, precedence, column);
      } else {
        search_.add_penalised({next_keys(), range, precedence}, penalty);
      }
    }
    return true;
  }

  const Growth& growth_;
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
  double highest_score_ = 0;
  double chance_gain_ = 0;
};

}  // namespace hornbeam
