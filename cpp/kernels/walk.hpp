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
constexpr int steps_between_checks = 3;

// Walkers that step in turn: enough for a prefetched node to arrive from memory before its use.
constexpr std::int32_t walkers_in_turn = 128;

// No branch depends on the data. Without the prefetch, large forests take two to three times as
// long; keeping a few walkers in registers instead is no faster even on small ones.
inline void walk(const Walk& plan, Walker* walkers, std::int32_t count, std::int32_t first_steps) {
  const Walk local = plan;
  const auto step = [local](Walker& walker) {
    const PackedNode* node = walker.node;
    const Code code = local.codes[walker.row_offset + (node->link & local.slot_mask)];
    node += (node->link >> local.distance_shift) + (node->threshold < code ? 1U : 0U);
    __builtin_prefetch(node);
    walker.node = node;
  };
  for (std::int32_t steps = first_steps; count > 0; steps = steps_between_checks) {
    Walker* kept = walkers;
    for (std::int32_t first = 0; first < count; first += walkers_in_turn) {
      Walker* begin = walkers + first;
      const Walker* end = walkers + min(first + walkers_in_turn, count);
      for (std::int32_t turn = 0; turn < steps; ++turn) {
#pragma GCC unroll 2
        for (Walker* walker = begin; walker != end; ++walker) step(*walker);
      }
      for (const Walker* next = begin; next != end; ++next) {
        Walker walker = *next;
        const bool moves = (walker.node->link >> local.distance_shift) != 0;
        local.stops[walker.index] = walker.node;
        step(walker);
        *kept = walker;
        kept += moves ? 1 : 0;
      }
    }
    count = static_cast<std::int32_t>(kept - walkers);
  }
}

}  // namespace
}  // namespace hornbeam
