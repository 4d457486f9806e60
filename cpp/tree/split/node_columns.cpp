#include "tree/split/node_columns.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

namespace hornbeam {
namespace {

template <class Stored, class Convert>
void gather_values(const ColumnRanks& column, const std::int32_t* positions, std::int32_t size,
                   double* out, Convert convert) {
  const std::byte* cells = column.ranks;
  const std::size_t stride = column.stride;
#pragma GCC unroll 4
  for (std::int32_t i = 0; i < size; ++i) {
    Stored stored;
    std::memcpy(&stored, cells + (static_cast<std::uint32_t>(positions[i]) * stride),
                sizeof(stored));
    out[i] = convert(stored);
  }
}

}  // namespace

NodeColumns::NodeColumns(const BuildContext& context)
    : context_(context), sparse_(context.data.table.is_sparse() ? &context.data.sparse : nullptr) {
  if (sparse_ == nullptr) return;
  index_of_.resize(context.data.size());
  heads_.assign(context.task.columns, end_of_list);
}

void NodeColumns::load(const std::int32_t* positions, std::int32_t size, std::int64_t reads,
                       bool in_order) {
  positions_ = positions;
  size_ = size;
  is_whole_ = in_order && size == context_.data.size();
  if (sparse_ != nullptr) return load_sparse(reads);
  by_row_ = context_.by_row != nullptr && context_.by_row->suits(size) && !is_whole_;
  is_coarse_ = context_.coarse != nullptr && !by_row_ && CoarseColumns::suits(size);
}

void NodeColumns::load_sparse(std::int64_t reads) {
  // In a small node most columns are all zero, so more must be drawn to find those that vary.
  const auto entries = static_cast<double>(sparse_->size());
  const double columns = context_.task.columns;
  const double own_entries = entries * size_ / context_.data.size();
  const double draws =
      std::min(columns, static_cast<double>(reads) * (1 + (4 * columns / (own_entries + 1))));
  // Following a column's list takes about three times as long as making it.
  const double listing = own_entries * (1 + (3 * static_cast<double>(reads) / columns));
  by_row_ = !is_whole_ && listing < draws * (4 + (entries / columns)) &&
            entries < std::numeric_limits<std::int32_t>::max();
  if (!by_row_) {
    for (std::int32_t i = 0; i < size_; ++i) index_of_[positions_[i]] = i;
    return;
  }
  for (const std::int32_t column : listed_columns_) heads_[column] = end_of_list;
  std::size_t count = 0;
  for (std::int32_t i = 0; i < size_; ++i) count += sparse_->row(positions_[i]).size();
  Link* links = links_.reserve(count);
  listed_columns_.resize(count + 1);
  std::int32_t* listed = listed_columns_.data();
  for (std::int32_t i = size_ - 1, link = 0; i >= 0; --i) {
    for (const Entry& entry : sparse_->row(positions_[i])) {
      std::int32_t& head = heads_[entry.index];
      *listed = entry.index;
      listed += head == end_of_list ? 1 : 0;
      links[link] = {{i, entry.key}, head};
      head = link++;
    }
  }
  listed_columns_.resize(listed - listed_columns_.data());
}

template <class Visit>
void NodeColumns::for_each_nonzero(std::int32_t column, const Visit& visit) const {
  if (by_row_) {
    for (std::int32_t link = heads_[column]; link != end_of_list; link = links_[link].next) {
      visit(links_[link].entry, true);
    }
    return;
  }
  for (const Entry& entry : sparse_->column(column)) {
    const std::int32_t index = std::min(index_of_[entry.index], size_ - 1);
    visit(Entry{index, entry.key}, positions_[index] == entry.index);
  }
}

std::span<Entry> NodeColumns::nonzeros(std::int32_t column, Buffer<Entry>& room) const {
  Entry* const first = room.reserve(size_ + 1);
  if (is_whole_) return {first, std::ranges::copy(sparse_->column(column), first).out};
  Entry* last = first;
  for_each_nonzero(column, [&](Entry entry, bool in_node) {
    *last = entry;
    last += in_node ? 1 : 0;
  });
  if (!by_row_ && !context_.rows_are_sorted) std::ranges::sort(first, last, {}, &Entry::index);
  return {first, last};
}

KeyRange NodeColumns::sparse_keys(std::int32_t column, Key* out) const {
  const Key zero = sparse_->zero(column);
  std::fill_n(out, size_, zero);
  KeyRange range{std::numeric_limits<Key>::max(), 0};
  const auto include = [&](Key key) {
    range = {std::min(range.low, key), std::max(range.high, key)};
  };
  std::int32_t count = 0;
  for_each_nonzero(column, [&](Entry entry, bool in_node) {
    if (!in_node) return;
    include(out[entry.index] = entry.key);
    ++count;
  });
  if (count < size_) include(zero);
  return range;
}

void NodeColumns::values(std::int32_t column, double* out) const {
  if (sparse_ == nullptr) return values_at(column, positions_, size_, out);
  const double* listed = context_.data.values_of(column);
  std::fill_n(out, size_, 0.0);
  for_each_nonzero(column, [&](Entry entry, bool in_node) {
    if (in_node) out[entry.index] = listed[entry.key];
  });
}

void NodeColumns::values_at(std::int32_t column, const std::int32_t* positions, std::int32_t size,
                            double* out) const {
  const double* listed = context_.data.values_of(column);
  const auto look_up = [listed](std::size_t rank) { return listed[rank]; };
  const auto widen = [](double value) { return value; };
  const ColumnRanks& cells = view(column);
  switch (cells.bytes_per_rank) {
    case 1: return gather_values<std::uint8_t>(cells, positions, size, out, look_up);
    case 2: return gather_values<std::uint16_t>(cells, positions, size, out, look_up);
    case 4: return gather_values<float>(cells, positions, size, out, widen);
    default: return gather_values<double>(cells, positions, size, out, widen);
  }
}

}  // namespace hornbeam
