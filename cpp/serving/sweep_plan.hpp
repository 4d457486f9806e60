// Small trees, laid out to be swept over bytes (see kernels/bin_types.hpp).
//
// A numeric column's thresholds, from all trees, are the edges of its bins. A categorical column's
// categories are merged where no split tells them apart. Either way a row's value becomes a byte in
// a slot, and a column takes more slots if one byte is not enough.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/table.hpp"
#include "data/bin_edges.hpp"
#include "tree/model/tree.hpp"

namespace hornbeam {

class SweepPlan {
 public:
  static constexpr std::size_t max_leaves = 256;

  SweepPlan(std::span<const Tree> trees, const Task& task);

  [[nodiscard]] std::size_t slot_bytes() const { return std::size_t{slots_} * swept_rows; }

  // The slots that are filled from the table, which cost far more than a split.
  [[nodiscard]] std::size_t loaded_slots() const { return numeric_.size() + categorical_.size(); }

  // Fills `slots` for up to swept_rows rows of a dense table.
  void load(const Table& table, std::int64_t first_row, std::int32_t rows,
            std::uint8_t* slots) const;

  // Writes each row's leaf, counted from the left.
  void find_leaves(std::size_t tree, std::uint8_t* slots, std::uint8_t* leaves) const;

 private:
  struct NumericSlot {
    std::int32_t column;
    BinEdges edges;
    std::uint32_t offset;
    std::uint32_t missing_left_offset = 0;  // of a copy in which missing values are lowest, if any
  };

  struct CategoricalSlot {
    std::int32_t column;
    std::uint32_t offset;
    std::vector<std::uint8_t> group_of;  // by category, and last for missing values
    std::vector<std::int32_t> group_sizes;

    // Divides groups so that `listed` is a union of them, unless that would make too many.
    bool tell_apart(std::span<const std::int32_t> listed);
  };

  struct Test;

  std::uint32_t add_slot() { return slots_++ * swept_rows; }
  std::vector<Test> number_leaves(std::span<const Tree> trees, const Task& task);
  void plan_numeric(std::span<const Test> tests);
  void plan_categorical(std::span<const Test> tests, std::int32_t categories);

  std::uint32_t slots_ = 0;
  std::vector<NumericSlot> numeric_;
  std::vector<CategoricalSlot> categorical_;
  std::vector<SweptSplit> splits_;
  std::vector<SetTest> sets_;
  std::vector<std::int32_t> split_starts_{0};  // by tree
  std::vector<std::int32_t> set_starts_{0};
};

}  // namespace hornbeam
