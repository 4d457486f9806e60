// Sorts and scans many short orderings at once. No branch depends on the data, and no lane waits
// for another. BatchKernels in batch_types.hpp states what each kernel does.
#pragma once

#include "kernels/batch_types.hpp"
#include "kernels/criteria.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

constexpr BatchItem item_tag_mask = max_batched_rows - 1;

inline void pad_items(OrderingBatch& batch) {
  const Vector<BatchItem> padding = broadcast(BatchItem{padding_key} << item_key_shift);
  for (int lane = 0; lane < max_lanes; lane += lanes<BatchItem>) {
    const Ints sizes = load(batch.sizes + lane);
    for (std::int32_t row = 0, rows = batch.rows; row < rows; ++row) {
      BatchItem* items = batch.items + (row * max_lanes) + lane;
      store(items, row < sizes ? load(items) : padding);
    }
  }
}

inline void sort_items(const OrderingBatch& batch, BatchItem* items) {
  for (const Comparator *step = batch.network, *end = step + batch.comparators; step != end;
       ++step) {
    BatchItem* low = items + step->low;
    BatchItem* high = items + step->high;
    for (int lane = 0; lane < max_lanes; lane += lanes<BatchItem>) {
      const auto a = load(low + lane);
      const auto b = load(high + lane);
      store(low + lane, min(a, b));
      store(high + lane, max(a, b));
    }
  }
}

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

inline void scan_items(OrderingBatch& batch, const BatchItem* items) {
  const std::int32_t rows = batch.rows;
  LaneRows sorted;
  Doubles left_weights[max_batched_rows];
  Doubles numerators[max_batched_rows];
  for (int lane = 0; lane < max_lanes; lane += lanes<double>) {
    sorted.read(batch, items, lane);
    Doubles weight{};
    for (std::int32_t row = 0; row < rows; ++row) left_weights[row] = weight += sorted.weights[row];
    const auto add_contrasts = [&](bool is_first, auto amount_of) {
      Doubles total{};
      for (std::int32_t row = 0; row < rows; ++row) total += amount_of(row);
      Doubles left{};
      for (std::int32_t row = 0; row + 1 < rows; ++row) {
        left += amount_of(row);
        const Doubles numerator =
            Contrast::of(left, total - left, left_weights[row], weight - left_weights[row])
                .numerator;
        numerators[row] = is_first ? numerator : numerators[row] + numerator;
      }
    };
    if (batch.indicators == 0)
      add_contrasts(true, [&](std::int32_t row) { return sorted.targets[row]; });
    for (std::int32_t k = 0; k < batch.indicators; ++k) {
      add_contrasts(k == 0, [&, label = broadcast(1.0 * k)](std::int32_t row) {
        return sorted.weight_of(label, row);
      });
    }

    const Doubles refused = broadcast(-__builtin_inf());
    Doubles best = refused;
    Doubles best_key{};
    Doubles spare_rows = load_as<double>(batch.sizes + lane) - (2.0 * batch.min_rows);
    for (std::int32_t row = batch.min_rows - 1; row + 1 < rows; ++row, spare_rows -= 1) {
      const Doubles weights = left_weights[row] * (weight - left_weights[row]);
      Doubles score = numerators[row] / (weights + Contrast::nothing);
      score = sorted.keys[row] < sorted.keys[row + 1] ? score : refused;
      score = spare_rows >= 0 ? score : refused;
      best_key = score > best ? sorted.keys[row] : best_key;
      best = max(score, best);
    }
    store(batch.scores + lane, best);
    store(batch.keys + lane, convert<Key>(best_key));
  }
}

inline void split_ranks(OrderingBatch& batch) {
  pad_items(batch);
  sort_items(batch, batch.items);
  scan_items(batch, batch.items);
}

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
  pad_items(batch);
  sort_items(batch, batch.items);
  key_categories(batch);
  alignas(64) BatchItem items[max_batched_rows * max_lanes];
  for (std::int32_t i = 0, end = batch.rows * max_lanes; i < end; i += lanes<BatchItem>) {
    const auto keys = reinterpret_cast<Vector<BatchItem>>(load(batch.category_keys + i));
    const auto old = load(batch.items + i);
    const auto rekeyed = (keys << item_key_shift) | (old & ((1 << item_key_shift) - 1));
    store(items + i, old >> item_key_shift == padding_key ? old : rekeyed);
  }
  sort_items(batch, items);
  scan_items(batch, items);
}

}  // namespace
}  // namespace hornbeam
