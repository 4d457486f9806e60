#include "tree/split/batch_search.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <utility>

#include "tree/model/impurity.hpp"
#include "tree/split/column_draw.hpp"
#include "tree/split/node_sums.hpp"

namespace hornbeam {
namespace {

std::int32_t count_of(BatchItem item) {
  return static_cast<std::int32_t>(item >> item_tag_bits) & max_batched_count;
}

Key key_of(BatchItem item) { return static_cast<Key>(item >> item_key_shift); }

}  // namespace

bool BatchSearch::suits(const BuildContext& context) {
  const TreeSettings& settings = context.settings;
  const auto keys_fit = [](const RankedColumn& column) {
    return column.view.missing < padding_key - 1;
  };
  return (settings.criterion == Criterion::gini ||
          settings.criterion == Criterion::squared_error) &&
         settings.method == Method::best && settings.strategy == SearchStrategy::automatic &&
         settings.max_leaf_nodes == TreeSettings::unlimited &&
         settings.min_weight_fraction_leaf == 0 && settings.min_impurity_decrease == 0 &&
         settings.monotonic_cst.empty() && context.task.outputs == 1 && context.rows_are_sorted &&
         !context.data.table.is_sparse() && std::ranges::all_of(context.data.columns, keys_fit);
}

BatchSearch::BatchSearch(const BuildContext& context) : context_(context) {}

bool BatchSearch::load(Node& node, const Rows& rows, Random random) const {
  node.rows = rows;
  node.random = random;
  node.first_tried = node.end_tried = tried_.size();
  node.best = {};
  node.impurity = -1;
  return (context_.task.classes > 0 ? load_classes(node) : load_targets(node)) <= max_batched_count;
}

std::int32_t BatchSearch::load_classes(Node& node) const {
  const Rows rows = node.rows;
  const std::uint16_t* labels = context_.data.labels.data();
  std::int32_t count_bits = 0;
  if (context_.task.classes == 2) {  // a row's position tells its class, which spares a cache miss
    const std::int32_t first_end = context_.data.class_ends[0];
    for (std::int32_t i = 0; i < rows.size; ++i) {
      count_bits |= rows.counts[i];
      node.items[i] = (static_cast<BatchItem>(rows.counts[i]) << item_tag_bits) |
                      (rows.positions[i] < first_end ? 0 : 1);
    }
    node.classes = 2;
    return count_bits;
  }
  std::int32_t tag = -1;
  for (std::int32_t i = 0, previous = -1; i < rows.size; ++i) {
    const std::int32_t label = labels[rows.positions[i]];
    tag += label != previous ? 1 : 0;
    previous = label;
    count_bits |= rows.counts[i];
    node.items[i] = (static_cast<BatchItem>(rows.counts[i]) << item_tag_bits) | tag;
  }
  node.classes = tag + 1;
  return count_bits;
}

std::int32_t BatchSearch::load_targets(Node& node) const {
  const Rows rows = node.rows;
  const auto target = [&, targets = context_.data.targets.data()](std::int32_t i) {
    return targets[rows.positions[i]];
  };
  std::int32_t weight = 0;
  std::int32_t count_bits = 0;
  for (std::int32_t i = 0; i < rows.size; ++i) {
    weight += rows.counts[i];
    count_bits |= rows.counts[i];
    node.items[i] = (static_cast<BatchItem>(rows.counts[i]) << item_tag_bits) | i;
    node.amounts[i] = target(i);
  }
  double* amounts = node.amounts.data();
  const TargetGrid grid(amounts[0], amounts[rows.size / 2], amounts[rows.size - 1], weight);
  for (std::int32_t i = 0; i < rows.size; ++i)
    amounts[i] = static_cast<double>(grid.amount(amounts[i], rows.counts[i]));
  node.classes = 0;
  return count_bits;
}

// Writes the node's items into one lane, and returns whether their keys differ.
inline bool BatchSearch::gather(const Node& node, std::int32_t column, BatchItem* items) const {
  const ColumnRanks& view = context_.by_row != nullptr ? context_.by_row->view(column)
                                                       : context_.data.columns[column].view;
  // Four bytes are read whatever the width of a rank, which spares a branch on it.
  static_assert(std::endian::native == std::endian::little);
  const std::uint32_t mask = ~0U >> (32 - (8 * view.bytes_per_rank));
  const std::byte* ranks = view.ranks;
  const std::size_t stride = view.stride;
  const std::int32_t* positions = node.rows.positions;
  BatchItem in_any = 0;
  BatchItem in_all = ~0U;
#pragma GCC unroll 2
  for (std::ptrdiff_t i = 0, size = node.rows.size; i < size; ++i) {
    std::uint32_t bytes = 0;
    std::memcpy(&bytes, ranks + (static_cast<std::uint32_t>(positions[i]) * stride), sizeof(bytes));
    const BatchItem item = ((bytes & mask) << item_key_shift) | node.items[i];
    items[i * max_lanes] = item;
    in_any |= item;
    in_all &= item;
  }
  return key_of(in_any) != key_of(in_all);
}

bool BatchSearch::add_column(Node& node, std::int32_t column, std::int32_t draw) {
  const bool is_categorical = context_.task.categories_of(column) > 0;
  Batch& batch = is_categorical ? categorical_ : numeric_;
  if (!gather(node, column, batch.next_items())) return false;
  if (is_categorical) {
    add_categories(node, column, draw);
    return true;
  }
  add(numeric_, node, column, CandidateSplit::precedence_of(draw));
  if (context_.data.columns[column].has_missing) add_missing_first(node, column, draw);
  return true;
}

// Missing values get key 0, and every other key rises by 1.
void BatchSearch::add_missing_first(Node& node, std::int32_t column, std::int32_t draw) {
  BatchItem* items = numeric_.next_items();
  static_cast<void>(gather(node, column, items));
  const Key missing = context_.data.missing_key(column);
  bool has_missing = false;
  for (std::ptrdiff_t i = 0; i < node.rows.size; ++i) {
    BatchItem& item = items[i * max_lanes];
    const bool is_missing = key_of(item) == missing;
    item = is_missing ? node.items[i] : item + (1U << item_key_shift);
    has_missing |= is_missing;
  }
  if (has_missing) add(numeric_, node, column, CandidateSplit::precedence_of(draw, 1));
}

// The responses are the heaviest classes. A single one is drawn instead, as the heaviest may have
// nothing to do with this column, and would then hide it from every node.
void BatchSearch::add_categories(Node& node, std::int32_t column, std::int32_t draw) {
  if (node.classes <= 2 || context_.category_orderings() == 1) {
    const std::uint32_t row =
        node.classes <= 2 ? 0 : stream_of_draw(node.random, draw).below(node.rows.size);
    categorical_.orderings.responses[categorical_.used] =
        static_cast<std::int32_t>(node.items[row] % max_batched_rows);
    return add(categorical_, node, column, CandidateSplit::precedence_of(draw));
  }
  std::array<std::int32_t, max_batched_rows> weights;  // by class, above its tag
  for (std::int32_t i = 0, weight = 0, previous = 0; i < node.rows.size; ++i) {
    const auto tag = static_cast<std::int32_t>(node.items[i] % max_batched_rows);
    weight = (tag == previous ? weight : 0) + count_of(node.items[i]);
    weights[previous = tag] = (weight * max_batched_rows) + tag;
  }
  const std::span<std::int32_t> classes = std::span(weights).first(node.classes);
  const std::int32_t orderings = std::min(node.classes, context_.category_orderings());
  for (std::int32_t ordering = 0; ordering < orderings; ++ordering) {
    if (ordering > 0) static_cast<void>(gather(node, column, categorical_.next_items()));
    const std::int32_t tag = std::ranges::max(classes) % max_batched_rows;
    classes[tag] = 0;
    categorical_.orderings.responses[categorical_.used] = tag;
    add(categorical_, node, column, CandidateSplit::precedence_of(draw, ordering));
  }
}

inline void BatchSearch::add(Batch& batch, Node& node, std::int32_t column,
                             std::int32_t precedence) {
  batch.orderings.sizes[batch.used] = node.rows.size;
  batch.orderings.amounts[batch.used] = node.amounts.data();
  batch.orderings.rows = std::max(batch.orderings.rows, node.rows.size);
  batch.orderings.indicators = std::max(batch.orderings.indicators, node.classes);
  if (&batch == &categorical_) {
    category_lanes_[batch.used] = {&node, column, precedence};
  } else {
    Tried& tried = tried_.emplace_back();
    tried.column = column;
    tried.precedence = precedence;
    ++node.end_tried;
  }
  if (++batch.used == max_lanes) search(batch);
}

void BatchSearch::finish(std::span<Node> nodes) {
  for (Batch* batch : {&numeric_, &categorical_}) {
    if (batch->used > 0) search(*batch);
  }
  for (Node& node : nodes) {
    if (node.first_tried == node.end_tried) continue;
    // No score is negative unless it is refused, so their bits order them, and need no branch.
    const auto bits_of = [&](std::size_t i) {
      return std::bit_cast<std::int64_t>(tried_[i].score);
    };
    std::size_t first_best = node.first_tried;
    std::int64_t top = bits_of(first_best);
    for (std::size_t i = first_best + 1; i < node.end_tried; ++i) {
      first_best += (i - first_best) & -static_cast<std::size_t>(bits_of(i) > top);
      top = std::max(top, bits_of(i));
    }
    const Tried& tried = tried_[first_best];
    CandidateSplit split{tried.score, tried.precedence, tried.key};
    split.key -= split.ordering();
    if (!split.beats(node.best)) continue;
    node.best = split;
    node.column = tried.column;
  }
  tried_.clear();
}

double BatchSearch::penalty(Node& node, std::int32_t categories) const {
  if (node.impurity < 0) {
    const Rows rows = node.rows;
    const double weight = rows.total_weight();
    node.effective_rows = rows.effective_size();
    if (node.classes > 0) {
      const std::span<double> weights = std::span(node.amounts).first(node.classes);
      std::ranges::fill(weights, 0);
      for (std::int32_t i = 0; i < rows.size; ++i)
        weights[node.items[i] % max_batched_rows] += rows.counts[i];
      node.impurity = weighted_gini(weights, weight) / (context_.task.classes == 2 ? 2 : 1);
    } else {
      double total = 0;
      double squares = 0;
      for (std::int32_t i = 0; i < rows.size; ++i) {
        total += node.amounts[i];
        squares += node.amounts[i] * node.amounts[i] / rows.counts[i];
      }
      node.impurity = std::max(0.0, (weight * squares) - (total * total));
    }
  }
  return category_penalty(categories, node.impurity, 0, node.effective_rows,
                          context_.settings.level_penalty);
}

void BatchSearch::search(Batch& batch) {
  OrderingBatch& orderings = batch.orderings;
  const std::int32_t used = std::exchange(batch.used, 0);
  for (std::int32_t i = used; i < max_lanes; ++i) {
    orderings.sizes[i] = 0;
    orderings.amounts[i] = orderings.amounts[0];
  }
  if (context_.task.classes == 2) orderings.indicators = 1;
  orderings.min_rows = context_.settings.min_samples_leaf;
  if (&batch == &categorical_) {
    kernels_.split_categories(orderings);
    take_categories(orderings, std::span(category_lanes_).first(used));
  } else {
    kernels_.split_ranks(orderings);
    Tried* tried = tried_.data() + tried_.size() - used;
    for (std::int32_t i = 0; i < used; ++i) {
      tried[i].score = orderings.scores[i];
      tried[i].key = orderings.keys[i];
    }
  }
  orderings.rows = orderings.indicators = 0;
}

void BatchSearch::take_categories(const OrderingBatch& orderings,
                                  std::span<const Lane> lanes) const {
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    Node& node = *lanes[i].node;
    CandidateSplit split{orderings.scores[i], lanes[i].precedence, orderings.keys[i]};
    if (split.score < node.best.score) continue;
    if (orderings.categories[i] > free_categories)
      split.score -= penalty(node, orderings.categories[i]);
    if (!split.beats(node.best)) continue;
    node.best = split;
    node.column = lanes[i].column;
    for (std::ptrdiff_t row = 0, size = node.rows.size; row < size; ++row) {
      const std::size_t place = (row * max_lanes) + i;
      node.sides[row] = (2 * key_of(orderings.items[place])) +
                        (orderings.category_keys[place] > split.key ? 1 : 0);
    }
  }
}

}  // namespace hornbeam
