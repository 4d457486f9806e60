// Takes a block of rows down small trees, by sweeping each over the rows' bins. Of larger trees
// only the crowns are swept, and walkers set off from where those end.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "core/job.hpp"
#include "serving/ensemble.hpp"
#include "serving/sweep_plan.hpp"

namespace hornbeam {

class SweptForest {
 public:
  // Leaves up to this wide get a table for each of their values.
  static constexpr std::int32_t max_tabled_width = 4;

  // Null unless sweeping this table is quicker than walking it. The forest keeps the result.
  static const SweptForest* of(const Forest& forest, const Table& table);

  // The crowns must be the whole trees if those are all small.
  SweptForest(const Forest& forest, std::vector<Crown> crowns);

  // Whether a sweep takes every row to a leaf.
  [[nodiscard]] bool is_whole() const { return is_whole_; }
  [[nodiscard]] std::int32_t steps_below(std::size_t tree) const { return steps_below_[tree]; }

  [[nodiscard]] const SweepPlan& plan() const { return plan_; }

  // For one row, in processor cycles.
  [[nodiscard]] double cost() const;

  // These two list a crown's leaves from the left. Only whole trees have values.
  [[nodiscard]] const PackedNode* const* leaves_of(std::size_t tree) const {
    return &leaves_[starts_[tree]];
  }
  [[nodiscard]] std::span<const double> values_of(std::size_t tree, std::size_t place,
                                                  bool votes) const {
    return std::span(values_[votes ? 1 : 0][place])
        .subspan(starts_[tree], starts_[tree + 1] - starts_[tree]);
  }

 private:
  void add_values(const LinkedTree& tree);

  SweepPlan plan_;
  bool is_whole_;
  double walking_cost_ = 0;  // that a sweep saves
  std::vector<std::int32_t> steps_below_;
  std::vector<std::size_t> starts_{0};  // by tree, its first leaf
  std::vector<const PackedNode*> leaves_;
  std::array<std::vector<std::vector<double>>, 2> values_;  // by whether they are votes, and place
};

// One thread's working memory.
class Sweeper {
 public:
  Sweeper(const Ensemble& ensemble, const SweptForest& forest, const Table& table);

  // Calls arrive(tree, first, count, leaves) for runs of rows that count from `first_row`.
  template <class Arrive>
  void sweep(Job& job, std::int64_t first_row, std::int32_t rows, const Arrive& arrive) {
    for (std::int32_t first = 0; first < rows; first += swept_rows) {
      const std::int32_t count = std::min(swept_rows, rows - first);
      if (!ensemble_.allows_infinity) refuse_infinities(table_, first_row + first, count);
      forest_.plan().load(table_, first_row + first, count, slots_.data());
      for (std::size_t tree = 0; tree < ensemble_.forest.size(); ++tree) {
        if (tree % 4096 == 4095) job.checkpoint();
        forest_.plan().find_leaves(tree, slots_.data(), leaves_.data());
        arrive(tree, first, count, leaves_.data());
      }
    }
  }

  // Fills `scores`, rows by the ensemble's width, with the base and the sums. Needs tabled leaves.
  void write_sums(Job& job, std::int64_t first_row, std::int32_t rows, double* scores);

  [[nodiscard]] const SweptForest& forest() const { return forest_; }

 private:
  const Ensemble& ensemble_;
  const SweptForest& forest_;
  const Table& table_;
  Buffer<std::uint8_t> slots_;
  Buffer<std::uint8_t> leaves_;
  Buffer<double> sums_;  // by score, and then by row
};

}  // namespace hornbeam
