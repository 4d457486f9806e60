#include "forest/quantiles.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/parallel.hpp"
#include "core/require.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t rows_per_task = 64;
constexpr double values_per_thread = 20'000;

struct Weighed {
  double value;
  double weight;
};

// Quickselect, with partitions that do not branch on the values. Overwrites `items` and `spare`.
double select(Weighed* items, Weighed* spare, std::size_t size, double wanted) {
  for (std::uint64_t turn = 1;; ++turn) {
    const double pivot = items[((turn * 0x9E3779B97F4A7C15) >> 32) * size >> 32].value;
    std::size_t under = 0;
    std::size_t over = 0;
    double weight_under = 0;
    double weight_up_to = 0;
    for (std::size_t i = 0; i < size; ++i) {
      const Weighed item = items[i];
      const int is_under = item.value < pivot ? 1 : 0;
      const int is_over = item.value > pivot ? 1 : 0;
      items[under] = spare[over] = item;
      under += is_under;
      over += is_over;
      weight_under += is_under * item.weight;
      weight_up_to += (1 - is_over) * item.weight;
    }
    if (under > 0 && weight_under >= wanted) {
      size = under;
    } else if (over > 0 && weight_up_to < wanted) {
      std::swap(items, spare);
      size = over;
      wanted -= weight_up_to;
    } else {
      return pivot;
    }
  }
}

class Selector {
 public:
  std::vector<Weighed> items;

  double quantile(double level) {
    if (items.empty()) return std::numeric_limits<double>::quiet_NaN();
    double total = 0;
    for (const Weighed& item : items) total += item.weight;
    copy_ = items;
    spare_.resize(items.size());
    // A little less, so that a share that is exactly `level` but for rounding counts.
    return select(copy_.data(), spare_.data(), items.size(), level * total * (1 - 1e-12));
  }

 private:
  std::vector<Weighed> copy_;
  std::vector<Weighed> spare_;
};

template <class Body>
void for_each_row(Job& job, std::size_t rows, std::size_t values, const Body& body) {
  const int threads = job.threads_for(static_cast<double>(values), values_per_thread);
  parallel_for(job, (rows + rows_per_task - 1) / rows_per_task, threads,
               [&](std::size_t task, int) {
                 Selector selector;
                 for (std::size_t row = task * rows_per_task;
                      row < std::min(rows, (task + 1) * rows_per_task); ++row) {
                   selector.items.clear();
                   body(selector, row);
                   if (selector.items.size() > 4096) job.checkpoint();
                 }
               });
}

}  // namespace

void weighted_medians(Job& job, std::span<const double> values, std::span<const double> weights,
                      double* medians) {
  const std::size_t width = weights.size();
  require(width > 0 && values.size() % width == 0, "The values and weights differ in number.");
  for_each_row(job, values.size() / width, values.size(), [&](Selector& selector, std::size_t row) {
    selector.items.resize(width);
    for (std::size_t i = 0; i < width; ++i)
      selector.items[i] = {values[(row * width) + i], weights[i]};
    medians[row] = selector.quantile(0.5);
  });
}

LeafTargets::LeafTargets(Job& job, std::span<const std::int32_t> leaves,
                         std::span<const double> targets, std::span<const double> weights)
    : targets_(targets.begin(), targets.end()), weights_(weights.begin(), weights.end()) {
  const std::size_t rows = targets.size();
  if (weights.empty()) weights_.assign(rows, 1);
  require(rows > 0 && !leaves.empty() && leaves.size() % rows == 0 && weights_.size() == rows &&
              std::ranges::min(leaves) >= 0,
          "Damaged model: its training rows' leaves are invalid.");
  trees_.resize(leaves.size() / rows);
  parallel_for(job, trees(), job.threads(), [&](std::size_t tree, int /*worker*/) {
    const auto leaf_of = [&](std::size_t row) {
      return std::size_t{1} * leaves[(row * trees()) + tree];
    };
    Members& members = trees_[tree];
    for (std::size_t row = 0; row < rows; ++row) {
      if (members.starts.size() < leaf_of(row) + 3) members.starts.resize(leaf_of(row) + 3);
      ++members.starts[leaf_of(row) + 2];
    }
    std::partial_sum(members.starts.begin(), members.starts.end(), members.starts.begin());
    members.rows.resize(rows);
    for (std::size_t row = 0; row < rows; ++row) {
      members.rows[members.starts[leaf_of(row) + 1]++] = static_cast<std::int32_t>(row);
    }
  });
}

void LeafTargets::predict(Job& job, std::span<const std::int64_t> leaves,
                          std::span<const double> levels, double* quantiles) const {
  require(leaves.size() % trees() == 0, "The leaves are of another number of trees.");
  for_each_row(job, leaves.size() / trees(), 8 * leaves.size(),
               [&](Selector& selector, std::size_t query) {
                 for (std::size_t tree = 0; tree < trees(); ++tree) {
                   const Members& members = trees_[tree];
                   const std::int64_t leaf = leaves[(query * trees()) + tree];
                   if (leaf < 0 || leaf + 1 >= std::ssize(members.starts)) continue;
                   const std::span own(members.rows.data() + members.starts[leaf],
                                       members.rows.data() + members.starts[leaf + 1]);
                   double total = 0;
                   for (const std::int32_t row : own) total += weights_[row];
                   for (const std::int32_t row : own) {
                     if (weights_[row] > 0)
                       selector.items.push_back({targets_[row], weights_[row] / total});
                   }
                 }
                 for (std::size_t i = 0; i < levels.size(); ++i) {
                   quantiles[(query * levels.size()) + i] = selector.quantile(levels[i]);
                 }
               });
}

}  // namespace hornbeam
