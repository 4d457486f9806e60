#include "neighbors/kd_tree.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <numeric>
#include <span>
#include <utility>

#include "core/parallel.hpp"
#include "core/random.hpp"
#include "core/require.hpp"

namespace hornbeam {
namespace {

constexpr double values_per_thread = 10'000;
constexpr std::size_t leaves_per_task = 32;

// The value of some rank, with how many values lie under it.
template <class Real>
struct Ranked {
  Real value;
  std::size_t under;
};

// Quickselect without a branch on the values. It overwrites `spare`, which is twice their size.
template <class Real>
Ranked<Real> select(std::span<const Real> values, std::size_t rank, Real* spare) {
  Real* other = spare + values.size();
  // Pivots from fixed places would take quadratic time on an ordered column, such as a parabola.
  Random random(values.size());
  const auto draw = [&] { return values[random.below(static_cast<std::uint32_t>(values.size()))]; };
  for (std::size_t under = 0;; std::swap(spare, other)) {
    const std::size_t size = values.size();
    const Real a = draw();
    const Real b = draw();
    const Real pivot = std::max(std::min(a, b), std::min(std::max(a, b), draw()));
    std::size_t lower = 0;
    std::size_t higher = 0;
    for (const Real value : values) {
      spare[lower] = spare[size - 1 - higher] = value;
      lower += value < pivot ? 1 : 0;
      higher += value > pivot ? 1 : 0;
    }
    if (rank < under + lower) {
      values = {spare, lower};
    } else if (rank < under + size - higher) {
      return {pivot, under + lower};
    } else {
      values = {spare + size - higher, higher};
      under += size - higher;
    }
  }
}

// One thread's room for splitting rows in place.
template <class Real>
class Splitter {
 public:
  explicit Splitter(KdTree<Real>& tree) : tree_(tree) {}

  // Splits the leaves from `first`, at most twice `step` of them, after `step`.
  void split(std::size_t first, std::size_t step) {
    if (first + step >= tree_.leaves()) return;
    const std::size_t start = first * leaf_rows;
    const std::size_t left = step * leaf_rows;
    const std::size_t size = std::min(2 * left, tree_.rows - start);
    const std::size_t column = most_varied_column(start, size);
    Real* const keys = keys_.reserve((3 * size) + leaf_rows);
    for (std::size_t i = 0; i < size; i += leaf_rows)
      std::copy_n(tree_.row_at(start + i) + (column * leaf_rows), leaf_rows, keys + i);
    const Ranked<Real> median = select<Real>({keys, size}, left, keys + size);
    const Real threshold = median.value;
    tree_.splits[first + step] = {threshold, static_cast<std::int32_t>(column)};

    // The rows on the wrong side: first those on the left, and then as many on the right.
    std::uint32_t* const strays = strays_.reserve(size + 1);
    std::size_t count = 0;
    std::size_t ties = left - median.under;  // that still go left
    const auto list = [&](std::size_t begin, std::size_t end, std::size_t is_left) {
      for (std::size_t i = begin; i < end; ++i) {
        std::size_t goes_left = keys[i] < threshold ? 1 : 0;
        if (keys[i] == threshold && ties > 0) {
          goes_left = 1;
          --ties;
        }
        strays[count] = static_cast<std::uint32_t>(start + i);
        count += goes_left ^ is_left;
      }
    };
    list(0, left, 1);
    list(left, size, 0);
    for (std::size_t i = 0; i < count / 2; ++i) swap_rows(strays[i], strays[(count / 2) + i]);
  }

  void split_fully(std::size_t first, std::size_t step) {
    if (step == 0 || first >= tree_.leaves()) return;
    split(first, step);
    split_fully(first, step / 2);
    split_fully(first + step, step / 2);
  }

 private:
  // By the variance of a few of their leaves.
  [[nodiscard]] std::size_t most_varied_column(std::size_t start, std::size_t size) const {
    const std::size_t leaves = size / leaf_rows;
    const std::size_t step = std::max<std::size_t>(leaves / 4, 1);
    std::size_t best = 0;
    Real most = 0;
    for (std::size_t j = 0; j < tree_.columns; ++j) {
      const Real origin = tree_.row_at(start)[j * leaf_rows];
      std::array<Real, 8> sums{};
      std::array<Real, 8> squares{};
      Real count = 0;
      for (std::size_t leaf = 0; leaf < leaves; leaf += step, count += leaf_rows) {
        const Real* values = tree_.row_at(start + (leaf * leaf_rows)) + (j * leaf_rows);
        for (std::size_t i = 0; i < leaf_rows; i += sums.size()) {
#pragma omp simd
          for (std::size_t lane = 0; lane < sums.size(); ++lane) {
            const Real deviation = values[i + lane] - origin;
            sums[lane] += deviation;
            squares[lane] += deviation * deviation;
          }
        }
      }
      const Real sum = std::reduce(sums.begin(), sums.end());
      const Real spread = std::reduce(squares.begin(), squares.end()) - (sum * sum / count);
      best = spread > most ? j : best;
      most = std::max(most, spread);
    }
    return best;
  }

  void swap_rows(std::size_t a, std::size_t b) {
    Real* const first = tree_.row_at(a);
    Real* const second = tree_.row_at(b);
    for (std::size_t j = 0; j < tree_.columns * leaf_rows; j += leaf_rows)
      std::swap(first[j], second[j]);
    std::swap(tree_.indices[a], tree_.indices[b]);
  }

  KdTree<Real>& tree_;
  Buffer<Real> keys_;
  Buffer<std::uint32_t> strays_;
};

// Calls body(first, end) for runs of the leaves.
template <class Body>
void for_each_run(Job& job, std::size_t leaves, int threads, const Body& body) {
  parallel_for(job, (leaves + leaves_per_task - 1) / leaves_per_task, threads,
               [&](std::size_t task, int /*worker*/) {
                 body(task * leaves_per_task, std::min((task + 1) * leaves_per_task, leaves));
               });
}

// The last leaf is filled up with the last row.
template <class Real>
void read_leaves(KdTree<Real>& tree, const Features& features, std::size_t first, std::size_t end) {
  std::vector<Real> rows(leaf_rows * tree.columns);
  for (std::size_t start = first * leaf_rows; start < end * leaf_rows; start += leaf_rows) {
    for (std::size_t i = start; i < start + leaf_rows; ++i)
      tree.indices[i] = static_cast<std::int32_t>(std::min(i, tree.rows - 1));
    features.read({&tree.indices[start], leaf_rows}, rows.data(), tree.columns);
    Real* const leaf = tree.row_at(start);
    for (std::size_t j = 0; j < tree.columns; ++j) {
      for (std::size_t i = 0; i < leaf_rows; ++i)
        leaf[(j * leaf_rows) + i] = rows[(i * tree.columns) + j];
    }
  }
}

// A missing child lies at infinity.
template <class Real>
typename KdTree<Real>::Level empty_level(std::size_t size, std::size_t columns) {
  return {
      size,
      std::vector<Real>(2 * columns * round_up(static_cast<std::ptrdiff_t>(size), node_children),
                        std::numeric_limits<Real>::infinity()),
      std::vector<std::int32_t>(size)};
}

// Makes a child's box from `count` least and greatest values, whose columns lie `stride` apart.
template <class Real>
void enclose(typename KdTree<Real>::Level& level, std::size_t child, std::size_t columns,
             const Real* lows, const Real* highs, std::size_t stride,
             std::span<const std::int32_t> indices) {
  Real* box =
      &level.boxes[(child / node_children * 2 * columns * node_children) + (child % node_children)];
  for (std::size_t j = 0; j < columns; ++j, box += 2 * node_children) {
    Real least = lows[j * stride];
    Real greatest = highs[j * stride];
#pragma omp simd reduction(min : least) reduction(max : greatest)
    for (std::size_t i = 0; i < indices.size(); ++i) {
      least = std::min(least, lows[(j * stride) + i]);
      greatest = std::max(greatest, highs[(j * stride) + i]);
    }
    box[0] = least;
    box[node_children] = greatest;
  }
  level.lowest_indices[child] = std::ranges::min(indices);
}

}  // namespace

template <class Real>
KdTree<Real>::KdTree(Job& job, const Features& features)
    : rows(features.rows()),
      columns(features.columns()),
      splits((rows + leaf_rows - 1) / leaf_rows) {
  require(rows > 0, "A k-d tree needs rows.");
  values.reserve(leaves() * leaf_rows * columns);
  indices.reserve(leaves() * leaf_rows);
  const int threads = job.threads_for(static_cast<double>(rows * columns), values_per_thread);
  for_each_run(job, leaves(), threads, [&](std::size_t first, std::size_t end) {
    read_leaves(*this, features, first, end);
  });

  // Level by level, until there are subtrees enough for the threads, each small enough for a cache.
  std::vector<Splitter<Real>> splitters;
  splitters.reserve(threads);
  for (int i = 0; i < threads; ++i) splitters.emplace_back(*this);
  for (std::size_t step = std::bit_floor(leaves() - 1); step > 0; step /= 2) {
    const std::size_t tasks = (leaves() + (2 * step) - 1) / (2 * step);
    const bool is_last = step <= 256 && std::cmp_greater_equal(tasks, 4 * threads);
    job.checkpoint();
    parallel_for(job, tasks, threads, [&](std::size_t task, int worker) {
      if (is_last) return splitters[worker].split_fully(2 * step * task, step);
      splitters[worker].split(2 * step * task, step);
    });
    if (is_last) break;
  }

  levels.push_back(empty_level<Real>(leaves(), columns));
  for_each_run(job, leaves(), threads, [&](std::size_t first, std::size_t end) {
    for (std::size_t leaf = first; leaf < end; ++leaf) {
      const std::size_t start = leaf * leaf_rows;
      enclose(levels[0], leaf, columns, row_at(start), row_at(start), leaf_rows,
              {&indices[start], std::min(leaf_rows, rows - start)});
    }
  });
  while (levels.back().size > node_children) {
    const Level& below = levels.back();
    Level level = empty_level<Real>((below.size + node_children - 1) / node_children, columns);
    for (std::size_t node = 0; node < level.size; ++node) {
      const std::size_t first = node * node_children;
      const Real* boxes = &below.boxes[2 * columns * first];
      enclose(level, node, columns, boxes, boxes + node_children, 2 * node_children,
              {&below.lowest_indices[first], std::min(node_children, below.size - first)});
    }
    levels.push_back(std::move(level));
  }
}

template struct KdTree<float>;
template struct KdTree<double>;

}  // namespace hornbeam
