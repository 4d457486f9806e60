#include "serving/quantiles.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "data/sorter.hpp"
#include "data/weighted_quantile.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t rows_per_task = 64;
constexpr double values_per_thread = 20'000;

// Calls body(first, end) for runs of rows.
template <class Body>
void for_each_run(Job& job, std::size_t rows, std::size_t values, const Body& body) {
  const int threads = job.threads_for(static_cast<double>(values), values_per_thread);
  parallel_for(job, (rows + rows_per_task - 1) / rows_per_task, threads,
               [&](std::size_t task, int /*worker*/) {
                 body(task * rows_per_task, std::min(rows, (task + 1) * rows_per_task));
               });
}

constexpr double nearly = 1 - quantile_tolerance;

}  // namespace

void weighted_medians(Job& job, std::span<const double> values, std::span<const double> weights,
                      double* medians) {
  const std::size_t width = weights.size();
  require(width > 0 && values.size() % width == 0, "The values and weights differ in number.");
  const double half = std::accumulate(weights.begin(), weights.end(), 0.0) / 2 * nearly;
  for_each_run(job, values.size() / width, values.size(), [&](std::size_t first, std::size_t end) {
    std::vector<WeightedValue> items(2 * width);
    for (std::size_t row = first; row < end; ++row) {
      for (std::size_t i = 0; i < width; ++i) items[i] = {values[(row * width) + i], weights[i]};
      medians[row] = select_by_weight(items.data(), items.data() + width, width, half);
    }
  });
}

void RunningMedians::add(Job& job, std::span<const double> values, double weight, double* medians) {
  require(values.size() == rows_.size() && weight > 0, "Expected a weight, and a value by row.");
  total_weight_ += weight;
  const double half = total_weight_ / 2 * nearly;
  const auto push = [](std::vector<WeightedValue>& heap, WeightedValue item) {
    heap.push_back(item);
    std::ranges::push_heap(heap, {}, &WeightedValue::value);
  };
  const auto move_top = [&](std::vector<WeightedValue>& from, std::vector<WeightedValue>& to) {
    const WeightedValue top = from.front();
    std::ranges::pop_heap(from, {}, &WeightedValue::value);
    from.pop_back();
    push(to, {-top.value, top.weight});
    return top.weight;
  };
  for_each_run(job, rows_.size(), 8 * rows_.size(), [&](std::size_t first, std::size_t end) {
    for (std::size_t i = first; i < end; ++i) {
      auto& [lower, upper, lower_weight] = rows_[i];
      const bool is_lower = lower.empty() || values[i] <= lower.front().value;
      push(is_lower ? lower : upper, {is_lower ? values[i] : -values[i], weight});
      lower_weight += is_lower ? weight : 0;
      while (lower_weight < half && !upper.empty()) lower_weight += move_top(upper, lower);
      while (lower.size() > 1 && lower_weight - lower.front().weight >= half)
        lower_weight -= move_top(lower, upper);
      medians[i] = lower.front().value;
    }
  });
}

LeafTargets::LeafTargets(Job& job, std::span<const std::int32_t> leaves,
                         std::span<const double> targets, std::span<const double> weights) {
  require(!targets.empty() && !leaves.empty() && leaves.size() % targets.size() == 0 &&
              (weights.empty() || weights.size() == targets.size()) &&
              std::ranges::min(leaves) >= 0,
          "Damaged model: its training rows' leaves are invalid.");
  std::vector<std::size_t> order;
  for (Sorter sorter; const Sorter::Item& item : sorter.sort(job, targets)) {
    if (!weights.empty() && !(weights[item.index] > 0)) continue;
    order.push_back(item.index);
    targets_.push_back(targets[item.index]);
  }
  trees_.resize(leaves.size() / targets.size());
  parallel_for(job, trees(), job.threads(), [&](std::size_t tree, int /*worker*/) {
    const auto leaf_of = [&](std::size_t row) {
      return std::size_t{1} * leaves[(row * trees()) + tree];
    };
    std::vector<std::int32_t>& starts = trees_[tree].starts;
    for (const std::size_t row : order) {
      if (starts.size() < leaf_of(row) + 3) starts.resize(leaf_of(row) + 3);
      ++starts[leaf_of(row) + 2];
    }
    job.checkpoint();
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<double> totals(starts.size());
    std::vector<Member>& members = trees_[tree].rows;
    members.resize(order.size());
    for (std::int32_t rank = 0; rank < std::ssize(order); ++rank) {
      checkpoint_at(job, rank);
      const std::size_t leaf = leaf_of(order[rank]);
      members[starts[leaf + 1]++] = {rank,
                                     totals[leaf] += weights.empty() ? 1 : weights[order[rank]]};
    }
    for (Member& member : members) member.fraction /= totals[leaf_of(order[member.rank])];
  });
}

// Bisects on the rank, so the time hardly grows with the leaves' sizes.
void LeafTargets::predict(Job& job, std::span<const std::int64_t> leaves,
                          std::span<const double> fractions, double* quantiles) const {
  require(leaves.size() % trees() == 0, "The leaves are of another number of trees.");
  for_each_run(
      job, leaves.size() / trees(), 16 * leaves.size(), [&](std::size_t first, std::size_t end) {
        std::vector<std::span<const Member>> lists;
        const auto weight_up_to = [&](std::int32_t rank) {
          double total = 0;
          for (const auto list : lists) {
            const Member* last = list.data();
            for (std::size_t size = list.size(); size > 1; size -= size / 2)
              last += last[size / 2].rank <= rank ? size / 2 : 0;
            total += last->fraction * static_cast<int>(last->rank <= rank);
          }
          return total;
        };
        for (std::size_t query = first; query < end; ++query) {
          lists.clear();
          for (std::size_t tree = 0; tree < trees(); ++tree) {
            const auto& [starts, members] = trees_[tree];
            const std::int64_t leaf = leaves[(query * trees()) + tree];
            if (leaf < 0 || leaf + 1 >= std::ssize(starts) || starts[leaf] == starts[leaf + 1])
              continue;
            lists.emplace_back(members.data() + starts[leaf], members.data() + starts[leaf + 1]);
          }
          for (std::size_t i = 0; i < fractions.size(); ++i) {
            const double wanted =
                std::max(fractions[i] * static_cast<double>(lists.size()) * nearly, 1e-300);
            std::int32_t low = 0;
            for (auto high = static_cast<std::int32_t>(targets_.size()) - 1; low < high;) {
              const std::int32_t middle = low + ((high - low) / 2);
              if (weight_up_to(middle) >= wanted) {
                high = middle;
              } else {
                low = middle + 1;
              }
            }
            quantiles[(query * fractions.size()) + i] =
                lists.empty() ? std::numeric_limits<double>::quiet_NaN() : targets_[low];
          }
        }
      });
}

}  // namespace hornbeam
