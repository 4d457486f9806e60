#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "core/parallel.hpp"
#include "dense/features.hpp"

namespace hornbeam {

// Shares out the examples of a prediction, a chunk at a time. If none are picked, all are.
class RowChunks {
 public:
  RowChunks(const Features& features, RowList picked)
      : picked_(picked), rows_(picked.empty() ? features.examples() : std::ssize(picked)) {
    features.check(picked);
  }

  [[nodiscard]] std::int64_t rows() const { return rows_; }

  // Each thread gets a pointer from make(capacity), and calls use(*pointer, rows, first).
  template <class Make, class Use>
  void run(Job& job, int threads, std::int32_t most, const Make& make, const Use& use) const {
    if (rows_ == 0) return;
    // If each thread gets only a few chunks, they are made equal so that none waits for another.
    const std::int64_t rounds = ((rows_ - 1) / (std::int64_t{most} * threads)) + 1;
    const std::int64_t chunk_size = rounds < 8 ? ((rows_ - 1) / (rounds * threads)) + 1 : most;
    const std::int64_t chunks = (rows_ + chunk_size - 1) / chunk_size;
    struct alignas(64) Worker {
      decltype(make(0)) room;
      std::vector<std::int32_t> numbers;
    };
    std::vector<Worker> workers(threads);
    // A task is several chunks in a row, which the hardware then fetches ahead.
    const std::int64_t run = std::clamp<std::int64_t>(chunks / (8 * threads), 1, 8);
    parallel_for(job, (chunks + run - 1) / run, threads, [&](std::int64_t task, int id) {
      Worker& worker = workers[id];
      if (!worker.room) worker.room = make(static_cast<std::int32_t>(chunk_size));
      const std::int64_t end = std::min((task + 1) * run * chunk_size, rows_);
      for (std::int64_t first = task * run * chunk_size; first < end; first += chunk_size) {
        const auto size = static_cast<std::size_t>(std::min(chunk_size, end - first));
        worker.numbers.resize(picked_.empty() ? size : 0);
        std::iota(worker.numbers.begin(), worker.numbers.end(), static_cast<std::int32_t>(first));
        use(*worker.room, picked_.empty() ? worker.numbers : picked_.subspan(first, size), first);
        if (first + chunk_size < end) job.checkpoint();
      }
    });
  }

 private:
  RowList picked_;
  std::int64_t rows_;
};

}  // namespace hornbeam
