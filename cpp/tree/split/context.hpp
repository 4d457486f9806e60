// What every part of the builder works on: the training set, the settings, and the rows of a node.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <span>

#include "core/buffer.hpp"
#include "core/job.hpp"
#include "data/coarse_columns.hpp"
#include "data/ranked_rows.hpp"
#include "data/training_set.hpp"
#include "tree/model/tree.hpp"
#include "tree/split/candidate_split.hpp"
#include "tree/split/settings.hpp"

namespace hornbeam {

// Rows of a TrainingSet, each with a positive weight.
struct Rows {
  std::int32_t* positions;
  std::int32_t* counts;
  std::int32_t size;
  const double* weights;  // by position; null when the counts are the weights

  [[nodiscard]] double weight(std::int32_t index) const {
    return weights != nullptr ? weights[positions[index]] : counts[index];
  }

  [[nodiscard]] double total_weight() const {
    if (weights == nullptr) return std::accumulate(counts, counts + size, 0);
    std::array<double, 4> totals{};  // several, as each addition waits for the last
    std::int32_t i = 0;
    for (; i + 4 <= size; i += 4) {
      for (int lane = 0; lane < 4; ++lane) totals[lane] += weights[positions[i + lane]];
    }
    for (; i < size; ++i) totals[0] += weights[positions[i]];
    return (totals[0] + totals[1]) + (totals[2] + totals[3]);
  }

  // As many rows of equal weight would say as much as these do.
  [[nodiscard]] double effective_size() const {
    const double total = total_weight();
    if (weights == nullptr) {
      std::uint64_t squares = 0;
      for (const std::uint32_t count : std::span(counts, size))
        squares += std::uint64_t{count} * count;
      return total * total / static_cast<double>(squares);
    }
    double squares = 0;  // of fractions, which cannot overflow
    for (std::int32_t i = 0; i < size; ++i) squares += (weight(i) / total) * (weight(i) / total);
    return 1 / squares;
  }

  [[nodiscard]] Rows slice(std::int32_t begin, std::int32_t length) const {
    return {positions + begin, counts + begin, length, weights};
  }
};

// Owns the memory behind a Rows. Counts must add up to less than 2^31.
class RowStorage {
 public:
  Rows reserve(std::int32_t size, const double* weights) {
    return {positions_.reserve(size), counts_.reserve(size), size, weights};
  }

 private:
  Buffer<std::int32_t> positions_;
  Buffer<std::int32_t> counts_;
};

struct BuildContext {
  const TrainingSet& data;
  TreeSettings settings;
  Task task;
  const RankedRows* by_row = nullptr;  // these two may stay null
  const CoarseColumns* coarse = nullptr;
  Job* job = nullptr;  // that of the current call: builders outlive it
  // Whether rows come by rising position, and so in order of target. Boosting's regression targets
  // change with each tree, and its rows come in any order.
  bool rows_are_sorted = true;

  // The most orders of a column's categories to try. A tree that draws its columns is one of many
  // that differ by chance anyway, and gains nothing from more than one.
  [[nodiscard]] std::int32_t category_orderings() const {
    return settings.max_features < task.columns ? 1 : CandidateSplit::orderings_per_column;
  }

  [[nodiscard]] bool is_pure(const Rows& rows) const {
    if (rows_are_sorted) return data.is_pure(rows.positions, rows.size);
    return std::all_of(rows.positions, rows.positions + rows.size, [&](std::int32_t position) {
      return data.targets[position] == data.targets[rows.positions[0]];
    });
  }
};

// Checks for Ctrl-C once in a while, for loops whose steps may be too short to read the clock.
class WorkMeter {
 public:
  explicit WorkMeter(const BuildContext& context) : context_(context) {}

  // In rows read or sums scored.
  void count(std::int64_t work) {
    unchecked_ += work;
    if (unchecked_ < per_checkpoint) return;
    unchecked_ = 0;
    context_.job->checkpoint();
  }

 private:
  static constexpr std::int64_t per_checkpoint = 1 << 17;  // about a millisecond's worth

  const BuildContext& context_;
  std::int64_t unchecked_ = 0;
};

}  // namespace hornbeam
