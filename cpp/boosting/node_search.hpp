// Builds nodes' histograms and finds their best splits, on as many threads as that repays.
//
// Of two siblings, only the smaller's histogram is built: the other's is their parent's less that.
// A node with many rows is shared out by shards, and a wide one by tiles. The sums are exact, so
// the choice changes nothing but the time.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "boosting/histogram.hpp"
#include "boosting/node.hpp"
#include "boosting/partition.hpp"

namespace hornbeam::boosting {

class NodeSearch {
 public:
  struct Request {
    std::int32_t number;  // of `built`, in the partition
    Node* built;
    Node* sibling;             // which holds the parent's histogram; may be null
    const LiveFeatures& live;  // those that either needs
  };

  NodeSearch(const BinnedTable& table, const Settings& settings, const RowPartition& partition,
             const Gradients& gradients, int threads);

  // `prepare(shard)` comes first, on the thread that will then read that shard. It touches
  // `prepared_rows` rows in all.
  void run(Job& job, const Request& request, std::int32_t prepared_rows,
           const std::function<void(std::int32_t)>& prepare);

  // Calls body(shard), on several threads if that is repaid by passing over this many rows.
  void for_each_shard(Job& job, double rows, const std::function<void(std::int32_t)>& body) const;

 private:
  struct Searched;

  void draw_competitors(const Node& node, LiveFeatures& competes) const;
  void search_tile(const Tile& tile, const Request& request, bool merges_shards,
                   std::span<Searched> nodes, std::size_t index);

  const BinnedTable& table_;
  const Settings& settings_;
  const RowPartition& partition_;
  const Gradients& gradients_;
  int threads_;
  std::vector<HistogramBuilder> builders_;      // by worker
  std::vector<Buffer<std::int32_t>> by_shard_;  // histograms of all shards but the first
  std::vector<Candidate> candidates_;           // by tile and node
  std::array<LiveFeatures, 2> competes_;
};

}  // namespace hornbeam::boosting
