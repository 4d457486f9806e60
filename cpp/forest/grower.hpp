#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "data/sorter.hpp"
#include "forest/sampling.hpp"
#include "serving/forest.hpp"
#include "tree/build/builder.hpp"

namespace hornbeam {

// Grows trees on one training set, and keeps its working memory between calls: a round of boosting
// then allocates nothing large. The training set must outlive it. One call at a time.
class Grower {
 public:
  Grower(const TrainingSet& data, TreeSettings settings);
  Grower(const Grower&) = delete;
  Grower& operator=(const Grower&) = delete;

  [[nodiscard]] const TrainingSet& data() const { return context_.data; }
  [[nodiscard]] std::int32_t rows() const {
    return static_cast<std::int32_t>(context_.data.table.rows);
  }

  // One tree per seed. `columns` is empty, or lists in turn equally many that each tree may use.
  // The job's progress counts trees.
  Forest grow(Job& job, const Sampler& sampler, std::span<const std::uint32_t> seeds,
              std::span<const std::int32_t> columns = {});

  // After growing a forest of one tree, writes each row's leaf, numbered in preorder. Rows that
  // the tree grew on are where growing left them, so only if there are others is anything walked.
  void find_training_leaves(Job& job, const Forest& grown, std::int64_t* leaves) const;

 private:
  struct Worker {
    std::unique_ptr<TreeBuilder> builder;
    Sorter sorter;
    Buffer<std::int32_t> counts;
    Buffer<double> weights;
    RowStorage storage;
    Rows rows{};
  };

  [[nodiscard]] bool is_small(const Sampler& sampler) const;
  void find_positions(std::span<const std::int32_t> rows, std::int32_t* positions) const;
  void prepare(Job& job, const Sampler& sampler, std::size_t trees, int threads);
  Rows draw_rows(Worker& worker, const Sampler& sampler, std::uint32_t seed) const;
  Rows weigh_classes(Worker& worker, const Rows& rows) const;

  BuildContext context_;
  std::unique_ptr<RankedRows> by_row_;
  std::unique_ptr<CoarseColumns> coarse_;
  std::vector<std::int32_t> all_columns_;
  std::vector<std::int32_t> position_of_;  // by row, for small samples of a whole table
  Buffer<double> weights_;                 // by position
  std::vector<Worker> workers_;
  bool real_weights_ = false;  // what the workers' builders were made for
  int threads_per_tree_ = 0;
};

}  // namespace hornbeam
