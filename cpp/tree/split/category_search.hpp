// Hands a search the splits of a categorical column: its categories in order of their means, with
// a penalty for their number, or else in two random sides.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/buffer.hpp"
#include "core/random.hpp"
#include "tree/model/impurity.hpp"
#include "tree/split/category_order.hpp"
#include "tree/split/category_table.hpp"
#include "tree/split/column_draw.hpp"
#include "tree/split/division.hpp"

namespace hornbeam {

// Only a node of summed statistics can have a table.
template <class Node>
struct TableFor {
  explicit TableFor(const BuildContext& /*context*/) {}
};

template <class Sum>
struct TableFor<NodeSums<Sum>> : CategoryTable<Sum> {
  using CategoryTable<Sum>::CategoryTable;
};

template <class Search>
class CategorySearch {
 public:
  using Node = typename Search::Node;

  CategorySearch(const BuildContext& context, const Node& node, const NodeColumns& columns)
      : context_(context),
        node_(node),
        columns_(columns),
        at_random_(context.settings.method != Method::best),
        table_(context),
        order_(context),
        sides_(context.task) {}

  // Starts on a node.
  void begin(Random random) {
    node_random_ = random;
    is_loaded_ = is_measured_ = is_lenient_ = false;
  }

  // For the rest of this node, a column with enough rows to a category has no penalty.
  void waive_penalty() { is_lenient_ = true; }

  // Searches the column that was drawn `draw`th, and returns whether it varies in the node.
  bool add(Search& search, std::int32_t column, std::int32_t draw, Random random) {
    Key* categories = categories_.reserve(columns_.size());
    const KeyRange range = columns_.keys(column, categories);
    if (range.low == range.high) return false;
    if constexpr (Search::takes_sums) {
      if (!at_random_ && table_.suits(node_, range)) {
        add_by_table(search, categories, range, draw);
        return true;
      }
    }
    add_by_rows(search, categories, range, draw, random);
    return true;
  }

  // Of the search's best split, if that is categorical: where it sends the categories, and what was
  // taken off its score.
  [[nodiscard]] const CategorySides& sides() const { return sides_; }
  [[nodiscard]] double penalty() const { return penalty_; }

 private:
  // With fewer rows to a category, a chance split would use up much of what there is to explain.
  static constexpr std::int64_t min_rows_per_category = 5;

  void add_by_table(Search& search, Key* categories, KeyRange range, std::int32_t draw) {
    table_.load(node_, categories, range);
    const double penalty = penalty_for(table_.present().size());
    for (std::int32_t i = 0; i < table_.responses() && may_win(search, penalty); ++i) {
      const std::int32_t precedence = CandidateSplit::precedence_of(draw, i);
      search.add_penalised(table_, i, precedence, penalty);
      keep_if_best(search, precedence, penalty, table_.present(),
                   [&](std::int32_t index) { return table_.place_of(index); });
    }
  }

  void add_by_rows(Search& search, const Key* categories, KeyRange range, std::int32_t draw,
                   Random random) {
    if (!std::exchange(is_loaded_, true))
      order_.load(
          node_.rows(),
          stream_of_draw(node_random_, context_.task.columns));  // a stream that no column has
    order_.sum_rows(categories, range, 0);
    const std::int32_t orderings =
        at_random_ || order_.present().size() == 2 ? 1 : order_.responses();
    const double penalty = at_random_ ? 0 : penalty_for(order_.present().size());
    Key* keys = keys_.reserve(columns_.size());
    for (std::int32_t i = 0; i < orderings && may_win(search, penalty); ++i) {
      if (i > 0) order_.sum_rows(categories, range, i);
      const KeyRange key_range =
          at_random_ ? order_.order_at_random(random) : order_.order_by_mean();
      order_.write_keys(categories, keys);
      const std::int32_t precedence = CandidateSplit::precedence_of(draw, i);
      search.add_penalised({keys, key_range, precedence}, penalty);
      keep_if_best(search, precedence, penalty, order_.present(),
                   [&](std::int32_t index) { return order_.key_of(order_.present()[index]); });
    }
  }

  double penalty_for(std::size_t categories) {
    if (categories <= free_categories) return 0;
    if (is_lenient_ && std::cmp_less_equal(categories, columns_.size() / min_rows_per_category))
      return 0;
    if (!std::exchange(is_measured_, true)) {
      perfect_gain_ = node_.perfect_gain();
      effective_rows_ = node_.rows().effective_size();
    }
    const TreeSettings& settings = context_.settings;
    const double least = settings.criterion == Criterion::entropy ? node_.weight() / 2 : 0;
    return category_penalty(categories, perfect_gain_, least, effective_rows_,
                            settings.level_penalty);
  }

  [[nodiscard]] bool may_win(const Search& search, double penalty) const {
    return penalty == 0 ||
           node_.no_gain() + (perfect_gain_ * (1 + 1e-9)) >= search.best().floor_under(penalty);
  }

  template <class KeyAt>
  void keep_if_best(const Search& search, std::int32_t precedence, double penalty,
                    std::span<const Key> present, const KeyAt& key_at) {
    const CandidateSplit best = search.best();
    if (!best.found() || best.precedence != precedence) return;
    penalty_ = penalty;
    sides_.assign(
        static_cast<std::int32_t>(present.size()), [&](std::int32_t i) { return present[i]; },
        [&](std::int32_t i) { return key_at(i) > best.key; });
  }

  const BuildContext& context_;
  const Node& node_;
  const NodeColumns& columns_;
  bool at_random_;
  TableFor<Node> table_;
  CategoryOrder order_;
  Buffer<Key> categories_;
  Buffer<Key> keys_;

  Random node_random_;
  bool is_lenient_ = false;
  bool is_loaded_ = false;    // whether order_ has the node's rows
  bool is_measured_ = false;  // whether the next two are the node's
  double perfect_gain_ = 0;
  double effective_rows_ = 0;

  CategorySides sides_;
  double penalty_ = 0;
};

}  // namespace hornbeam
