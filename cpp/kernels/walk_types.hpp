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

// `link` holds the distance to the left child above a slot in the row's codes; the right child
// follows the left. A *stop* has distance 0 and reads a slot that holds lowest_code, so it leads
// to itself whatever its `threshold`, which is then free to carry a payload.
struct PackedNode {
  Code threshold;
  std::uint32_t link;
};

// One row on its way down one tree.
struct Walker {
  const PackedNode* node;
  std::uint32_t row_offset;  // where its codes start
  std::uint32_t index;       // where to report its stop
};

struct Walk {
  const Code* codes;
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

  // Takes every walker to a stop, overwriting them. None is dropped before `first_steps` steps.
  void (*walk)(const Walk& walk, Walker* walkers, std::int32_t count, std::int32_t first_steps);
};

}  // namespace hornbeam
