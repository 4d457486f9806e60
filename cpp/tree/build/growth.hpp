#pragma once

#include <cstdint>

#include "core/job.hpp"
#include "data/ranked_rows.hpp"
#include "data/training_set.hpp"
#include "tree/build/settings.hpp"
#include "tree/model/tree.hpp"

namespace hornbeam {

// What all the parts of a builder share.
struct Growth {
  const TrainingSet& data;
  TreeSettings settings;
  Task task;
  const RankedRows* by_row = nullptr;  // may stay null
  Job* job = nullptr;                  // that of the current call: builders outlive it
};

// Checks for Ctrl-C once in a while, for loops whose steps may be too short to read the clock.
class WorkMeter {
 public:
  explicit WorkMeter(const Growth& growth) : growth_(growth) {}

  // In rows read or sums scored.
  void count(std::int64_t work) {
    unchecked_ += work;
    if (unchecked_ < per_checkpoint) return;
    unchecked_ = 0;
    growth_.job->checkpoint();
  }

 private:
  static constexpr std::int64_t per_checkpoint = 1 << 17;  // about a millisecond's worth

  const Growth& growth_;
  std::int64_t unchecked_ = 0;
};

}  // namespace hornbeam
