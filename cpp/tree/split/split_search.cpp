#include "tree/split/split_search.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <type_traits>

#include "kernels/padded.hpp"

namespace hornbeam {
namespace {

// A flush comes when this many orderings wait, so that their tables are still in cache.
constexpr std::size_t max_waiting_orderings = 16;

// Pairs cost rows times vectors of splits, and buckets cost rows plus a fixed part. Halving or
// doubling any of the constants below changes a fit's time by under 5%.
constexpr std::int32_t small_node = 128;
constexpr std::int32_t large_node = 4096;
constexpr std::int32_t small_node_vectors = 6;
constexpr std::int32_t medium_node_vectors = 2;

constexpr std::int32_t rows_per_bucket = 4;
constexpr std::int32_t min_buckets = 32;
constexpr std::int32_t max_buckets = 256;
// A bucket for each key needs no refining, which is worth more buckets.
constexpr std::int32_t max_exact_buckets = 1024;
// Few enough that the tests' small nodes are refined several times over.
constexpr std::int32_t forced_buckets = 8;

// No Gini score exceeds this if one side weighs at most `weight`. Such a side does best if it is
// all of the lightest class.
double gini_bound(double weight, const Scoring& node) {
  double squares = 0;
  double lightest = node.weight;
  for (const double total : std::span(node.totals, node.target_statistics)) {
    squares += total * total;
    lightest = std::min(lightest, total);
  }
  const double distance = (node.weight * (node.weight - (2 * lightest))) + squares;
  const double counted = node.target_statistics == 2 ? distance / 2 : distance;
  return counted * weight / (node.weight - weight) * (1 + 1e-9);
}

template <class Sum>
const SplitKernels<Sum>& split_kernels() {
  if constexpr (std::is_same_v<Sum, std::int32_t>) {
    return kernels().counted;
  } else {
    return kernels().weighted;
  }
}

}  // namespace

template <class Sum>
SplitTable<Sum> SplitSearch<Sum>::TableStorage::reserve(std::int32_t statistics,
                                                        std::int32_t splits) {
  // One spare vector per line takes the stores that run over.
  const std::size_t stride = round_up(splits, max_lanes) + max_lanes;
  return {.left = left.reserve(statistics * stride),
          .stride = static_cast<std::ptrdiff_t>(stride),
          .ids = ids.reserve(stride),
          .scores = scores.reserve(stride),
          .size = splits};
}

template <class Sum>
SplitSearch<Sum>::SplitSearch(const BuildContext& context)
    : meter_(context),
      strategy_(context.settings.strategy),
      is_boosting_(!context.rows_are_sorted),
      row_kernels_(kernels().rows),
      kernels_(split_kernels<Sum>()),
      histograms_(max_waiting_orderings) {}

template <class Sum>
void SplitSearch<Sum>::begin(const Node& node) {
  node_ = &node;
  best_ = {};
}

template <class Sum>
void SplitSearch<Sum>::add(const Ordering& ordering, std::int32_t /*column*/) {
  if (waiting_pairs_.size() + histograms_used_ >= max_waiting_orderings) flush();
  if (suits_pairs(ordering.range, node_->rows().size)) {
    waiting_pairs_.emplace_back() = ordering;
  } else {
    score_edges(histograms_[histograms_used_++], ordering, node_->row_set());
  }
}

template <class Sum>
void SplitSearch<Sum>::add_penalised(const Ordering& ordering, double penalty) {
  penalty_ = penalty;
  search_now(ordering, node_->row_set(), 0);
  penalty_ = 0;
}

template <class Sum>
void SplitSearch<Sum>::add_penalised(CategoryTable<Sum>& categories, std::int32_t response,
                                     std::int32_t precedence, double penalty) {
  const auto splits = static_cast<std::int32_t>(categories.present().size()) - 1;
  const SplitTable<Sum> table = pair_table_.reserve(node_->row_set().statistic_count, splits);
  categories.order_by_mean(response, table);
  const Ordering ordering{nullptr, {0, splits}, precedence};
  penalty_ = penalty;
  consider(table, &ordering);
  penalty_ = 0;
}

// Each byte is a bucket. Only byte 0 is known to hold a single rank, so any other that comes first
// has an empty bucket before it.
template <class Sum>
void SplitSearch<Sum>::add_coarse(const Ordering& ordering, std::int32_t shift,
                                  const ColumnRanks& ranks) {
  if (waiting_pairs_.size() + histograms_used_ >= max_waiting_orderings) flush();
  Histogram& histogram = histograms_[histograms_used_++];
  fill(histogram, ordering, {std::max(ordering.range.low - 1, 0), 0}, node_->row_set());
  histogram.ranks = &ranks;
  consider(histogram.table, &ordering, shift);
}

// The rows under zero and those over it are searched apart, as two opened buckets would be.
template <class Sum>
void SplitSearch<Sum>::add_sparse(std::span<const Entry> entries, Key zero,
                                  std::int32_t precedence) {
  const RowSet<Sum>& rows = node_->row_set();
  if (node_->scoring().criterion == Criterion::gini) {  // most columns are too rare to win
    Sum weight = 0;
    for (const Entry& entry : entries) weight += rows.statistics[0].amounts[entry.index];
    if (gini_bound(static_cast<double>(weight), node_->scoring()) < floor()) return;
  }
  Subset& subset = subset_at(0);
  std::int32_t* indices = subset.indices.reserve(entries.size() + 1);
  Key* keys = subset.keys.reserve(entries.size() + 1);
  for (const bool above : {false, true}) {
    KeyRange range{zero, zero};
    std::int32_t size = 0;
    for (const Entry& entry : entries) {
      if (above ? entry.key <= zero : entry.key >= zero) continue;
      indices[size] = entry.index;
      keys[size++] = entry.key;
      range = {std::min(range.low, entry.key), std::max(range.high, entry.key)};
    }
    if (size == 0) continue;
    take_rows(subset, size, rows);
    for (std::int32_t k = 0; above && k < rows.statistic_count; ++k) {
      Statistic<Sum>& statistic = subset.statistics[k];
      statistic.before =
          node_->whole_sums()[k] - std::accumulate(statistic.amounts + statistic.begin,
                                                   statistic.amounts + statistic.end, Sum{});
    }
    keys[size] = zero;  // a row in no statistic, which only adds the split at zero
    search_now({keys, range, precedence},
               {size + 1, rows.statistic_count, subset.statistics.data()}, 0);
    // The last bucket may reach past zero, though its sums leave the zeros out.
    if (!above && best_.precedence == precedence) best_.key = std::min(best_.key, zero - 1);
  }
}

template <class Sum>
bool SplitSearch<Sum>::suits_pairs(KeyRange range, std::int32_t rows) const {
  if (strategy_ != SearchStrategy::automatic) return strategy_ == SearchStrategy::pairs;
  const std::int32_t splits = std::min(range.high - range.low, rows);
  if (rows <= small_node) return splits <= small_node_vectors * kernels_.lanes;
  // One or two splits would leave most lanes idle.
  return rows <= large_node && splits <= medium_node_vectors * kernels_.lanes &&
         (splits > 2 || rows < 2 * small_node);
}

template <class Sum>
Buckets SplitSearch<Sum>::buckets_for(KeyRange range, const RowSet<Sum>& rows) const {
  const std::int32_t span = range.high - range.low;
  std::int32_t most = std::clamp(rows.size / rows_per_bucket, min_buckets, max_buckets);
  // Gradients' gains are small and close together, so finer buckets spare much refining.
  if (is_boosting_) most = std::max(most, std::min(rows.size / 16, max_exact_buckets));
  if (strategy_ == SearchStrategy::buckets) {
    most = forced_buckets;
  } else if (span < std::min(rows.size / 2, max_exact_buckets)) {
    return {range.low, 0};
  }
  const auto shift =
      static_cast<int>(std::bit_width(static_cast<std::uint32_t>(span / (most - 1))));
  return {range.low, shift};
}

template <class Sum>
void SplitSearch<Sum>::flush() {
  const RowSet<Sum>& rows = node_->row_set();
  if (!waiting_pairs_.empty()) {
    search_pairs(waiting_pairs_.data(), static_cast<std::int32_t>(waiting_pairs_.size()), rows);
    waiting_pairs_.clear();
  }
  for (std::size_t i = 0; i < histograms_used_; ++i) refine(histograms_[i], rows, 0);
  histograms_used_ = 0;
}

template <class Sum>
void SplitSearch<Sum>::consider(const SplitTable<Sum>& table, const Ordering* orderings,
                                int shift) {
  meter_.count(std::int64_t{table.size} * node_->row_set().statistic_count);
  const BestSplit found = kernels_.best_split(table, node_->scoring(), floor());
  if (found.score < floor()) return;
  const auto id = static_cast<std::int64_t>(found.id);
  const CandidateSplit split{found.score - penalty_, orderings[id >> 32].precedence,
                             static_cast<Key>(((id & 0xFFFFFFFF) - 1) << shift)};
  if (split.beats(best_)) best_ = split;
}

template <class Sum>
void SplitSearch<Sum>::search_pairs(const Ordering* orderings, std::int32_t count,
                                    const RowSet<Sum>& rows) {
  std::int32_t splits = 0;
  for (std::int32_t i = 0; i < count; ++i) {
    splits += std::min(orderings[i].range.high - orderings[i].range.low, rows.size);
  }
  SplitTable<Sum> table = pair_table_.reserve(rows.statistic_count, splits);
  Sum* scratch = pair_scratch_.reserve(std::size_t{1} * count * (rows.size + max_lanes));
  kernels_.sum_by_pairs(orderings, count, rows, scratch, table);
  consider(table, orderings);
}

template <class Sum>
void SplitSearch<Sum>::fill(Histogram& histogram, const Ordering& ordering, Buckets buckets,
                            const RowSet<Sum>& rows) {
  const std::int32_t count = ((ordering.range.high - buckets.low - 1) >> buckets.shift) + 2;
  histogram.ordering = ordering;
  histogram.buckets = buckets;
  histogram.table = histogram.storage.reserve(rows.statistic_count, count);
  kernels_.sum_by_buckets(ordering.keys, buckets, rows, histogram.table);
}

template <class Sum>
void SplitSearch<Sum>::score_edges(Histogram& histogram, const Ordering& ordering,
                                   const RowSet<Sum>& rows) {
  fill(histogram, ordering, buckets_for(ordering.range, rows), rows);
  histogram.ranks = nullptr;
  consider(histogram.table, &ordering);
}

template <class Sum>
void SplitSearch<Sum>::refine(const Histogram& histogram, const RowSet<Sum>& rows,
                              std::size_t depth) {
  const SplitTable<Sum>& table = histogram.table;
  if (histogram.buckets.shift == 0 && histogram.ranks == nullptr) return;
  if (kernels_.bound_buckets(table, node_->scoring()) < floor()) return;
  // Neighbours are opened together, but few enough that the range of keys always narrows.
  const std::int32_t last = table.size - 1;
  const std::int32_t longest = std::max(1, last / 4);
  for (std::int32_t begin = 0; begin < last; ++begin) {
    if (table.scores[begin] < floor()) continue;
    const std::int32_t limit = std::min(last, begin + longest);
    std::int32_t end = begin + 1;
    while (end < limit && table.scores[end] >= floor()) ++end;
    open(histogram, begin, end, rows, depth);
    begin = end - 1;
  }
}

template <class Sum>
void SplitSearch<Sum>::open(const Histogram& histogram, std::int32_t begin, std::int32_t end,
                            const RowSet<Sum>& rows, std::size_t depth) {
  meter_.count(rows.size);
  Subset& subset = subset_at(depth);
  const Ordering& whole = histogram.ordering;
  const auto key_of = [&](std::int32_t split) {
    return std::min(histogram.buckets.low + (split << histogram.buckets.shift), whole.range.high);
  };
  std::int32_t* indices = subset.indices.reserve(rows.size);
  const std::int32_t size =
      row_kernels_.select(whole.keys, rows.size, {key_of(begin) + 1, key_of(end)}, indices);
  Key* keys = subset.keys.reserve(size);
  const auto pick = [&](const Key* from, Key* to) {
    const ColumnRanks source{reinterpret_cast<const std::byte*>(from), sizeof(Key), sizeof(Key), 0};
    return row_kernels_.gather(source, indices, size, to);
  };
  KeyRange range{};
  if (histogram.ranks == nullptr) {
    range = pick(whole.keys, keys);
  } else {
    pick(node_->rows().positions, subset.positions.reserve(size));
    range = row_kernels_.gather(*histogram.ranks, subset.positions.data(), size, keys);
  }
  if (range.low == range.high) return;
  take_rows(subset, size, rows);
  for (std::int32_t k = 0; k < rows.statistic_count; ++k) {
    subset.statistics[k].before = histogram.table.left[(k * histogram.table.stride) + begin];
  }
  search_now({keys, range, whole.precedence},
             {size, rows.statistic_count, subset.statistics.data()}, depth);
}

template <class Sum>
typename SplitSearch<Sum>::Subset& SplitSearch<Sum>::subset_at(std::size_t depth) {
  if (depth == subsets_.size()) subsets_.push_back(std::make_unique<Subset>());
  return *subsets_[depth];
}

template <class Sum>
void SplitSearch<Sum>::take_rows(Subset& subset, std::int32_t size, const RowSet<Sum>& rows) {
  const std::int32_t* indices = subset.indices.data();
  // Statistics that share an array of amounts are adjacent, and follow each other along the rows.
  constexpr std::size_t max_arrays = 3;
  Sum* next_array = subset.amounts.reserve(max_arrays * size);
  Sum* amounts = nullptr;
  subset.statistics.resize(rows.statistic_count);
  for (std::int32_t k = 0, i = 0; k < rows.statistic_count; ++k) {
    const Statistic<Sum> statistic = rows.statistics[k];
    if (k == 0 || statistic.amounts != rows.statistics[k - 1].amounts) {
      amounts = next_array;
      next_array += size;
      i = 0;
    }
    const std::int32_t first = i;
    for (; i < size && indices[i] < statistic.end; ++i) amounts[i] = statistic.amounts[indices[i]];
    subset.statistics[k] = {amounts, first, i, 0};
  }
}

template <class Sum>
void SplitSearch<Sum>::search_now(const Ordering& ordering, const RowSet<Sum>& rows,
                                  std::size_t depth) {
  if (suits_pairs(ordering.range, rows.size)) return search_pairs(&ordering, 1, rows);
  Histogram& histogram = subset_at(depth).histogram;
  score_edges(histogram, ordering, rows);
  refine(histogram, rows, depth + 1);
}

template class SplitSearch<std::int32_t>;
template class SplitSearch<std::int64_t>;

}  // namespace hornbeam
