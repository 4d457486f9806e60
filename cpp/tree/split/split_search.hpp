// Finds a node's exact best split without sorting.
//
// Each candidate column comes as one or more *orderings* of the node's rows. An ordering with few
// possible splits is searched by *pairs*: each split has a vector lane and the rows stream past.
// Any other is searched by *buckets*: a histogram scores the splits at the buckets' edges, and
// bounds those inside. A bucket whose upper bound reaches the best score is searched in turn.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "kernels/kernels.hpp"
#include "tree/split/candidate_split.hpp"
#include "tree/split/category_table.hpp"
#include "tree/split/context.hpp"
#include "tree/split/node_sums.hpp"

namespace hornbeam {

template <class Sum>
class SplitSearch {
 public:
  using Node = NodeSums<Sum>;
  // Whether it also takes sparse entries, coarse keys and tables of categories.
  static constexpr bool takes_sums = true;

  explicit SplitSearch(const BuildContext& context);

  void begin(const Node& node);

  // The keys must last until the next flush.
  void add(const Ordering& ordering, std::int32_t /*column*/);

  // As `add`, with a column's coarse bytes for keys. The splits are still those of its ranks.
  void add_coarse(const Ordering& ordering, std::int32_t shift, const ColumnRanks& ranks);

  // Searches at once, and takes `penalty` off each score.
  void add_penalised(const Ordering& ordering, double penalty);
  void add_penalised(CategoryTable<Sum>& categories, std::int32_t response, std::int32_t precedence,
                     double penalty);

  // Searches at once. `entries` are rows by rising index; all others, of which there must be some,
  // have the key `zero`.
  void add_sparse(std::span<const Entry> entries, Key zero, std::int32_t precedence);

  // Searches the orderings that are still waiting. Only then is `best` final.
  void flush();

  [[nodiscard]] const CandidateSplit& best() const { return best_; }

 private:
  struct TableStorage {
    Buffer<Sum> left;
    Buffer<double> ids;
    Buffer<double> scores;

    SplitTable<Sum> reserve(std::int32_t statistics, std::int32_t splits);
  };

  struct Histogram {
    Ordering ordering;
    Buckets buckets;
    SplitTable<Sum> table;
    TableStorage storage;
    const ColumnRanks* ranks = nullptr;  // if the keys are coarse
  };

  // The rows of some opened buckets.
  struct Subset {
    Buffer<std::int32_t> indices;
    Buffer<std::int32_t> positions;
    Buffer<Key> keys;
    Buffer<Sum> amounts;
    std::vector<Statistic<Sum>> statistics;
    Histogram histogram;
  };

  Subset& subset_at(std::size_t depth);
  // Gives the subset the statistics of its first `size` indices into `rows`, with nothing before.
  void take_rows(Subset& subset, std::int32_t size, const RowSet<Sum>& rows);
  void search_now(const Ordering& ordering, const RowSet<Sum>& rows, std::size_t depth);
  // The least score that could win.
  [[nodiscard]] double floor() const { return best_.floor_under(penalty_); }
  [[nodiscard]] bool suits_pairs(KeyRange range, std::int32_t rows) const;
  [[nodiscard]] Buckets buckets_for(KeyRange range, const RowSet<Sum>& rows) const;
  void consider(const SplitTable<Sum>& table, const Ordering* orderings, int shift = 0);
  void search_pairs(const Ordering* orderings, std::int32_t count, const RowSet<Sum>& rows);
  void fill(Histogram& histogram, const Ordering& ordering, Buckets buckets,
            const RowSet<Sum>& rows);
  void score_edges(Histogram& histogram, const Ordering& ordering, const RowSet<Sum>& rows);
  void refine(const Histogram& histogram, const RowSet<Sum>& rows, std::size_t depth);
  // Searches the rows between the histogram's splits `begin` and `end`.
  void open(const Histogram& histogram, std::int32_t begin, std::int32_t end,
            const RowSet<Sum>& rows, std::size_t depth);

  WorkMeter meter_;
  SearchStrategy strategy_;
  bool is_boosting_;
  const RowKernels& row_kernels_;
  const SplitKernels<Sum>& kernels_;
  const NodeSums<Sum>* node_ = nullptr;
  CandidateSplit best_;
  double penalty_ = 0;

  // Orderings wait here to be searched together: pairs share vectors, and each histogram is
  // refined against the best edge of all of them.
  std::vector<Ordering> waiting_pairs_;
  std::vector<Histogram> histograms_;
  std::size_t histograms_used_ = 0;

  TableStorage pair_table_;
  Buffer<Sum> pair_scratch_;
  std::vector<std::unique_ptr<Subset>> subsets_;  // by depth of refinement
};

}  // namespace hornbeam
