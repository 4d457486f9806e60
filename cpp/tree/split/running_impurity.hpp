// Scores splits by adding a node's rows one at a time, in order of key. Several times slower than
// the search by histograms, but it serves any criterion and any number of outputs.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "data/sorter.hpp"
#include "tree/split/node_targets.hpp"

namespace hornbeam {

// What some rows come to.
struct Side {
  double weight;
  double score;   // minus their cost (see NodeTargets::summarise), plus a sum over the rows
  double centre;  // the first output's value in the user's units, or the fraction of class 1
};

using SortedRows = std::span<const Sorter::Item>;

struct ScannedSplit {
  std::int32_t left_rows;
  Side left;
  Side right;
};

struct Scan {
  std::span<const ScannedSplit> splits;  // one between each two different keys
  Side whole;
};

class RunningImpurity {
 public:
  virtual ~RunningImpurity() = default;

  // The result lasts until the next call. Centres are found only if `centred`.
  virtual Scan scan(SortedRows rows, bool centred) = 0;

  virtual Side measure(SortedRows rows) = 0;
};

// For the targets' criterion, and whichever node they hold at the time of each call.
std::unique_ptr<RunningImpurity> make_running_impurity(const NodeTargets& targets);

}  // namespace hornbeam
