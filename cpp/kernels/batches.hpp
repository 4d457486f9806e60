// Sorts and scans many short orderings at once. No branch depends on the data, and no lane waits
// for another. BatchKernels in batch_types.hpp states what each kernel does.
#pragma once

#include "kernels/batch_types.hpp"
#include "kernels/criteria.hpp"
#include "kernels/sorting_network.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

constexpr BatchItem item_tag_mask = max_batched_rows - 1;

// Pads each lane after its last row, and sorts it.
inline void sort_items(const OrderingBatch& batch, BatchItem* items) {
  const Vector<BatchItem> padding = broadcast(BatchItem{padding_key} << item_key_shift);
  const std::int32_t rows = batch.rows;
  const std::int32_t padded_rows = 2 << (31 - __builtin_clz(rows - 1));
  for (int lane = 0; lane < max_lanes; lane += lanes<BatchItem>) {
    const Ints sizes = load(batch.sizes + lane);
    BatchItem* next = items + lane;
    for (std::int32_t row = 0; row < padded_rows; ++row, next += max_lanes)
      store(next, row < sizes ? load(next) : padding);
    sort_lanes<max_batched_rows, max_lanes>(items + lane, rows);
  }
}

// By row and lane, the weight of the row's class: in the rows before it, and in all.
struct ClassWeights {
  alignas(64) BatchItem before[max_batched_rows * max_lanes];
  alignas(64) BatchItem total[max_batched_rows * max_lanes];

  void read(const OrderingBatch& batch, const BatchItem* items) {
    using Items = Vector<BatchItem>;
    const std::int32_t end = batch.rows * max_lanes;
    __builtin_memset(before, 0, end * sizeof(BatchItem));
    __builtin_memset(total, 0, end * sizeof(BatchItem));
    for (int lane = 0; lane < max_lanes; lane += lanes<BatchItem>) {
      for (BatchItem label = 0, classes = batch.indicators; label < classes; ++label) {
        Items sum{};
        for (std::int32_t i = lane; i < end; i += max_lanes) {
          const Items item = load(items + i);
          const auto is_own = (item & item_tag_mask) == label;
          store(before + i, is_own ? sum : load(before + i));
          sum += is_own ? (item >> item_tag_bits) & max_batched_count : Items{};
        }
        for (std::int32_t i = lane; i < end; i += max_lanes)
          store(total + i, (load(items + i) & item_tag_mask) == label ? sum : load(total + i));
      }
    }
  }

  static Doubles at(const BatchItem* weights, std::int32_t row, int lane) {
    return load_as<double>(reinterpret_cast<const std::int32_t*>(weights) + (row * max_lanes) +
                           lane);
  }
};

// One vector of a batch's lanes, with the fields of their sorted items taken apart.
struct LaneRows {
  Doubles keys[max_batched_rows];
  Doubles weights[max_batched_rows];
  Doubles targets[max_batched_rows];  // classes, or a regressor's amounts

  void read(const OrderingBatch& batch, const BatchItem* items, int first_lane) {
    const std::int32_t rows = batch.rows;
    const bool has_classes = batch.indicators > 0;
    for (std::int32_t row = 0; row < rows; ++row) {
      const auto item = load<BatchItem, lanes<double>>(items + (row * max_lanes) + first_lane);
      const auto field = [](auto bits) {
        return convert<double>(reinterpret_cast<Vector<std::int32_t, lanes<double>>>(bits));
      };
      keys[row] = field(item >> item_key_shift);
      weights[row] = field((item >> item_tag_bits) & max_batched_count);
      if (has_classes) targets[row] = field(item & item_tag_mask);
    }
    if (has_classes) return;
    const double* amounts[lanes<double>];
    for (int lane = 0; lane < lanes<double>; ++lane)
      amounts[lane] = batch.amounts[first_lane + lane];
    for (std::int32_t row = 0; row < rows; ++row) {
      const BatchItem* item = items + (row * max_lanes) + first_lane;
      Doubles amount{};
      for (int lane = 0; lane < lanes<double>; ++lane)
        amount[lane] = amounts[lane][item[lane] & item_tag_mask];
      targets[row] = weights[row] > 0 ? amount : Doubles{};
    }
  }

  [[nodiscard]] Doubles weight_of(Doubles label, std::int32_t row) const {
    return targets[row] == label ? weights[row] : Doubles{};
  }
};

// Stores each lane's best split. numerator_after(row, left weight) is called for each row in turn,
// and gives the numerator of the split after it.
template <class Numerator>
void find_best(OrderingBatch& batch, int lane, const LaneRows& sorted, Doubles weight,
               Numerator numerator_after) {
  const std::int32_t rows = batch.rows;
  const std::int32_t first = batch.min_rows - 1;
  const Doubles refused = broadcast(-__builtin_inf());
  Doubles best = refused;
  Doubles best_key{};
  Doubles left_weight{};
  for (std::int32_t row = 0; row < first; ++row)
    numerator_after(row, left_weight += sorted.weights[row]);
  Doubles spare_rows = load_as<double>(batch.sizes + lane) - (2.0 * batch.min_rows);
  for (std::int32_t row = first; row + 1 < rows; ++row, spare_rows -= 1) {
    left_weight += sorted.weights[row];
    const Doubles weights = left_weight * (weight - left_weight);
    Doubles score = numerator_after(row, left_weight) / (weights + Contrast::nothing);
    score = sorted.keys[row] < sorted.keys[row + 1] ? score : refused;
    score = spare_rows >= 0 ? score : refused;
    best_key = score > best ? sorted.keys[row] : best_key;
    best = max(score, best);
  }
  store(batch.scores + lane, best);
  store(batch.keys + lane, convert<Key>(best_key));
}

// For regression, or the first of two classes.
inline void scan_amounts(OrderingBatch& batch, const BatchItem* items) {
  LaneRows sorted;
  for (int lane = 0; lane < max_lanes; lane += lanes<double>) {
    sorted.read(batch, items, lane);
    const auto amount_of = [&, has_classes = batch.indicators > 0](std::int32_t row) {
      return has_classes ? sorted.weight_of(Doubles{}, row) : sorted.targets[row];
    };
    Doubles weight{};
    Doubles total{};
    for (std::int32_t row = 0; row < batch.rows; ++row) {
      weight += sorted.weights[row];
      total += amount_of(row);
    }
    Doubles left{};
    find_best(batch, lane, sorted, weight, [&](std::int32_t row, Doubles left_weight) {
      left += amount_of(row);
      return Contrast::of(left, total - left, left_weight, weight - left_weight).numerator;
    });
  }
}

// The classes' numerators, (left * weight - total * left weight)^2, are multiplied out and summed.
// A row then changes only its own class's terms. All are whole numbers, and exact.
inline void scan_classes(OrderingBatch& batch, const BatchItem* items) {
  ClassWeights own;
  own.read(batch, items);
  LaneRows sorted;
  for (int lane = 0; lane < max_lanes; lane += lanes<double>) {
    sorted.read(batch, items, lane);
    Doubles weight{};
    Doubles total_squares{};
    for (std::int32_t row = 0; row < batch.rows; ++row) {
      weight += sorted.weights[row];
      total_squares += sorted.weights[row] * ClassWeights::at(own.total, row, lane);
    }
    Doubles left_squares{};
    Doubles products{};
    find_best(batch, lane, sorted, weight, [&](std::int32_t row, Doubles left_weight) {
      const Doubles added = sorted.weights[row];
      left_squares += added * ((2 * ClassWeights::at(own.before, row, lane)) + added);
      products += added * ClassWeights::at(own.total, row, lane);
      return (weight * weight * left_squares) +
             (left_weight * ((left_weight * total_squares) - (2 * weight * products)));
    });
  }
}

inline void split_items(OrderingBatch& batch, BatchItem* items) {
  sort_items(batch, items);
  (batch.indicators > 1 ? scan_classes : scan_amounts)(batch, items);
}

inline void split_ranks(OrderingBatch& batch) { split_items(batch, batch.items); }

// A category's key is its mean, in steps of its lane's range of means, and then its own place.
inline void key_categories(OrderingBatch& batch) {
  constexpr auto whole_steps = (padding_key / max_batched_rows) - 1;
  constexpr double steps = whole_steps;
  const std::int32_t rows = batch.rows;
  LaneRows sorted;
  Doubles means[max_batched_rows];
  Doubles places[max_batched_rows];
  for (int lane = 0; lane < max_lanes; lane += lanes<double>) {
    sorted.read(batch, batch.items, lane);
    const Doubles response = load_as<double>(batch.responses + lane);
    Doubles weight{};
    Doubles amount{};
    Doubles place{};
    Doubles previous = sorted.keys[0];
    for (std::int32_t row = 0; row < rows; ++row) {
      // Padding counts as part of the last category, to which it adds nothing.
      const Doubles key = sorted.weights[row] > 0 ? sorted.keys[row] : previous;
      const auto is_same = key == previous;
      weight = (is_same ? weight : Doubles{}) + sorted.weights[row];
      amount = (is_same ? amount : Doubles{}) +
               (batch.indicators > 0 ? sorted.weight_of(response, row) : sorted.targets[row]);
      places[row] = place = is_same ? place : place + 1;
      means[row] = amount / (weight + Contrast::nothing);
      previous = key;
    }
    store(batch.categories + lane, convert<Key>(place + 1));
    Doubles mean = means[rows - 1];
    Doubles low = mean;
    Doubles high = mean;
    for (std::int32_t row = rows - 2; row >= 0; --row) {
      means[row] = mean = places[row] == places[row + 1] ? mean : means[row];
      low = min(low, mean);
      high = max(high, mean);
    }
    const Doubles scale = steps / (high - low + Contrast::nothing);
    for (std::int32_t row = 0; row < rows; ++row) {
      const auto key =
          (convert<Key>((means[row] - low) * scale) * max_batched_rows) + convert<Key>(places[row]);
      store(batch.category_keys + (row * max_lanes) + lane, key);
    }
  }
}

inline void split_categories(OrderingBatch& batch) {
  sort_items(batch, batch.items);
  key_categories(batch);
  alignas(64) BatchItem items[max_batched_rows * max_lanes];
  for (std::int32_t i = 0, end = batch.rows * max_lanes; i < end; i += lanes<BatchItem>) {
    const auto keys = reinterpret_cast<Vector<BatchItem>>(load(batch.category_keys + i));
    const auto old = load(batch.items + i);
    store(items + i, (keys << item_key_shift) | (old & ((1 << item_key_shift) - 1)));
  }
  split_items(batch, items);
}

}  // namespace
}  // namespace hornbeam
