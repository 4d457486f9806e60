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

inline std::uint32_t side_in_set(const PackedNode* header, std::uint32_t index) {
  CategorySet set;
  __builtin_memcpy(&set, header, sizeof(set));
  const auto* words = reinterpret_cast<const std::uint32_t*>(header + 1);
  if (set.is_list == 0) {
    const std::uint32_t word = words[min(index / 32, set.size - 1)];  // the last is 0
    return ((word >> (index % 32)) & 1) ^ set.members_go_right ^ 1;
  }
  std::uint32_t size = set.size;
  for (; size > short_list; size -= size / 2) words += words[size / 2] <= index ? size / 2 : 0;
  unsigned matches = 0;
  for (int i = 0; i < short_list; i += lanes<std::int32_t>) {
    const Ints differences = reinterpret_cast<Ints>(load(words + i) ^ index) & 0x7FFFFFFF;
    matches |= bits_less(differences, broadcast(1)) << i;
  }
  const std::uint32_t is_listed = (matches & ((1U << size) - 1)) != 0 ? 1 : 0;
  return is_listed ^ set.members_go_right ^ 1;
}

enum class Splits : std::uint8_t { numbers, categories, sets };

inline void find_masks(const Code* codes, std::size_t size, Code* masks) {
  const Vector<Code> none{};
  for (std::size_t i = 0; i < size; i += lanes<Code>) {
    const Vector<Code> index = load(codes + i) - few_categories_code;
    const Vector<Code> of_category = index < 32 ? (none + 1) << (index % 32) : none;
    store(masks + i, index < end_of_category_codes - few_categories_code ? of_category : ~none);
  }
}

// One step down from a split that needs no set.
template <Splits Kind>
std::uint32_t move_from(const PackedNode* node, const Walk& plan, std::uint32_t slot) {
  const Code mask = Kind == Splits::numbers ? ~Code{0} : plan.masks[slot];
  return (node->link >> plan.distance_shift) +
         ((node->threshold & mask) < plan.codes[slot] ? 1 : 0);
}

// One step for each. Those that need a set are put off while it is fetched: by a branch, or under
// Splits::sets, where that would often be mispredicted, by arithmetic.
template <Splits Kind>
void step_each(const Walk plan, Walker* begin, const Walker* end) {
  struct PutOff {
    Walker* walker;
    Code code;
  };
  PutOff put_off[walkers_in_turn + 1];
  PutOff* last = put_off;
#pragma GCC unroll 2
  for (Walker* walker = begin; walker != end; ++walker) {
    const PackedNode* node = walker->node;
    const std::uint32_t slot = walker->row_offset + (node->link & plan.slot_mask);
    if constexpr (Kind == Splits::sets) {
      const std::uint32_t waits = plan.masks[slot] == 0 ? 1 : 0;
      const Code code = plan.codes[slot];
      walker->node = node + (move_from<Kind>(node, plan, slot) & (waits - 1));
      __builtin_prefetch(walker->node + (node->threshold & -waits));
      *last = {walker, code};
      last += waits;
    } else if (Kind == Splits::categories && plan.masks[slot] == 0) [[unlikely]] {
      __builtin_prefetch(node + node->threshold);
      __builtin_prefetch(node + node->threshold + (short_list / 2));
      *last++ = {walker, plan.codes[slot]};
    } else {
      node += move_from<Kind>(node, plan, slot);
      __builtin_prefetch(node);
      walker->node = node;
    }
  }
  for (const PutOff* waiting = put_off; waiting != last; ++waiting) {
    const PackedNode*& node = waiting->walker->node;
    node += (node->link >> plan.distance_shift) +
            side_in_set(node + node->threshold, waiting->code - many_categories_code);
    __builtin_prefetch(node);
  }
}

// No branch depends on numeric data. Without the prefetch, large forests take two to three times as
// long; keeping a few walkers in registers instead is no faster even on small ones.
template <Splits Kind>
void walk(const Walk& plan, Walker* walkers, std::int32_t count, std::int32_t first_steps) {
  const Walk local = plan;
  for (std::int32_t steps = first_steps; count > 0; steps = steps_between_checks) {
    Walker* kept = walkers;
    for (std::int32_t first = 0; first < count; first += walkers_in_turn) {
      Walker* begin = walkers + first;
      const Walker* end = walkers + min(first + walkers_in_turn, count);
      for (std::int32_t turn = 0; turn < steps; ++turn) step_each<Kind>(local, begin, end);
      for (const Walker* next = begin; next != end; ++next) {
        Walker walker = *next;
        const bool moves = (walker.node->link >> local.distance_shift) != 0;
        local.stops[walker.index] = walker.node;
        if constexpr (Kind == Splits::numbers) {
          walker.node += move_from<Kind>(walker.node, local,
                                         walker.row_offset + (walker.node->link & local.slot_mask));
          __builtin_prefetch(walker.node);
        }
        *kept = walker;
        kept += moves ? 1 : 0;
      }
    }
    count = static_cast<std::int32_t>(kept - walkers);
  }
}

}  // namespace
}  // namespace hornbeam
