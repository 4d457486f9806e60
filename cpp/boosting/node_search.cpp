#include "boosting/node_search.hpp"

#include <algorithm>
#include <cmath>

#include "core/parallel.hpp"
#include "kernels/kernels.hpp"

namespace hornbeam::boosting {
namespace {

// Costs, in cells added to a histogram.
constexpr double cost_per_thread = 12'000;
constexpr double cost_of_passing_row = 3;
constexpr double cost_of_searching_bin = 2;
constexpr double cost_of_merging_bin = 4;  // which has to come from another core

}  // namespace

struct NodeSearch::Searched {
  Node& node;
  SplitFinder finder;
  const LiveFeatures& competes;
};

NodeSearch::NodeSearch(const BinnedTable& table, const Settings& settings,
                       const RowPartition& partition, const Gradients& gradients, int threads)
    : table_(table),
      settings_(settings),
      partition_(partition),
      gradients_(gradients),
      threads_(threads),
      by_shard_(partition.shards() - 1),
      candidates_(2 * table.tiles.size()) {
  for (int worker = 0; worker < threads; ++worker) builders_.emplace_back(table);
}

void NodeSearch::for_each_shard(Job& job, double rows,
                                const std::function<void(std::int32_t)>& body) const {
  const int threads =
      std::min(threads_, job.threads_for(rows * cost_of_passing_row, cost_per_thread));
  parallel_for(job, partition_.shards(), threads, [&](std::int32_t shard, int) { body(shard); });
}

void NodeSearch::draw_competitors(const Node& node, LiveFeatures& competes) const {
  Random random = node.random;
  competes = node.live;
  auto remaining = static_cast<std::uint32_t>(std::ranges::count(competes, 1));
  auto wanted = static_cast<std::uint32_t>(std::ceil(settings_.max_features * remaining));
  for (std::uint8_t& is_in : competes) {
    if (is_in == 0) continue;
    is_in = random.below(remaining--) < wanted ? 1 : 0;
    wanted -= is_in;
  }
}

void NodeSearch::search_tile(const Tile& tile, const Request& request, bool merges_shards,
                             std::span<Searched> nodes, std::size_t index) {
  const BoostingKernels& kernel = kernels().boosting;
  Candidate* best = &candidates_[2 * index];
  std::fill_n(best, 2, Candidate{});
  for (std::int32_t f = tile.first; f < tile.end; ++f) {
    if (request.live[f] == 0) continue;
    const Feature& feature = table_.features[f];
    std::int32_t* built = part_of(request.built->histogram, feature);
    for (std::size_t i = 0; merges_shards && i < by_shard_.size(); ++i)
      kernel.combine(built, part_of(by_shard_[i].data(), feature), 3 * feature.size, false);
    if (feature.is_mostly_zeros) {
      const BinSums zeros = request.built->total - sums_up_to(built, feature.size, feature.bins);
      kernel.add_to_bin(built, feature.size, feature.zero_bin, zeros);
    }
    if (request.sibling != nullptr)
      kernel.combine(part_of(request.sibling->histogram, feature), built, 3 * feature.size, true);
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      auto& [node, finder, competes] = nodes[i];
      if (competes[f] == 0) continue;
      const Candidate candidate = finder.search(feature, f, part_of(node.histogram, feature));
      if (candidate.score == too_few_rows) node.live[f] = 0;
      best[i].offer(candidate);
    }
  }
}

void NodeSearch::run(Job& job, const Request& request, std::int32_t prepared_rows,
                     const std::function<void(std::int32_t)>& prepare) {
  const auto bins = static_cast<double>(table_.total_bins);
  const double adding = request.built->total.count * table_.cells_per_row;
  const double searching = bins * cost_of_searching_bin;
  const auto threads_for = [&](double cost) {
    return std::min(threads_, job.threads_for(cost, cost_per_thread));
  };
  const bool has_many_tiles = std::ssize(table_.tiles) >= 4 * threads_;
  const bool by_shards = partition_.shards() > 1 && !has_many_tiles && threads_for(adding) > 1 &&
                         adding > 2 * bins * cost_of_merging_bin * partition_.shards();
  const auto build = [&](const Tile& tile, std::span<const RowList> lists, int worker,
                         std::int32_t* histogram) {
    builders_[worker].build(job, tile, lists, gradients_.words(), request.live, histogram);
  };
  if (by_shards) {
    parallel_for(job, partition_.shards(), threads_, [&](std::int32_t shard, int worker) {
      prepare(shard);
      std::int32_t* histogram = shard == 0 ? request.built->histogram
                                           : by_shard_[shard - 1].reserve(3 * table_.total_bins);
      for (const Tile& tile : table_.tiles)
        build(tile, partition_.sampled(request.number).subspan(shard, 1), worker, histogram);
    });
  } else {
    for_each_shard(job, prepared_rows, prepare);
  }

  const auto searched = [&](Node& node, std::size_t i) -> Searched {
    if (settings_.max_features < 1) draw_competitors(node, competes_[i]);
    return {node, SplitFinder(settings_, node.total, node.scale, node.bounds),
            settings_.max_features < 1 ? competes_[i] : node.live};
  };
  std::array both{searched(*request.built, 0),
                  searched(request.sibling != nullptr ? *request.sibling : *request.built, 1)};
  const std::span nodes(both.data(), request.sibling != nullptr ? 2 : 1);
  parallel_for(job, table_.tiles.size(), threads_for(by_shards ? searching : adding + searching),
               [&](std::size_t index, int worker) {
                 const Tile& tile = table_.tiles[index];
                 if (!by_shards)
                   build(tile, partition_.sampled(request.number), worker,
                         request.built->histogram);
                 search_tile(tile, request, by_shards, nodes, index);
               });

  for (std::size_t i = 0; i < nodes.size(); ++i) {
    auto& [node, finder, competes] = nodes[i];
    Candidate best;
    for (std::size_t index = 0; index < table_.tiles.size(); ++index)
      best.offer(candidates_[(2 * index) + i]);
    node.gain = finder.gain_of(best.score);
    // A power of 4 passes exactly through the root.
    const int odd = node.scale.hessian & 1;
    node.root_of_gain = std::ldexp(std::sqrt(node.gain * (1 + odd)),
                                   (node.scale.hessian >> 1) - node.scale.gradient);
    if (node.gain == 0) continue;
    const Feature& feature = table_.features[best.feature];
    node.split = finder.resolve(feature, best, part_of(node.histogram, feature));
  }
}

}  // namespace hornbeam::boosting
