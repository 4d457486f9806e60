#include "tree/split_search.hpp"

#include <algorithm>
#include <bit>
#include <type_traits>

namespace hornbeam {
namespace {

// A flush comes when this many keys or orderings wait, so that they are still in cache.
constexpr std::size_t max_waiting_keys = 1 << 15;
constexpr std::size_t max_waiting_orderings = 16;

// Pairs cost rows times vectors of cuts, and buckets cost rows plus a fixed part. Halving or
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

// Rows read plus sums scored between checkpoints: a millisecond's worth at most.
constexpr std::int64_t work_per_checkpoint = 1 << 17;

std::size_t padded(std::size_t size) { return (size + max_lanes - 1) / max_lanes * max_lanes; }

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
CutTable<Sum> SplitSearch<Sum>::TableStorage::reserve(std::int32_t channels, std::int32_t cuts) {
  // One spare vector per line takes the stores that run over.
  const std::size_t stride = padded(cuts) + max_lanes;
  return {.left = left.reserve(channels * stride),
          .stride = static_cast<std::ptrdiff_t>(stride),
          .names = names.reserve(stride),
          .scores = scores.reserve(stride),
          .cuts = cuts};
}

template <class Sum>
SplitSearch<Sum>::SplitSearch(Job& job, SearchStrategy strategy)
    : job_(job),
      strategy_(strategy),
      row_kernels_(kernels().rows),
      kernels_(split_kernels<Sum>()),
      histograms_(max_waiting_orderings + 1) {}

template <class Sum>
void SplitSearch<Sum>::begin(const NodeSums<Sum>& node) {
  node_ = &node;
  best_ = {};
  keys_used_ = 0;
  kept_.clear();
  keys_.reserve(max_waiting_keys + (2 * padded(node.rows().size)));
}

template <class Sum>
bool SplitSearch<Sum>::offer(const ColumnRanks& column, std::int32_t draw) {
  if (keys_used_ >= max_waiting_keys) {
    flush();
    keys_used_ = 0;
    kept_.clear();
  } else if (waiting_pairs_.size() + histograms_used_ >= max_waiting_orderings) {
    flush();
  }
  const Rows& rows = node_->rows();
  count_work(rows.size);
  Key* keys = keys_.data() + keys_used_;
  const KeyRange range = row_kernels_.gather(column, rows.positions, rows.size, keys);
  if (range.low == range.high) return false;
  keys_used_ += padded(rows.size);
  if (range.high != column.missing) {
    kept_.emplace_back(draw, keys);
    enqueue(keys, range, 2 * draw);
    return true;
  }
  Key* missing_first = keys_.data() + keys_used_;
  keys_used_ += padded(rows.size);
  const Key high = row_kernels_.place_missing(keys, rows.size, range, missing_first);
  enqueue(keys, {range.low, high + 1}, 2 * draw);
  if (high > range.low) enqueue(missing_first, {range.low - 1, high}, (2 * draw) + 1);
  return true;
}

template <class Sum>
const Key* SplitSearch<Sum>::kept_ranks(std::int32_t draw) const {
  const Key* found = nullptr;
  for (const auto& [own_draw, keys] : kept_) found = own_draw == draw ? keys : found;
  return found;
}

template <class Sum>
void SplitSearch<Sum>::count_work(std::int64_t work) {
  unchecked_work_ += work;
  if (unchecked_work_ < work_per_checkpoint) return;
  unchecked_work_ = 0;
  job_.checkpoint();
}

template <class Sum>
bool SplitSearch<Sum>::suits_pairs(KeyRange range, std::int32_t rows) const {
  if (strategy_ != SearchStrategy::automatic) return strategy_ == SearchStrategy::pairs;
  const std::int32_t cuts = std::min(range.high - range.low, rows);
  if (rows <= small_node) return cuts <= small_node_vectors * kernels_.lanes;
  // One or two cuts would leave most lanes idle.
  return rows <= large_node && cuts <= medium_node_vectors * kernels_.lanes &&
         (cuts > 2 || rows < 2 * small_node);
}

template <class Sum>
Buckets SplitSearch<Sum>::buckets_for(KeyRange range, const RowSet<Sum>& rows) const {
  const std::int32_t span = range.high - range.low;
  std::int32_t most = std::clamp(rows.size / rows_per_bucket, min_buckets, max_buckets);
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
void SplitSearch<Sum>::enqueue(const Key* keys, KeyRange range, std::int32_t precedence) {
  if (suits_pairs(range, node_->rows().size)) {
    waiting_pairs_.emplace_back() = {keys, range, precedence};
  } else {
    score_edges(histograms_[histograms_used_++], {keys, range, precedence}, node_->row_set());
  }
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
void SplitSearch<Sum>::consider(const CutTable<Sum>& table, const Ordering* orderings) {
  count_work(std::int64_t{table.cuts} * node_->row_set().channel_count);
  const BestCut found = kernels_.best_cut(table, node_->scoring(), best_.score);
  if (found.score < best_.score) return;
  const auto name = static_cast<std::int64_t>(found.name);
  const Cut cut{found.score, orderings[name >> 32].precedence,
                static_cast<Key>((name & 0xFFFFFFFF) - 1)};
  if (cut.beats(best_)) best_ = cut;
}

template <class Sum>
void SplitSearch<Sum>::search_pairs(const Ordering* orderings, std::int32_t count,
                                    const RowSet<Sum>& rows) {
  std::int32_t cuts = 0;
  for (std::int32_t i = 0; i < count; ++i) {
    cuts += std::min(orderings[i].range.high - orderings[i].range.low, rows.size);
  }
  CutTable<Sum> table = pair_table_.reserve(rows.channel_count, cuts);
  Sum* scratch = pair_scratch_.reserve(std::size_t{1} * count * (rows.size + max_lanes));
  kernels_.tally_pairs(orderings, count, rows, scratch, table);
  consider(table, orderings);
}

template <class Sum>
void SplitSearch<Sum>::score_edges(Histogram& histogram, const Ordering& ordering,
                                   const RowSet<Sum>& rows) {
  const Buckets buckets = buckets_for(ordering.range, rows);
  const std::int32_t count = ((ordering.range.high - buckets.low - 1) >> buckets.shift) + 2;
  histogram.ordering = ordering;
  histogram.buckets = buckets;
  histogram.table = histogram.storage.reserve(rows.channel_count, count);
  kernels_.tally_buckets(ordering.keys, buckets, rows, histogram.table);
  consider(histogram.table, &ordering);
}

template <class Sum>
void SplitSearch<Sum>::refine(const Histogram& histogram, const RowSet<Sum>& rows,
                              std::size_t depth) {
  const CutTable<Sum>& table = histogram.table;
  if (histogram.buckets.shift == 0) return;
  if (kernels_.bound_buckets(table, node_->scoring()) < best_.score) return;
  // Neighbours are opened together, but few enough that the range of keys always narrows.
  const std::int32_t last = table.cuts - 1;
  const std::int32_t longest = std::max(1, last / 4);
  for (std::int32_t begin = 0; begin < last; ++begin) {
    if (table.scores[begin] < best_.score) continue;
    const std::int32_t limit = std::min(last, begin + longest);
    std::int32_t end = begin + 1;
    while (end < limit && table.scores[end] >= best_.score) ++end;
    open(histogram, begin, end, rows, depth);
    begin = end - 1;
  }
}

template <class Sum>
void SplitSearch<Sum>::open(const Histogram& histogram, std::int32_t begin, std::int32_t end,
                            const RowSet<Sum>& rows, std::size_t depth) {
  count_work(rows.size);
  if (depth == subsets_.size()) subsets_.push_back(std::make_unique<Subset>());
  Subset& subset = *subsets_[depth];
  const Ordering& whole = histogram.ordering;
  const auto key_of = [&](std::int32_t cut) {
    return std::min(histogram.buckets.low + (cut << histogram.buckets.shift), whole.range.high);
  };
  std::int32_t* indices = subset.indices.reserve(rows.size);
  const std::int32_t size =
      row_kernels_.select(whole.keys, rows.size, {key_of(begin) + 1, key_of(end)}, indices);
  Key* keys = subset.keys.reserve(size);
  const ColumnRanks source{reinterpret_cast<const std::byte*>(whole.keys), sizeof(Key), sizeof(Key),
                           0};
  const KeyRange range = row_kernels_.gather(source, indices, size, keys);
  if (range.low == range.high) return;

  // Channels that share an array of amounts are adjacent, and follow each other along the rows.
  constexpr std::size_t max_arrays = 3;
  Sum* next_array = subset.amounts.reserve(max_arrays * size);
  Sum* amounts = nullptr;
  subset.channels.resize(rows.channel_count);
  for (std::int32_t k = 0, i = 0; k < rows.channel_count; ++k) {
    const Channel<Sum> channel = rows.channels[k];
    if (k == 0 || channel.amounts != rows.channels[k - 1].amounts) {
      amounts = next_array;
      next_array += size;
      i = 0;
    }
    const std::int32_t first = i;
    for (; i < size && indices[i] < channel.end; ++i) amounts[i] = channel.amounts[indices[i]];
    subset.channels[k] = {amounts, first, i,
                          histogram.table.left[(k * histogram.table.stride) + begin]};
  }

  const Ordering part{keys, range, whole.precedence};
  const RowSet<Sum> part_rows{size, rows.channel_count, subset.channels.data()};
  if (suits_pairs(range, size)) {
    search_pairs(&part, 1, part_rows);
  } else {
    score_edges(subset.histogram, part, part_rows);
    refine(subset.histogram, part_rows, depth + 1);
  }
}

template class SplitSearch<std::int32_t>;
template class SplitSearch<std::int64_t>;

}  // namespace hornbeam
