#include "tree/split_search.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <type_traits>

namespace hornbeam {
namespace {

int knob(const char* name, int fallback) {
  const char* v = getenv(name);
  return v ? atoi(v) : fallback;
}
int K_PAIRS,K_BIG,K_ROWS,K_MAXB,K_MINB,K_EXACT,K_KEYS,K_ORD;
void knobs(){K_PAIRS = knob("K_PAIRS", 6), K_BIG = knob("K_BIG", 2), K_ROWS = knob("K_ROWS", 4),
          K_MAXB = knob("K_MAXB", 256), K_MINB = knob("K_MINB", 16), K_EXACT = knob("K_EXACT", 2),
          K_KEYS = knob("K_KEYS", 32768), K_ORD = knob("K_ORD", 16);}

// A flush comes when this many keys or orderings wait, so that they are still in cache.
#define max_waiting_keys std::size_t(K_KEYS)
#define max_waiting_orderings std::size_t(K_ORD)

// Work on this many rows or more is followed by a checkpoint.
constexpr std::int32_t rows_per_checkpoint = 4096;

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
  // One spare vector per line takes stores that run over, and the next line's cut -1.
  const std::size_t stride = padded(cuts) + max_lanes;
  return {.left = left.reserve((channels * stride) + max_lanes) + max_lanes,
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
      histograms_(100) {knobs();}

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
  if (rows.size >= rows_per_checkpoint) job_.checkpoint();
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
bool SplitSearch<Sum>::suits_pairs(KeyRange range, std::int32_t rows) const {
  if (strategy_ != SearchStrategy::automatic) return strategy_ == SearchStrategy::pairs;
  const std::int32_t cuts = std::min(range.high - range.low, rows);
  if (rows <= 128) return cuts <= K_PAIRS * kernels_.lanes;
  return rows <= 4096 && cuts <= K_BIG * kernels_.lanes && (cuts > 2 || rows < 256);
}

template <class Sum>
Buckets SplitSearch<Sum>::buckets_for(KeyRange range, const RowSet<Sum>& rows) const {
  const std::int32_t span = range.high - range.low;
  std::int32_t most = std::clamp(rows.size / K_ROWS, K_MINB, K_MAXB);
  if (strategy_ == SearchStrategy::buckets) {
    most = 8;
  } else if (span < std::min(rows.size * K_EXACT / 4, 1024)) {
    return {range.low, 0};
  }
  const auto shift = static_cast<int>(std::bit_width(static_cast<std::uint32_t>(span / most)));
  return {range.low >> shift, shift};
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
  const std::int32_t count = (ordering.range.high >> buckets.shift) - buckets.first + 1;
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
  const std::int32_t longest = std::max(1, table.cuts / 4);
  for (std::int32_t begin = 0; begin < table.cuts; ++begin) {
    if (table.scores[begin] < best_.score) continue;
    const std::int32_t limit = std::min(table.cuts, begin + longest);
    std::int32_t end = begin + 1;
    while (end < limit && table.scores[end] >= best_.score) ++end;
    open(histogram, begin, end, rows, depth);
    begin = end - 1;
  }
}

template <class Sum>
void SplitSearch<Sum>::open(const Histogram& histogram, std::int32_t begin, std::int32_t end,
                            const RowSet<Sum>& rows, std::size_t depth) {
  if (std::max(rows.size, 16 * rows.channel_count) >= rows_per_checkpoint) job_.checkpoint();
  if (depth == subsets_.size()) subsets_.push_back(std::make_unique<Subset>());
  Subset& subset = *subsets_[depth];
  const Ordering& whole = histogram.ordering;
  const auto start_of = [&](std::int32_t bucket) {
    const std::int64_t start = std::int64_t{histogram.buckets.first + bucket}
                               << histogram.buckets.shift;
    return static_cast<Key>(std::clamp<std::int64_t>(start, whole.range.low, whole.range.high + 1));
  };
  std::int32_t* indices = subset.indices.reserve(rows.size);
  const std::int32_t size =
      row_kernels_.select(whole.keys, rows.size, {start_of(begin), start_of(end) - 1}, indices);
  Key* keys = subset.keys.reserve(size);
  const ColumnRanks source{reinterpret_cast<const std::byte*>(whole.keys), sizeof(Key), sizeof(Key), 0};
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
                          histogram.table.left[(k * histogram.table.stride) + begin - 1]};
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
