// Which rows each node of a growing tree holds.
//
// The rows are cut into *shards*, one for each thread, so that a thread keeps meeting the same
// rows. In each shard a node has two rising lists: the rows that the tree learns from, and the
// others, which are held out or not in its sample and only need their leaf.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "boosting/feature.hpp"
#include "boosting/gradients.hpp"
#include "boosting/split.hpp"
#include "core/buffer.hpp"
#include "core/random.hpp"

namespace hornbeam::boosting {

class RowPartition {
 public:
  RowPartition(const Objective& objective, std::int32_t shards);

  [[nodiscard]] std::int32_t shards() const { return shards_; }
  [[nodiscard]] std::int32_t first_row(std::int32_t shard) const;

  // Makes room for nodes numbered below `nodes`.
  void reserve(std::int32_t nodes);

  // Fills node 0. Each training row is in the sample with the chance `subsample`.
  void start(std::int32_t shard, double subsample, Random random);

  // Fills nodes `left` and `left` + 1.
  void split(std::int32_t shard, std::int32_t node, std::int32_t left, const Feature& feature,
             const Split& split);

  // By shard.
  [[nodiscard]] std::span<const RowList> sampled(std::int32_t node) const {
    return lists_of(node).first(shards_);
  }
  [[nodiscard]] std::span<const RowList> others(std::int32_t node) const {
    return lists_of(node).last(shards_);
  }

 private:
  [[nodiscard]] std::span<const RowList> lists_of(std::size_t node) const {
    return std::span(lists_).subspan(node * 2 * shards_, 2 * shards_);
  }
  RowList& list(std::size_t node, std::int32_t index) {
    return lists_[(node * 2 * shards_) + index];
  }
  std::size_t divide(std::int32_t shard, RowList rows, const std::uint8_t* bins,
                     const std::int32_t* goes_left);

  const Objective& objective_;
  std::int32_t shards_;
  Buffer<std::int32_t> rows_;
  std::vector<Buffer<std::int32_t>> spare_;  // by shard
  Buffer<std::uint8_t> marks_;               // by row, zeros between calls
  std::vector<RowList> lists_;
};

}  // namespace hornbeam::boosting
