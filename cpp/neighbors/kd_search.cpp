#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "neighbors/distance.hpp"
#include "neighbors/kd_tree.hpp"
#include "neighbors/lowest_values.hpp"

namespace hornbeam {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr std::size_t queries_per_task = 128;

// Far more than a key's relative error, and than what the order of a node's children ignores.
constexpr double key_margin = 0x1p-13;

// Costs are in visits to a leaf. The search over all pairs takes this much of one for each leaf's
// rows, and some more for each neighbour.
constexpr double node_cost = 2;
constexpr double pairs_cost_per_leaf = 0.4;
constexpr double pairs_cost_per_neighbor = 12;
constexpr std::int32_t trial_queries = 16;

template <class Real>
class TreeSearch {
 public:
  TreeSearch(const KdTree<Real>& tree, double power, std::size_t count)
      : tree_(tree),
        metric_{power, false},
        count_(count),
        narrowed_(tree.columns),
        point_(tree.columns),
        probe_{narrowed_.data(), static_cast<std::int32_t>(tree.columns), static_cast<Real>(power),
               0} {}

  // Nearest first.
  const std::vector<Neighbor>& run(const double* query) {
    constexpr double largest = std::numeric_limits<Real>::max();
    query_ = query;
    rounding_ = 0;
    for (std::size_t j = 0; j < tree_.columns; ++j) {
      narrowed_[j] = static_cast<Real>(std::clamp(query[j], -largest, largest));
      rounding_ += std::abs(query[j] - narrowed_[j]);
    }
    lowest_keys_.restart(count_);
    nearest_.clear();
    set_limit();
    visit(tree_.levels.size() - 1, 0);
    settle();
    return nearest_;
  }

  [[nodiscard]] double cost() const { return leaves_visited_ + (node_cost * nodes_visited_); }

 private:
  struct Candidate {
    Real key;
    std::uint32_t position;
  };

  // No row with a key over the limit is among the nearest. Under `tie_floor_`, none can merely tie.
  void set_limit() {
    double limit = lowest_keys_.highest();
    double floor = limit;
    if (rounding_ > 0) {
      const bool is_squared = metric_.power == 2;
      const double root = is_squared ? std::sqrt(limit) : limit;
      limit = root + (2 * rounding_);
      floor = root - (2 * rounding_);
      limit *= is_squared ? limit : 1;
      floor *= is_squared ? std::abs(floor) : 1;
    }
    limit = (limit * (1 + key_margin)) + (1024 * std::numeric_limits<Real>::min());
    probe_.limit = limit < std::numeric_limits<Real>::max() ? static_cast<Real>(limit)
                                                            : std::numeric_limits<Real>::infinity();
    tie_floor_ = floor * (1 - key_margin);
  }

  void visit(std::size_t height, std::size_t node) {
    const typename KdTree<Real>::Level& level = tree_.levels[height];
    const std::size_t first = node * node_children;
    const Real* boxes = &level.boxes[2 * tree_.columns * first];
    std::array<Real, node_children> keys;
    std::array<std::uint8_t, node_children> order;
    kernels_.measure_boxes(boxes, probe_, keys.data(), order.data());
    ++nodes_visited_;
    for (std::size_t i = 0, size = std::min(node_children, level.size - first); i < size; ++i) {
      const std::size_t child = order[i];
      if (keys[child] > probe_.limit) return;
      if (keys[child] >= tie_floor_ &&
          !may_displace(boxes + child, level.lowest_indices[first + child])) [[unlikely]]
        continue;
      height == 0 ? scan(first + child) : visit(height - 1, first + child);
    }
  }

  // Equal distances go to the lower index, which spares the search most copies of a row.
  bool may_displace(const Real* box, std::int32_t lowest_index) {
    settle();
    for (std::size_t j = 0; j < tree_.columns; ++j, box += 2 * node_children)
      point_[j] = std::clamp<double>(query_[j], box[0], box[node_children]);
    return nearest_.size() < count_ || precedes({measure_point(), lowest_index}, nearest_.back());
  }

  void scan(std::size_t leaf) {
    constexpr int bits_per_row = sizeof(Real) / sizeof(std::int32_t);
    const std::size_t start = leaf * leaf_rows;
    std::array<Real, leaf_rows> keys;
    std::uint64_t passed = kernels_.measure_leaf(tree_.row_at(start), probe_, keys.data());
    ++leaves_visited_;
    if (passed == 0) return;
    if (const std::size_t size = tree_.rows - start; size < leaf_rows)
      passed &= (std::uint64_t{1} << (size * bits_per_row)) - 1;
    if (waiting_.size() < waiting_count_ + leaf_rows)
      waiting_.resize(2 * (waiting_count_ + leaf_rows));
    for (; passed != 0; passed &= passed - 1) {
      const std::size_t i = std::countr_zero(passed) / bits_per_row;
      waiting_[waiting_count_] = {keys[i], static_cast<std::uint32_t>(start + i)};
      ++waiting_count_;
      lowest_keys_.add(keys[i]);
    }
    set_limit();
  }

  // Measures the candidates that are still within the limit, and keeps the nearest in order.
  void settle() {
    if (waiting_count_ == 0) return;
    std::size_t kept = 0;
    for (const Candidate candidate : std::span(waiting_).first(std::exchange(waiting_count_, 0))) {
      waiting_[kept] = candidate;
      kept += candidate.key <= probe_.limit ? 1 : 0;
    }
    const std::size_t before = nearest_.size();
    for (const Candidate candidate : std::span(waiting_).first(kept)) {
      const Real* row = tree_.row_at(candidate.position);
      for (std::size_t j = 0; j < tree_.columns; ++j) point_[j] = row[j * leaf_rows];
      nearest_.emplace_back(measure_point(), tree_.indices[candidate.position]);
    }
    const auto in_order = [](const Neighbor& a, const Neighbor& b) { return precedes(a, b); };
    std::sort(nearest_.begin() + before, nearest_.end(), in_order);
    std::inplace_merge(nearest_.begin(), nearest_.begin() + before, nearest_.end(), in_order);
    nearest_.resize(std::min(count_, nearest_.size()));
  }

  [[nodiscard]] double measure_point() const {
    return distance(query_, point_.data(), tree_.columns, metric_);
  }

  const KdTree<Real>& tree_;
  const PairKernels<Real>& kernels_ = kernels().pairs<Real>();
  Metric metric_;
  std::size_t count_;
  std::vector<Real> narrowed_;
  std::vector<double> point_;
  Probe<Real> probe_;

  const double* query_ = nullptr;
  double rounding_ = 0;  // at least the distance from the query to its narrowed form
  double tie_floor_ = 0;
  LowestValues lowest_keys_;
  std::vector<Candidate> waiting_;
  std::size_t waiting_count_ = 0;
  std::vector<Neighbor> nearest_;
  double leaves_visited_ = 0;
  double nodes_visited_ = 0;
};

// Calls use(first, picked, values) with each task's part of `order`, and those rows' values.
template <class Use>
void for_each_part(Job& job, const Features& features, RowList order, int threads, const Use& use) {
  parallel_for(job, (order.size() + queries_per_task - 1) / queries_per_task, threads,
               [&](std::size_t task, int /*worker*/) {
                 const std::size_t first = task * queries_per_task;
                 const RowList picked =
                     order.subspan(first, std::min(queries_per_task, order.size() - first));
                 std::vector<double> values(picked.size() * features.columns());
                 features.read(picked, values.data(), features.columns());
                 use(first, picked, values);
               });
}

// Queries that follow each other then read the same nodes, and take the same branches.
template <class Real>
std::vector<std::int32_t> order_by_leaf(Job& job, const KdTree<Real>& tree, const Features& queries,
                                        int threads) {
  std::vector<std::int32_t> order(queries.rows());
  std::iota(order.begin(), order.end(), 0);
  if (order.size() <= tree.leaves() / 8) return order;
  std::vector<std::uint32_t> reached(order.size());
  for_each_part(job, queries, order, threads,
                [&](std::size_t first, RowList picked, const std::vector<double>& values) {
                  const auto last = static_cast<std::uint32_t>(tree.leaves() - 1);
                  for (std::uint32_t step = std::bit_floor(last); step > 0; step /= 2) {
                    for (std::size_t i = 0; i < picked.size(); ++i) {
                      std::uint32_t& leaf = reached[first + i];
                      const auto [threshold, column] = tree.splits[std::min(leaf + step, last)];
                      const std::uint32_t move = leaf + step <= last ? step : 0;
                      leaf += move * (values[(i * tree.columns) + column] > threshold ? 1 : 0);
                    }
                  }
                });
  std::vector<std::int32_t> starts(tree.leaves() + 1);
  for (const std::uint32_t leaf : reached) ++starts[leaf + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  for (std::int32_t row = 0; row < queries.rows(); ++row) order[starts[reached[row]]++] = row;
  return order;
}

// Only Euclidean distances come from matrix products, and only many queries repay those.
template <class Real>
bool loses_to_pairs(Job& job, const KdTree<Real>& tree, const Features& queries, double power,
                    std::int32_t count) {
  if (power != 2 || queries.rows() < 4 * trial_queries) return false;
  const double pairs_cost = (pairs_cost_per_leaf * static_cast<double>(tree.leaves())) +
                            (pairs_cost_per_neighbor * count);
  const double budget = trial_queries * pairs_cost * sizeof(float) / sizeof(Real);
  TreeSearch<Real> search(tree, power, count);
  std::vector<double> values(tree.columns);
  for (std::int32_t i = 0; i < trial_queries && search.cost() <= budget; ++i) {
    job.checkpoint();
    const std::int32_t row = queries.rows() / trial_queries * i;
    queries.read({&row, 1}, values.data(), queries.columns());
    search.run(values.data());
  }
  return search.cost() > budget;
}

}  // namespace

template <class Real>
bool find_in_tree(Job& job, const KdTree<Real>& tree, const Features& queries, double power,
                  std::int32_t count, double* distances, std::int64_t* indices) {
  require(std::cmp_equal(queries.columns(), tree.columns), "X does not match the training rows.");
  require(count > 0 && std::cmp_less_equal(count, tree.rows), "n_neighbors is out of range.");
  require((power == 1 || power == 2 || power == infinity) && tree.columns < min_long_row,
          "A k-d tree needs few columns, and a power of 1, 2 or infinity.");
  if (loses_to_pairs(job, tree, queries, power, count)) return false;
  const int threads = job.threads_for(queries.rows(), queries_per_task);
  for_each_part(job, queries, order_by_leaf(job, tree, queries, threads), threads,
                [&](std::size_t, RowList picked, const std::vector<double>& values) {
                  TreeSearch<Real> search(tree, power, count);
                  for (std::size_t i = 0; i < picked.size(); ++i) {
                    if (i % 16 == 15) job.checkpoint();
                    std::size_t out = std::size_t{1} * picked[i] * count;
                    for (const Neighbor& neighbor : search.run(&values[i * tree.columns])) {
                      std::tie(distances[out], indices[out]) = neighbor;
                      ++out;
                    }
                  }
                });
  return true;
}

template bool find_in_tree(Job&, const KdTree<float>&, const Features&, double, std::int32_t,
                           double*, std::int64_t*);
template bool find_in_tree(Job&, const KdTree<double>&, const Features&, double, std::int32_t,
                           double*, std::int64_t*);

}  // namespace hornbeam
