#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "core/parallel.hpp"

namespace hornbeam {

// A floating-point sum over rows that ignores the number of threads. The rows are cut into shards
// by their number and cost alone; each shard has its own partial sum, and those are added in order.
class Shards {
 public:
  // `row_cost` is in multiply-adds, and `sum_size` is the numbers in one partial sum.
  Shards(std::size_t rows, double row_cost, double sum_size)
      : rows_(rows), cost_(static_cast<double>(rows) * row_cost) {
    const double repaid = cost_ / (min_cost + (sum_cost * sum_size));
    const double most = std::min({repaid, max_total_size / sum_size, static_cast<double>(rows)});
    while (count_ < max_count && 2.0 * static_cast<double>(count_) <= most) count_ *= 2;
  }

  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] int threads(const Job& job) const {
    return std::min(job.threads(), static_cast<int>(count_));
  }

  // Calls body(shard, worker, first, size) for each chunk of at most `chunk` rows, in order
  // within each shard.
  template <class Body>
  void run(Job& job, std::size_t chunk, const Body& body) const {
    const int team = std::min(threads(job), job.threads_for(cost_, cost_per_thread));
    parallel_for(job, count_, team, [&](std::size_t shard, int worker) {
      const std::size_t end = rows_ * (shard + 1) / count_;
      for (std::size_t first = rows_ * shard / count_; first < end; first += chunk) {
        body(shard, worker, first, std::min(chunk, end - first));
        job.checkpoint();
      }
    });
  }

 private:
  static constexpr std::size_t max_count = 32;
  static constexpr double min_cost = 1e6;
  // Less would save a tenth of a small fit, but triple it just after one of NumPy's products.
  static constexpr double cost_per_thread = 1e7;
  static constexpr double sum_cost = 1000;  // so that adding partial sums is a small part
  static constexpr double max_total_size = 0x1p25;

  std::size_t rows_;
  double cost_;
  std::size_t count_ = 1;
};

}  // namespace hornbeam
