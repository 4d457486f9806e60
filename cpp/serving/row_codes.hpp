#pragma once

#include <cstdint>
#include <vector>

#include "core/buffer.hpp"
#include "core/table.hpp"
#include "kernels/kernels.hpp"
#include "serving/packed_tree.hpp"

namespace hornbeam {

// A cache-sized block of a table's rows, as the codes that walkers read. Whatever the dtype and
// layout of the table, one walk serves.
class RowCodes {
 public:
  RowCodes(const Table& table, const Task& task, bool allows_infinity);

  void load(std::int64_t first_row, std::int32_t rows);

  [[nodiscard]] std::uint32_t offset_of(std::int32_t row) const { return row * stride_; }

  [[nodiscard]] Walk walk_to(const PackedNode** stops) const {
    return {codes_, masks_.data(), slot_mask_, distance_shift_, stops};
  }

 private:
  bool scatter(std::int64_t first_row, std::int32_t rows);
  void encode_categories(std::int32_t column, std::int64_t first_row, std::int32_t rows);
  bool encode(const Block& block, std::int64_t first_row, std::int32_t rows);
  void refuse_infinite_codes(std::int64_t first_row, std::int32_t rows) const;
  void add_missing_left_copy(std::int32_t rows, const LinkLayout& layout);

  const Table& table_;
  const Task& task_;
  bool allows_infinity_;
  const WalkKernels& kernels_ = kernels().walk;
  Buffer<Code> plain_;
  Buffer<Code> doubled_;
  Buffer<Code> masks_;
  Buffer<std::byte> converted_;
  Buffer<Code> nonzeros_;
  std::vector<std::size_t> scattered_;  // where plain_ holds a sparse table's entries
  std::int32_t zeroed_rows_ = 0;
  const Code* codes_ = nullptr;
  std::uint32_t stride_ = 0;
  std::uint32_t slot_mask_ = 0;
  std::uint32_t distance_shift_ = 0;
};

}  // namespace hornbeam
