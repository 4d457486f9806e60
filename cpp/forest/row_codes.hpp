#pragma once

#include <cstdint>

#include "core/buffer.hpp"
#include "core/table.hpp"
#include "forest/packed_tree.hpp"
#include "kernels/kernels.hpp"

namespace hornbeam {

// A cache-sized block of a table's rows, as the codes that walkers read. Whatever the dtype and
// layout of the table, one walk serves.
class RowCodes {
 public:
  // Refuses infinities.
  void load(const Table& table, std::int64_t first_row, std::int32_t rows);

  [[nodiscard]] std::uint32_t offset_of(std::int32_t row) const { return row * stride_; }

  [[nodiscard]] Walk walk_to(const PackedNode** stops) const {
    return {codes_, slot_mask_, distance_shift_, stops};
  }

 private:
  bool encode(const Block& block, std::int64_t first_row, std::int32_t rows);
  void add_missing_left_copy(std::int32_t rows, const LinkLayout& layout);

  const WalkKernels& kernels_ = kernels().walk;
  Buffer<Code> plain_;
  Buffer<Code> doubled_;
  Buffer<std::byte> converted_;
  const Code* codes_ = nullptr;
  std::uint32_t stride_ = 0;
  std::uint32_t slot_mask_ = 0;
  std::uint32_t distance_shift_ = 0;
};

}  // namespace hornbeam
