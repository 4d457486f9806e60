// Values to bins by a branch-free binary search, and small trees applied to those bins.
#pragma once

#include <cstdint>

#include "kernels/bin_types.hpp"
#include "simd/look_up.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

// Searches in flight at once, as each step waits for the last.
constexpr int searches = 4;

template <int Level, class Real>
[[gnu::always_inline]] inline void descend(const EdgeTree<Real>& edges, const Vector<Real>* values,
                                           IndicesFor<Real>* places) {
  if constexpr (Level < 8) {
    if (Level == edges.levels) return;
#pragma GCC unroll 4
    for (int i = 0; i < searches; ++i) {
      const Vector<Real> edge = look_up<1 << Level>(edges.tree + (1 << Level), places[i]);
      const IndicesFor<Real> left = places[i] + places[i];
      places[i] = values[i] > edge ? left + 1 : left;
    }
    descend<Level + 1>(edges, values, places);
  }
}

template <class Real>
void bin_values(const EdgeTree<Real>& given, const Real* values, std::int32_t count,
                std::uint8_t* bins) {
  const EdgeTree<Real> edges = given;
  const auto missing = IndicesFor<Real>{} + edges.missing_bin;
  for (std::int32_t first = 0; first < count; first += searches * lanes<Real>) {
    Vector<Real> group[searches];
    IndicesFor<Real> places[searches]{};
#pragma GCC unroll 4
    for (int i = 0; i < searches; ++i) group[i] = load(values + first + (i * lanes<Real>));
    descend<0>(edges, group, places);
#pragma GCC unroll 4
    for (int i = 0; i < searches; ++i) {
      // NOLINTNEXTLINE(misc-redundant-expression): a test for NaN
      store_bytes(bins + first + (i * lanes<Real>), group[i] == group[i] ? places[i] : missing);
    }
  }
}

inline void round_up_to_floats(const double* values, std::int32_t count, float* rounded) {
  for (std::int32_t i = 0; i < count; i += lanes<double>) {
    const Doubles exact = load(values + i);
    const Doubles nearest = convert<double>(convert<float>(exact));
    // Just over half a unit in the last place rounds to the next float32.
    const Doubles raised = nearest + max(max(nearest, -nearest) * 0x1.04p-24, broadcast(0x1p-149));
    const Doubles above = max(raised, broadcast(-0x1.fffffep127));
    store(rounded + i, convert<float>(nearest < exact ? above : exact));
  }
}

inline Bytes repeated(std::uint32_t word) { return reinterpret_cast<Bytes>(broadcast(word)); }

inline void test_sets(const SetTest* tests, std::int32_t count, std::uint8_t* slots) {
  constexpr std::uint8_t bits[16] = {1, 2, 4, 8, 16, 32, 64, 128};
  for (std::int32_t index = 0; index < count; ++index) {
    const SetTest test = tests[index];
    for (int row = 0; row < swept_rows; row += vector_bytes) {
      const Bytes member = load(slots + test.source_offset + row);
      const auto eighth = reinterpret_cast<Bytes>(reinterpret_cast<Ints>(member) >> 3) & 15;
      store(slots + test.result_offset + row,
            look_up_bytes(test.members, eighth) & look_up_bytes(bits, member & 7));
    }
  }
}

inline void sweep_bytes(const SweptSplit* splits, std::int32_t count, const std::uint8_t* slots,
                        std::uint8_t* leaves) {
  constexpr int vectors = min(swept_rows / vector_bytes, 8);
  for (int first = 0; first < swept_rows; first += vectors * vector_bytes) {
    Bytes states[vectors]{};
    for (const SweptSplit* split = splits; split < splits + count; ++split) {
      const std::uint8_t* bins = slots + split->slot_offset + first;
      const Bytes threshold = repeated(split->threshold);
      const Bytes here = repeated(split->first_leaf);
      const Bytes right = repeated(split->first_right_leaf);
#pragma GCC unroll 8
      for (int i = 0; i < vectors; ++i) {
        // Of the two comparisons, only the second waits for the last split's result.
        const Bytes next = load(bins + (i * vector_bytes)) > threshold ? right : here;
        states[i] = states[i] == here ? next : states[i];
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < vectors; ++i) store(leaves + first + (i * vector_bytes), states[i]);
  }
}

template <int Size = 8>
void add_leaf_values(const std::uint8_t* __restrict leaves, const double* __restrict values,
                     std::int32_t count, double weight, double* __restrict sums) {
  if constexpr (is_permuted<double>(Size)) {
    if (count > Size) return add_leaf_values<2 * Size>(leaves, values, count, weight, sums);
#pragma GCC unroll 4
    for (int row = 0; row < swept_rows; row += lanes<double>) {
      store(sums + row, load(sums + row) +
                            (weight * look_up<Size>(values, load_indices<double>(leaves + row))));
    }
  } else {
#pragma GCC unroll 8
    for (int row = 0; row < swept_rows; ++row) sums[row] += weight * values[leaves[row]];
  }
}

}  // namespace
}  // namespace hornbeam
