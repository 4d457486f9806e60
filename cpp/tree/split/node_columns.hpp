// Reads one column for the rows of one node, from whichever copy of the ranks is quickest.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "kernels/kernels.hpp"
#include "tree/split/context.hpp"

namespace hornbeam {

class NodeColumns {
 public:
  explicit NodeColumns(const BuildContext& context);

  // `reads` is about how many columns will be read. `in_order` promises rising positions.
  void load(const std::int32_t* positions, std::int32_t size, std::int64_t reads, bool in_order);

  [[nodiscard]] std::int32_t size() const { return size_; }

  // Any number of threads may call the rest. Each writes one result per row of the node.
  KeyRange keys(std::int32_t column, Key* out) const {
    if (sparse_ != nullptr) return sparse_keys(column, out);
    return kernels_.gather(view(column), is_whole_ ? nullptr : positions_, size_, out);
  }

  // Needs Keep::values.
  void values(std::int32_t column, double* out) const;

  // Null unless the node is better read from the column's bytes.
  [[nodiscard]] const CoarseColumn* coarse(std::int32_t column) const {
    return is_coarse_ ? context_.coarse->find(column) : nullptr;
  }
  KeyRange keys(const CoarseColumn& column, Key* out) const {
    return kernels_.gather(column.view, is_whole_ ? nullptr : positions_, size_, out);
  }

  // As `values`, for only some rows of a dense table.
  void values_at(std::int32_t column, const std::int32_t* positions, std::int32_t size,
                 double* out) const;

  // For a sparse table: the rows that are not zero, as indices into the node.
  std::span<Entry> nonzeros(std::int32_t column, Buffer<Entry>& room) const;

 private:
  // An entry of the node, and the next in its column.
  struct Link {
    Entry entry;
    std::int32_t next;
  };
  static constexpr std::int32_t end_of_list = -1;

  [[nodiscard]] const ColumnRanks& view(std::int32_t column) const {
    return by_row_ ? context_.by_row->view(column) : context_.data.columns[column].view;
  }

  void load_sparse(std::int64_t reads);
  KeyRange sparse_keys(std::int32_t column, Key* out) const;
  template <class Visit>
  void for_each_nonzero(std::int32_t column, const Visit& visit) const;

  const BuildContext& context_;
  const SparseRanks* sparse_;  // null for a dense table
  const RowKernels& kernels_ = kernels().rows;
  const std::int32_t* positions_ = nullptr;
  std::int32_t size_ = 0;
  bool by_row_ = false;
  bool is_whole_ = false;
  bool is_coarse_ = false;

  // A large sparse node sifts each column's entries. A small one lists its own rows' by column.
  std::vector<std::int32_t> index_of_;  // by position; stale outside the node
  std::vector<std::int32_t> heads_;     // by column
  std::vector<std::int32_t> listed_columns_;
  Buffer<Link> links_;
};

}  // namespace hornbeam
