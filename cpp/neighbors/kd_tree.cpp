#include "neighbors/kd_tree.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <tuple>
#include <utility>

#include "core/parallel.hpp"
#include "core/require.hpp"

namespace hornbeam {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr std::size_t max_leaf_rows = 16;
constexpr std::size_t rows_per_task = 256;

using Neighbor = std::pair<double, std::int32_t>;

// As `<`, which for pairs of doubles is slowed by minding NaN.
bool precedes(const Neighbor& a, const Neighbor& b) {
  return a.first < b.first || (a.first <= b.first && a.second < b.second);
}

struct Manhattan {
  static double add(double key, double difference) { return key + std::abs(difference); }
  static double root(double key) { return key; }
};
struct Euclidean {
  static double add(double key, double difference) { return key + (difference * difference); }
  static double root(double key) { return std::sqrt(key); }
};
struct Chebyshev {
  static double add(double key, double difference) { return std::max(key, std::abs(difference)); }
  static double root(double key) { return key; }
};

bool can_square_differences(std::span<const double> values) {
  return std::ranges::all_of(values, [](double value) {
    return value == 0 || (std::abs(value) > 1e-130 && std::abs(value) < 1e150);
  });
}

// Calls use(first, picked, values) with each task's part of `order`, and those rows' values.
template <class Use>
void for_each_part(Job& job, const Features& features, RowList order, int threads, const Use& use) {
  parallel_for(job, (order.size() + rows_per_task - 1) / rows_per_task, threads,
               [&](std::size_t task, int /*worker*/) {
                 const std::size_t first = task * rows_per_task;
                 const RowList picked =
                     order.subspan(first, std::min(rows_per_task, order.size() - first));
                 std::vector<double> values(picked.size() * features.columns());
                 features.read(picked, values.data(), features.columns());
                 use(first, picked, values);
               });
}

}  // namespace

KdTree::KdTree(Job& job, const Features& rows, double power)
    : columns_(rows.columns()), power_(power), indices_(rows.rows()) {
  require(rows.rows() > 0 && (power == 1 || power == 2 || power == infinity),
          "A k-d tree needs rows, and a power of 1, 2 or infinity.");
  std::iota(indices_.begin(), indices_.end(), 0);
  std::vector<double> values;
  values.reserve(indices_.size() * columns_);
  for_each_part(job, rows, indices_, 1, [&](std::size_t, RowList, const std::vector<double>& part) {
    is_in_range_ = is_in_range_ && can_square_differences(part);
    values.insert(values.end(), part.begin(), part.end());
  });
  if (!is_in_range_) return;
  while (leaves_ * max_leaf_rows < indices_.size()) leaves_ *= 2;
  nodes_.resize(2 * leaves_);
  boxes_.resize(2 * nodes_.size() * columns_);
  values_.resize(leaves_ * columns_ * max_leaf_rows, infinity);
  const int threads = job.threads_for(static_cast<double>(values.size()), 20'000);
  for (std::size_t level_size = 1; level_size <= leaves_; level_size *= 2) {
    const std::size_t tasks = std::min<std::size_t>(level_size, 256);
    parallel_for(job, tasks, threads, [&](std::size_t task, int /*worker*/) {
      for (std::size_t i = 0; i < level_size / tasks; ++i)
        divide((task * (level_size / tasks)) + i, level_size, values);
    });
  }
}

void KdTree::divide(std::size_t place, std::size_t level_size, const std::vector<double>& values) {
  const std::size_t start = start_of(place, level_size);
  const std::span members(indices_.data() + start, start_of(place + 1, level_size) - start);
  Node& node = nodes_[level_size + place];
  double* box = &boxes_[2 * (level_size + place) * columns_];
  node.lowest_index = *std::ranges::min_element(members);
  double widest = -1;
  for (std::size_t j = 0; j < columns_; ++j) {
    double least = infinity;
    double greatest = -infinity;
    for (std::size_t i = 0; i < members.size(); ++i) {
      const double value = values[(members[i] * columns_) + j];
      least = std::min(least, value);
      greatest = std::max(greatest, value);
      if (level_size == leaves_) values_[(((place * columns_) + j) * max_leaf_rows) + i] = value;
    }
    box[2 * j] = least;
    box[(2 * j) + 1] = greatest;
    if (greatest - least > widest) node.column = static_cast<std::int32_t>(j);
    widest = std::max(widest, greatest - least);
  }
  if (level_size == leaves_) return;
  std::vector<Neighbor> keyed(members.size());
  for (std::size_t i = 0; i < members.size(); ++i)
    keyed[i] = {values[(members[i] * columns_) + node.column], members[i]};
  const auto middle = keyed.begin() + (start_of((2 * place) + 1, 2 * level_size) - start);
  std::nth_element(keyed.begin(), middle, keyed.end());
  node.threshold = middle->first;
  for (std::size_t i = 0; i < members.size(); ++i) members[i] = keyed[i].second;
}

template <class Norm>
class KdTree::Search {
 public:
  Search(const KdTree& tree, std::size_t count) : tree_(tree), nearest_(count) {}

  void run(const double* query, double* distances, std::int64_t* indices) {
    query_ = query;
    std::ranges::fill(nearest_, Neighbor{infinity, 0});
    descend(1);
    for (Neighbor& neighbor : nearest_) neighbor.first = Norm::root(neighbor.first);
    if (!std::is_sorted(nearest_.rbegin(), nearest_.rend(), precedes))
      std::sort(nearest_.rbegin(), nearest_.rend());
    for (std::size_t k = 0; k < nearest_.size(); ++k)
      std::tie(distances[k], indices[k]) = nearest_[nearest_.size() - 1 - k];
  }

 private:
  static constexpr std::size_t max_sorted = 32;

  // Goes straight to the nearest leaf, and tries the other children on the way back.
  void descend(std::size_t top) {
    std::size_t node = top;
    while (node < tree_.leaves_) node = (2 * node) + (offset_from_split(node) > 0 ? 1 : 0);
    if (top == 1 || node == top || may_hold(node)) scan(node - tree_.leaves_);
    for (; node != top; node /= 2) {
      if (Norm::add(0, offset_from_split(node / 2)) <= nearest_[0].first && may_hold(node ^ 1))
        descend(node ^ 1);
    }
  }

  [[nodiscard]] double offset_from_split(std::size_t node) const {
    return query_[tree_.nodes_[node].column] - tree_.nodes_[node].threshold;
  }

  [[nodiscard]] bool may_hold(std::size_t node) const {
    const double* box = &tree_.boxes_[2 * node * tree_.columns_];
    double key = 0;
    for (std::size_t j = 0; j < tree_.columns_; ++j) {
      const double value = query_[j];
      key = Norm::add(key, value - std::min(std::max(value, box[2 * j]), box[(2 * j) + 1]));
    }
    return precedes({key, tree_.nodes_[node].lowest_index}, nearest_[0]);
  }

  void scan(std::size_t leaf) {
    const double* values = &tree_.values_[leaf * tree_.columns_ * max_leaf_rows];
    std::array<double, max_leaf_rows> keys;
    for (std::size_t i = 0; i < max_leaf_rows; ++i) keys[i] = Norm::add(0, query_[0] - values[i]);
    for (std::size_t j = 1; j < tree_.columns_; ++j) {
      const double value = query_[j];
      values += max_leaf_rows;
      for (std::size_t i = 0; i < max_leaf_rows; ++i)
        keys[i] = Norm::add(keys[i], value - values[i]);
    }
    double limit = std::min(nearest_[0].first, std::numeric_limits<double>::max());
    if (nearest_[0].first == infinity) limit = std::min(limit, first_limit(keys));
    std::uint32_t passed = 0;
    for (std::size_t i = 0; i < max_leaf_rows; ++i) passed |= std::uint32_t{keys[i] <= limit} << i;
    const std::int32_t* indices = &tree_.indices_[tree_.start_of(leaf, tree_.leaves_)];
    for (; passed != 0; passed &= passed - 1) {
      const int i = std::countr_zero(passed);
      offer({keys[i], indices[i]});
    }
  }

  // Selects without a branch, which saves most of the first leaf's offers.
  [[nodiscard]] double first_limit(const std::array<double, max_leaf_rows>& keys) const {
    std::array<double, 8> lowest;
    if (nearest_.size() > lowest.size()) return infinity;
    lowest.fill(infinity);
    for (double key : keys) {
      for (double& bound : lowest) key = std::max(key, std::exchange(bound, std::min(bound, key)));
    }
    return lowest[nearest_.size() - 1];
  }

  void offer(const Neighbor candidate) {
    if (!precedes(candidate, nearest_[0])) return;
    if (nearest_.size() > max_sorted) {
      std::pop_heap(nearest_.begin(), nearest_.end());
      nearest_.back() = candidate;
      std::push_heap(nearest_.begin(), nearest_.end());
      return;
    }
    std::size_t place = 0;
    for (; place + 1 < nearest_.size() && precedes(candidate, nearest_[place + 1]); ++place)
      nearest_[place] = nearest_[place + 1];
    nearest_[place] = candidate;
  }

  const KdTree& tree_;
  const double* query_ = nullptr;
  std::vector<Neighbor> nearest_;  // a heap, which for a few is a falling list
};

// Queries that follow each other then read the same nodes, and take the same branches.
std::vector<std::int32_t> KdTree::order_by_leaf(Job& job, const Features& queries,
                                                int threads) const {
  std::vector<std::int32_t> order(queries.rows());
  std::iota(order.begin(), order.end(), 0);
  if (order.size() < leaves_ / 4) return order;
  std::vector<std::uint32_t> reached(order.size(), 1);
  for_each_part(job, queries, order, threads,
                [&](std::size_t first, RowList picked, const std::vector<double>& values) {
                  for (std::size_t level_size = 1; level_size < leaves_; level_size *= 2) {
                    for (std::size_t i = 0; i < picked.size(); ++i) {
                      std::uint32_t& node = reached[first + i];
                      const Node& split = nodes_[node];
                      node = (2 * node) +
                             (values[(i * columns_) + split.column] > split.threshold ? 1 : 0);
                    }
                  }
                });
  std::vector<std::int32_t> starts(leaves_ + 1);
  for (const std::uint32_t node : reached) ++starts[node - leaves_ + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (std::int32_t row = 0; row < queries.rows(); ++row)
    order[starts[reached[row] - leaves_]++] = row;
  return order;
}

bool KdTree::find(Job& job, const Features& queries, std::int32_t count, double* distances,
                  std::int64_t* indices) const {
  require(std::cmp_equal(queries.columns(), columns_), "X does not match the training rows.");
  require(count > 0 && count <= std::ssize(indices_), "n_neighbors is out of range.");
  if (!is_in_range_) return false;
  std::atomic<bool> is_in_range = true;
  const int threads = job.threads_for(queries.rows(), rows_per_task);
  const auto search_all = [&]<class Norm>(Norm /*norm*/) {
    for_each_part(job, queries, order_by_leaf(job, queries, threads), threads,
                  [&](std::size_t, RowList picked, const std::vector<double>& values) {
                    if (!can_square_differences(values)) is_in_range = false;
                    Search<Norm> search(*this, count);
                    for (std::size_t i = 0; is_in_range && i < picked.size(); ++i) {
                      if (i % 64 == 63) job.checkpoint();
                      const std::size_t out = std::size_t{1} * picked[i] * count;
                      search.run(&values[i * columns_], distances + out, indices + out);
                    }
                  });
  };
  if (power_ == 1) search_all(Manhattan{});
  if (power_ == 2) search_all(Euclidean{});
  if (power_ == infinity) search_all(Chebyshev{});
  return is_in_range;
}

}  // namespace hornbeam
