#include "tree/build/batch_splitter.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace hornbeam {
namespace {

// Enough orderings that those of one batch have about the same size, but few enough nodes that
// their rows and their lists of columns stay in cache.
std::size_t capacity_for(const BuildContext& context) {
  constexpr std::int32_t orderings = 512;
  constexpr std::int32_t listed_columns = 1 << 14;
  const std::int32_t columns = context.task.columns;
  const std::int32_t drawn = std::min(context.settings.max_features, columns);
  return std::clamp(std::min(orderings / drawn, listed_columns / columns), 1, 128);
}

}  // namespace

BatchSplitter::BatchSplitter(const BuildContext& context, Splitter& other)
    : context_(context),
      other_(other),
      capacity_(capacity_for(context)),
      meter_(context),
      search_(context),
      columns_(context),
      sides_(context.task),
      divider_(context),
      searched_(capacity_) {}

void BatchSplitter::sort_by_size(const GrowingTree& growing, std::span<OpenNode> nodes) {
  std::array<std::int32_t, max_batched_rows + 1> starts{};
  for (const OpenNode& node : nodes) ++starts[growing.nodes[node.index].size];
  std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), 0);
  by_size_.resize(nodes.size());
  for (OpenNode& node : nodes) by_size_[starts[growing.nodes[node.index].size]++] = &node;
}

void BatchSplitter::split(GrowingTree& growing, const Rows& rows, std::span<OpenNode> nodes) {
  sort_by_size(growing, nodes);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    OpenNode& open = *by_size_[i];
    BatchSearch::Node& node = searched_[i];
    const std::int32_t size = growing.nodes[open.index].size;
    if (!search_.load(node, rows.slice(growing.nodes[open.index].begin, size), open.random)) {
      other_.split(growing, open);
      continue;
    }
    const std::int32_t wanted = columns_wanted(context_.settings, open, size);
    meter_.count(std::int64_t{size} * wanted);
    draw_.draw(open.columns, wanted, open.random,
               [&](std::int32_t begin, std::int32_t end, std::uint8_t* varies) {
                 for (std::int32_t draw = begin; draw < end; ++draw)
                   varies[draw] = search_.add_column(node, open.columns[draw], draw) ? 1 : 0;
               });
    draw_.drop_constant(open.columns);
  }
  search_.finish({searched_.data(), nodes.size()});
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (searched_[i].best.found()) divide(growing, by_size_[i]->index, searched_[i]);
  }
}

void BatchSplitter::divide(GrowingTree& growing, std::int32_t index,
                           const BatchSearch::Node& node) {
  columns_.load(node.rows.positions, node.rows.size, 1, true);
  const bool is_categorical = context_.task.categories_of(node.column) > 0;
  if (is_categorical) {
    sides_.assign(
        node.rows.size, [&](std::int32_t i) { return node.sides[i] >> 1; },
        [&](std::int32_t i) { return (node.sides[i] & 1) != 0; });
  }
  divider_.divide(growing, index, node.rows, node.column,
                  is_categorical
                      ? divide_categories(context_, columns_, node.column, sides_, keys_.data())
                      : divide_ranks(context_, columns_, node.column, node.best, keys_.data()));
}

}  // namespace hornbeam
