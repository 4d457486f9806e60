// Rounds of histogram gradient boosting. Each grows a tree for every output.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "boosting/grower.hpp"
#include "serving/forest.hpp"

namespace hornbeam::boosting {

// The objective and the tables' data must outlive it. One call at a time, and none after one has
// failed.
class HistogramBooster {
 public:
  // The objective has the rows of all `tables` in turn. `categories` is as in a Task.
  HistogramBooster(Job& job, std::span<const Table> tables, std::vector<std::int32_t> categories,
                   Objective& objective, Settings settings);

  void boost(Job& job, std::int32_t round);

  // All trees so far, by round and then by output.
  [[nodiscard]] const Forest& forest() const { return forest_; }

  // By column, the root of the sum of its splits' gains.
  [[nodiscard]] const std::vector<double>& gain_roots() const { return gain_roots_; }

 private:
  void bin(Job& job);

  std::vector<Table> tables_;
  Objective& objective_;
  Settings settings_;
  Forest forest_;
  std::unique_ptr<BinnedTable> table_;
  std::vector<std::unique_ptr<HistogramGrower>> growers_;  // several if each has its own outputs
  std::vector<double> gain_roots_;
};

}  // namespace hornbeam::boosting
