// What the split search hands to its kernels. Plain aggregates only: see kernels/target.cpp.
//
// A *key* is a row's rank in one column. A split sends left the rows up to a certain key.
// A *statistic* is one quantity summed over the rows left of a split: the weight of a class, say.
// Sums are of whole numbers, below 2^52 so that a double holds them, and so are exact in any
// order. Scores use only IEEE operations, unfused, on those sums. Hence every lane width, search
// strategy and thread count gives the same bits.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hornbeam {

using Key = std::int32_t;

// The most lanes in any target's vector. Tables are padded to it.
constexpr std::int32_t max_lanes = 16;

// The kernels score the first four.
enum class Criterion : std::uint8_t {
  gini,
  entropy,
  misclassification,
  squared_error,
  absolute_error,
  poisson
};

struct ColumnRanks {
  const std::byte* ranks;
  std::size_t stride;  // bytes from one row to the next
  std::int32_t bytes_per_rank;
  Key missing;  // one above the highest rank
};

struct KeyRange {
  Key low;
  Key high;
};

// Of the values that are not missing. Low is above high if there are none.
struct ValueRange {
  double low;
  double high;
  bool has_missing;
};

// One way to order a set of rows, such as a column with its missing values placed last.
struct Ordering {
  const Key* keys;
  KeyRange range;
  std::int32_t precedence;  // the lower wins a tie
};

// Classifiers have one statistic for each class in the node. Regressors sum the weighted distances
// of targets below and above a centre, and the weights.
enum RegressionStatistic : std::uint8_t { deficit_sum, excess_sum, weight_sum };

// A regressor's node that weighs under 2^folded_bits needs no weight statistic, which halves the
// summing: the weights fit in the low bits of the other two.
constexpr int folded_bits = 12;

// Rows are ordered by target, so the rows that add to a statistic are adjacent.
template <class Sum>
struct Statistic {
  const Sum* amounts;  // by row
  std::int32_t begin;
  std::int32_t end;
  Sum before;  // from the node's rows that lie left of this whole set
};

template <class Sum>
struct RowSet {
  std::int32_t size;
  std::int32_t statistic_count;
  const Statistic<Sum>* statistics;
};

// The sums left of each of a list of splits: left[statistic * stride + split].
template <class Sum>
struct SplitTable {
  Sum* left;
  std::ptrdiff_t stride;
  double* ids;  // by split: split_id_span * (index of its ordering) + key + 1
  double* scores;
  std::int32_t size;
};

constexpr double split_id_span = 0x1p32;

// Bucket b ends at key low + (b << shift). So the lowest key, which is often a column's many
// zeros, has bucket 0 to itself and never needs a closer look.
struct Buckets {
  Key low;
  std::int32_t shift;
};

// What scoring needs to know of the whole node.
struct Scoring {
  Criterion criterion;
  std::int32_t target_statistics;  // a statistic of row counts follows these if min_rows > 1
  const double* totals;            // by statistic, without folded weights
  double weight;
  double min_weight;  // of either side, at least 1
  double min_rows;
  std::int32_t majority;  // the heaviest class's statistic
  double max_deficit;     // the largest distance of a target below the centre, per unit of weight
  double max_excess;      // and above it
};

struct BestSplit {
  double score;  // higher is better; -infinity if no split is allowed
  double id;
};

// Where a class's rows end, and the sum of all counts up to there.
struct ClassRun {
  std::int32_t end;
  std::int32_t count;
};

struct Partition {
  std::int32_t left_rows;
  std::int32_t below;  // a row with the highest key at or under the split
  std::int32_t above;  // a row with the lowest key over it
};

template <class Sum>
struct SplitKernels {
  std::int32_t lanes;

  // Appends to `table` each ordering's splits, found by comparing every row with every split.
  // `scratch` needs room for count * (rows.size + max_lanes) values.
  void (*sum_by_pairs)(const Ordering* orderings, std::int32_t count, const RowSet<Sum>& rows,
                       Sum* scratch, SplitTable<Sum>& table);

  // Fills `table` with the splits that end each of table.size buckets.
  void (*sum_by_buckets)(const Key* keys, Buckets buckets, const RowSet<Sum>& rows,
                         const SplitTable<Sum>& table);

  // The best allowed split, the lowest id among equals. It has no id if under `floor`.
  BestSplit (*best_split)(const SplitTable<Sum>& table, const Scoring& scoring, double floor);

  // Sets each score to an upper bound on those between it and the next; returns the highest.
  double (*bound_buckets)(const SplitTable<Sum>& table, const Scoring& scoring);
};

struct RowKernels {
  std::int32_t lanes;

  // Null `rows` stands for the first `size` rows of a column whose ranks are adjacent.
  KeyRange (*gather)(const ColumnRanks& column, const std::int32_t* rows, std::int32_t size,
                     Key* keys);

  // Rewrites missing keys to just above the others in `keys`, and to low - 1 in `missing_first`.
  // Returns the highest key that is not missing.
  Key (*place_missing)(Key* keys, std::int32_t size, KeyRange range, Key* missing_first);

  ValueRange (*value_range)(const double* values, std::int32_t size);

  // Writes key 0 for the values that go left, and 1 for the rest.
  void (*take_sides)(const double* values, std::int32_t size, double threshold, bool missing_left,
                     Key* keys);

  // Writes each key's place in a stable sort. Takes quadratic time.
  void (*count_places)(const Key* keys, std::int32_t size, std::int32_t* places);

  // Lists the indices of the keys within `range`, and returns how many there are.
  std::int32_t (*select)(const Key* keys, std::int32_t size, KeyRange range, std::int32_t* indices);

  // Writes a run for each class present, from runs[1] on, and returns their number.
  std::int32_t (*find_classes)(const std::int32_t* rows, const std::int32_t* counts,
                               std::int32_t size, const std::uint16_t* labels,
                               const std::int32_t* class_ends, ClassRun* runs);

  // Stably moves to the front the rows whose key is at most `last_left` or at least `left_from`.
  // `scratch` needs room for 2 * (size + max_lanes) values.
  Partition (*partition)(const Key* keys, std::int32_t size, Key last_left, Key left_from,
                         std::int32_t* rows, std::int32_t* counts, std::int32_t* scratch);
};

}  // namespace hornbeam
