// Sums of words by bin. A node's histogram holds its features' end to end, each as
// kernels/boosting_types.hpp describes it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "boosting/binned_table.hpp"
#include "boosting/gradients.hpp"
#include "core/buffer.hpp"
#include "core/job.hpp"

namespace hornbeam::boosting {

// By feature, whether a node or its descendants might split on it. Only these have histograms.
using LiveFeatures = std::vector<std::uint8_t>;

template <class Entry>
Entry* part_of(Entry* histogram, const Feature& feature) {
  return histogram + (3 * feature.offset);
}

// The sums over the bins up to `bin`, from a feature's part of a histogram.
inline BinSums sums_up_to(const std::int32_t* part, std::int32_t size, std::int32_t bin) {
  return bin < 0 ? BinSums{} : BinSums{part[bin], part[size + bin], part[(2 * size) + bin]};
}

// One thread's working memory.
class HistogramBuilder {
 public:
  explicit HistogramBuilder(const BinnedTable& table);

  // Writes the tile's live features. Those that are mostly zeros still lack that bin.
  void build(Job& job, const Tile& tile, std::span<const RowList> lists, const Word* words,
             const LiveFeatures& live, std::int32_t* histogram);

 private:
  void unpack(const Tile& tile, const LiveFeatures& live, bool is_first, bool is_last,
              std::int32_t* histogram);

  const BinnedTable& table_;
  Buffer<Word> packed_;  // zeros between calls
};

// Histograms for the nodes that await a split, within a budget.
class HistogramPool {
 public:
  explicit HistogramPool(const BinnedTable& table);

  std::int32_t* take();
  void give_back(std::int32_t* histogram);

  // Whether a node should let its histogram go, and have both its children's built instead.
  [[nodiscard]] bool is_over_budget() const { return all_.size() - free_.size() > budget_; }

 private:
  std::size_t entries_;
  std::size_t budget_;
  std::vector<Buffer<std::int32_t>> all_;
  std::vector<std::int32_t*> free_;
};

}  // namespace hornbeam::boosting
