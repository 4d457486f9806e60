// Grows one tree at a time on histograms, always making the split of the highest gain next, and
// adds its values to the objective's scores.
#pragma once

#include <cstdint>
#include <queue>
#include <utility>
#include <vector>

#include "boosting/node_search.hpp"
#include "tree/model/tree.hpp"

namespace hornbeam::boosting {

struct ColumnGain {
  std::int32_t column;
  double root_of_gain;
};

struct GrownTree {
  Tree tree;
  std::vector<ColumnGain> gains;  // by split
};

class HistogramGrower {
 public:
  HistogramGrower(const BinnedTable& table, const Settings& settings, const Objective& objective,
                  int threads);
  HistogramGrower(const HistogramGrower&) = delete;
  HistogramGrower& operator=(const HistogramGrower&) = delete;

  GrownTree grow(Job& job, std::int32_t round, std::int32_t output);

 private:
  void start(Job& job, std::int32_t round, std::int32_t output);
  void make_children(std::int32_t number);
  void split(Job& job, std::int32_t number, bool is_last);
  bool refine(Job& job, std::int32_t number);
  void search_alone(Job& job, std::int32_t number, std::int32_t prepared_rows,
                    const std::function<void(std::int32_t)>& prepare);
  void enqueue(std::int32_t number);
  void release(Node& node);
  [[nodiscard]] bool may_split(const Node& node) const;
  void restrict_interactions(Node& node, std::int32_t column) const;
  [[nodiscard]] GrownTree describe() const;

  const BinnedTable& table_;
  const Settings& settings_;
  const Objective& objective_;
  int threads_;
  Gradients gradients_;
  RowPartition partition_;
  NodeSearch search_;
  HistogramPool pool_;
  std::vector<Node> nodes_;  // kept from tree to tree, with their memory
  std::int32_t size_ = 0;

  // By gain, and among equals the earliest, whose number is negated.
  std::priority_queue<std::pair<double, std::int32_t>> open_;
};

}  // namespace hornbeam::boosting
