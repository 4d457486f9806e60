// What binning, and prediction on bins, hand to their kernels. Plain aggregates only: see
// kernels/target.cpp.
#pragma once

#include <cstdint>

namespace hornbeam {

// These kernels work on whole groups of this many rows, so arrays are rounded up to it.
constexpr std::int32_t bin_group_rows = 64;

// Rising edges as a complete binary tree: level l has its 2^l entries from tree[2^l] on.
template <class Real>
struct EdgeTree {
  const Real* tree;
  std::int32_t levels;
  std::int32_t missing_bin;
};

// A small tree is quicker to *sweep* than to walk: all its splits, in preorder, are applied to a
// block of rows. A row's state is the number of the first leaf that it can still reach. A *slot*
// holds one byte for each row of the block.
constexpr std::int32_t swept_rows = 256;

// Each byte is repeated four times, as words are cheaper to broadcast.
struct SweptSplit {
  std::uint32_t slot_offset;
  std::uint32_t threshold;  // a row goes right if its byte is above this
  std::uint32_t first_leaf;
  std::uint32_t first_right_leaf;
};

// Fills a slot with zeros, except for rows whose byte in another slot is a member of a set.
constexpr std::int32_t max_set_members = 128;
struct SetTest {
  std::uint32_t source_offset;
  std::uint32_t result_offset;
  std::uint8_t members[max_set_members / 8];
};

// A table of leaf values must be readable for this many entries.
constexpr std::int32_t readable_leaf_values = 64;

struct BinKernels {
  // A value's bin is the number of edges below it.
  void (*bin_floats)(const EdgeTree<float>& edges, const float* values, std::int32_t count,
                     std::uint8_t* bins);
  void (*bin_doubles)(const EdgeTree<double>& edges, const double* values, std::int32_t count,
                      std::uint8_t* bins);

  // Rounding up keeps `value <= edge` exact for every float32 edge.
  void (*round_up)(const double* values, std::int32_t count, float* rounded);

  void (*test_sets)(const SetTest* tests, std::int32_t count, std::uint8_t* slots);

  // Writes the number of each row's leaf.
  void (*sweep)(const SweptSplit* splits, std::int32_t count, const std::uint8_t* slots,
                std::uint8_t* leaves);

  // Adds `weight` times the value of each row's leaf, of which there are `count`.
  void (*add_leaf_values)(const std::uint8_t* leaves, const double* values, std::int32_t count,
                          double weight, double* sums);
};

}  // namespace hornbeam
