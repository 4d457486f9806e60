// What prediction hands to its kernels. Plain aggregates only: see kernels/target.cpp.
//
// A row is first turned into *codes*: unsigned integers that order as its values do, rounded up to
// float32. Rounding up keeps `value <= threshold` exact for every float32 threshold.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hornbeam {

using Code = std::uint32_t;

constexpr Code lowest_code = 0;
constexpr Code zero_code = 0x80000000;
constexpr Code infinity_code = 0xFF800000;
constexpr Code missing_code = 0xFFFFFFFF;

// No number has a code from 1 to 2^23 - 1, so categories take those. A category's *index* is its
// number plus 1, or 0 if it is missing. Its code is its index plus few_categories_code if the
// column's indices fit a 32-bit mask, and otherwise plus many_categories_code.
constexpr Code few_categories_code = 1;
constexpr Code many_categories_code = 33;
constexpr Code end_of_category_codes = 1 << 23;
constexpr std::int32_t max_few_categories = 31;

// `link` holds the distance to the left child above a slot in the row's codes; the right child
// follows the left. A *stop* has distance 0 and reads a slot that holds lowest_code, so it leads
// to itself whatever its `threshold`, which is then free to carry a payload.
struct PackedNode {
  Code threshold;
  std::uint32_t link;
};

// At a split on few categories, `threshold` has a bit set for each index that goes left. On many,
// it is the distance, in nodes, to a CategorySet. That is followed by its `size` words, and then by
// enough of anything that `short_list` words can be read.
constexpr std::int32_t short_list = 16;
struct CategorySet {
  std::uint32_t size;
  std::uint16_t is_list;  // whether the words are rising indices rather than a bit for each
  std::uint16_t members_go_right;
};

// One row on its way down one tree.
struct Walker {
  const PackedNode* node;
  std::uint32_t row_offset;  // where its codes start
  std::uint32_t index;       // where to report its stop
};

struct Walk {
  const Code* codes;
  const Code* masks;  // by code, where columns may be categorical
  std::uint32_t slot_mask;
  std::uint32_t distance_shift;
  const PackedNode** stops;
};

// Values in `lines` runs of `length`, each `stride` bytes after the last.
struct Lines {
  const void* data;
  std::ptrdiff_t stride;
  std::int32_t lines;
  std::int32_t length;
};

struct WalkKernels {
  // Write line i's codes at codes + i * stride, and return whether all values are finite.
  bool (*encode_floats)(const Lines& values, Code* codes, std::ptrdiff_t stride);
  bool (*encode_doubles)(const Lines& values, Code* codes, std::ptrdiff_t stride);

  // A row goes right if a split's threshold, masked, is under the row's code. So a number's mask
  // has all bits, and one of few categories has its own. One of many has none, and needs a set.
  void (*find_masks)(const Code* codes, std::size_t size, Code* masks);

  // Takes every walker to a stop, overwriting them. None is dropped before `first_steps` steps.
  void (*walk)(const Walk& walk, Walker* walkers, std::int32_t count, std::int32_t first_steps);
  decltype(walk) walk_categories;  // the same, where columns may be categorical
  decltype(walk) walk_sets;        // the same again, but quicker if many splits have a CategorySet
};

}  // namespace hornbeam
