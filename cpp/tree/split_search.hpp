// Finds a node's exact best cut without sorting.
//
// Each column offered becomes an *ordering* of the node's rows; with missing values it becomes two,
// one with them last and one with them first. An ordering with few possible cuts is searched by
// *pairs*: each cut has a vector lane and the rows stream past. Any other is searched by *buckets*:
// a histogram scores the cuts at the buckets' edges and puts a ceiling on those inside. Only
// buckets whose ceiling reaches the best score so far are opened, and searched in the same way.
//
// Equal scores go to the column drawn first, then to missing values last, then to the lowest key.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "core/buffer.hpp"
#include "core/job.hpp"
#include "kernels/kernels.hpp"
#include "tree/node_sums.hpp"
#include "tree/settings.hpp"

namespace hornbeam {

struct Cut {
  // Above the -infinity of a refused cut, so that one never beats the absence of a cut.
  static constexpr double no_score = std::numeric_limits<double>::lowest();

  double score = no_score;
  std::int32_t precedence = 0;
  Key key = 0;

  [[nodiscard]] bool found() const { return score > no_score; }
  [[nodiscard]] std::int32_t draw() const { return precedence / 2; }
  [[nodiscard]] bool missing_left() const { return precedence % 2 != 0; }

  [[nodiscard]] bool beats(const Cut& other) const {
    return std::tie(other.score, precedence, key) < std::tie(score, other.precedence, other.key);
  }
};

// Aligned so that two workers' searches share no cache line.
template <class Sum>
class alignas(64) SplitSearch {
 public:
  SplitSearch(Job& job, SearchStrategy strategy);

  void begin(const NodeSums<Sum>& node);

  // Takes the column that was drawn `draw`th, and returns whether it varies in the node.
  bool offer(const ColumnRanks& column, std::int32_t draw);

  // Searches the columns that are still waiting. Only then is `best` final.
  void flush();

  [[nodiscard]] const Cut& best() const { return best_; }

  // The ranks of a column that was offered, if none is missing and they are still at hand.
  [[nodiscard]] const Key* kept_ranks(std::int32_t draw) const;

 private:
  struct TableStorage {
    Buffer<Sum> left;
    Buffer<double> names;
    Buffer<double> scores;

    CutTable<Sum> reserve(std::int32_t channels, std::int32_t cuts);
  };

  struct Histogram {
    Ordering ordering;
    Buckets buckets;
    CutTable<Sum> table;
    TableStorage storage;
  };

  // The rows of some opened buckets.
  struct Subset {
    Buffer<std::int32_t> indices;
    Buffer<Key> keys;
    Buffer<Sum> amounts;
    std::vector<Channel<Sum>> channels;
    Histogram histogram;
  };

  void count_work(std::int64_t work);
  [[nodiscard]] bool suits_pairs(KeyRange range, std::int32_t rows) const;
  [[nodiscard]] Buckets buckets_for(KeyRange range, const RowSet<Sum>& rows) const;
  void enqueue(const Key* keys, KeyRange range, std::int32_t precedence);
  void consider(const CutTable<Sum>& table, const Ordering* orderings);
  void search_pairs(const Ordering* orderings, std::int32_t count, const RowSet<Sum>& rows);
  void score_edges(Histogram& histogram, const Ordering& ordering, const RowSet<Sum>& rows);
  void refine(const Histogram& histogram, const RowSet<Sum>& rows, std::size_t depth);
  // Searches the rows between the histogram's cuts `begin` and `end`.
  void open(const Histogram& histogram, std::int32_t begin, std::int32_t end,
            const RowSet<Sum>& rows, std::size_t depth);

  Job& job_;
  SearchStrategy strategy_;
  const RowKernels& row_kernels_;
  const SplitKernels<Sum>& kernels_;
  const NodeSums<Sum>* node_ = nullptr;
  Cut best_;
  std::int64_t unchecked_work_ = 0;

  // Orderings wait here to be searched together: pairs share vectors, and each histogram is
  // refined against the best edge of all of them.
  Buffer<Key> keys_;
  std::size_t keys_used_ = 0;
  std::vector<std::pair<std::int32_t, const Key*>> kept_;  // by draw, while keys_ holds them
  std::vector<Ordering> waiting_pairs_;
  std::vector<Histogram> histograms_;
  std::size_t histograms_used_ = 0;

  TableStorage pair_table_;
  Buffer<Sum> pair_scratch_;
  std::vector<std::unique_ptr<Subset>> subsets_;  // by depth of refinement
};

}  // namespace hornbeam
