// Prediction's hot loops. WalkKernels in walk_types.hpp states what each does.
#pragma once

#include "kernels/walk_types.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

// Encodes `Lanes` values, and adds each times 0 to `poison`, which a NaN or an infinity spoils.
template <class Real, int Lanes>
void encode_some(const char* values, Code* codes, Vector<Real, Lanes>& poison) {
  using Codes = Vector<Code, Lanes>;
  using Signed = Vector<std::int32_t, Lanes>;
  Vector<Real, Lanes> value;
  __builtin_memcpy(&value, values, sizeof(value));
  poison += value * 0;
  const auto nearest = __builtin_convertvector(value, Vector<float, Lanes>);
  const auto bits = reinterpret_cast<Codes>(nearest);
  const auto negative = reinterpret_cast<Codes>(reinterpret_cast<Signed>(bits) >> 31);
  // The middle of the range, plus or minus the magnitude: both zeros get one code.
  Codes code = (((bits & 0x7FFFFFFF) ^ negative) - negative) + zero_code;
  if constexpr (sizeof(Real) > sizeof(float)) {
    const auto rounded_down = __builtin_convertvector(nearest, Vector<Real, Lanes>) < value;
    code -= __builtin_convertvector(rounded_down, Codes);
  }
  // NOLINTNEXTLINE(misc-redundant-expression): true for NaN
  store(codes, code | reinterpret_cast<Codes>(nearest != nearest));
}

// Uses the widest vector that fits in a line, so that nothing outside the user's array is read.
template <class Real, int Lanes = lanes<Real>>
bool encode(const Lines& values, Code* codes, std::ptrdiff_t stride) {
  if constexpr (Lanes > 1) {
    if (values.length < Lanes) return encode<Real, Lanes / 2>(values, codes, stride);
  }
  const auto [data, line_stride, lines, length] = values;
  Vector<Real, Lanes> poison{};
  for (std::int32_t line = 0; line < lines; ++line) {
    const char* from = static_cast<const char*>(data) + (line * line_stride);
    for (std::int32_t i = 0; i < length; i += Lanes) {
      const std::ptrdiff_t at = min(i, length - Lanes);
      encode_some<Real, Lanes>(from + (at * sizeof(Real)), codes + (line * stride) + at, poison);
    }
  }
  return sum(poison) == 0;
}

// Steps between checks for finished walkers. More wastes steps on leaves; fewer, on checks.
constexpr int steps_per_round = 4;

// No branch depends on the data, so the loads of a whole group overlap.
inline void walk(const Walk& plan, Walker* walkers, std::int32_t count) {
  const auto [codes, slot_mask, distance_shift, stops] = plan;
  while (count > 0) {
    // Copies of the last walker fill its group. They report the same stop, and are dropped.
    for (int i = 0; i < walker_group; ++i) walkers[count + i] = walkers[count - 1];
    std::int32_t kept = 0;
    for (std::int32_t first = 0; first < count; first += walker_group) {
      const Walker* group = walkers + first;
      const PackedNode* nodes[walker_group];
      for (int i = 0; i < walker_group; ++i) nodes[i] = group[i].node;
      for (int step = 0; step < steps_per_round; ++step) {
#pragma GCC unroll 16
        for (int i = 0; i < walker_group; ++i) {
          const std::uint32_t link = nodes[i]->link;
          const Code code = codes[group[i].row_offset + (link & slot_mask)];
          nodes[i] += (link >> distance_shift) + (nodes[i]->threshold < code ? 1U : 0U);
        }
      }
#pragma GCC unroll 16
      for (int i = 0; i < walker_group; ++i) {
        const Walker walker{nodes[i], group[i].row_offset, group[i].index};
        stops[walker.index] = walker.node;
        walkers[kept] = walker;
        kept += static_cast<int>((walker.node->link >> distance_shift) != 0) &
                static_cast<int>(first + i < count);
      }
    }
    count = kept;
  }
}

}  // namespace
}  // namespace hornbeam
