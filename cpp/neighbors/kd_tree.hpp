// Exact nearest neighbours in few dimensions, under the powers 1, 2 and infinity.
//
// Rows are split in two again and again, on the column in which they vary most, down to *leaves* of
// `leaf_rows`. Each split falls on a multiple of the largest power of two that it can, so every
// leaf but the last is full and the tree needs no links. The search takes four levels of splits at
// once: a *node* has the boxes of its `node_children`, which a kernel measures together.
//
// A *key* is a distance before its root is taken. Keys are computed in Real and only screen the
// rows, as in search.hpp, so the result is the same as that of the search over all pairs.
#pragma once

#include <cstdint>
#include <vector>

#include "core/buffer.hpp"
#include "core/job.hpp"
#include "dense/features.hpp"

namespace hornbeam {

// Real must hold the rows' values exactly.
template <class Real>
struct KdTree {
  struct Split {
    Real threshold = 0;
    std::int32_t column = 0;
  };

  // The children of all nodes at one height, of which the lowest are the leaves.
  struct Level {
    std::size_t size;
    std::vector<Real> boxes;  // by node, column, end (least or greatest) and child
    std::vector<std::int32_t> lowest_indices;
  };

  std::size_t rows;
  std::size_t columns;
  Buffer<Real> values;           // by leaf, column and row
  Buffer<std::int32_t> indices;  // of the rows, leaf by leaf
  std::vector<Split> splits;     // by the first leaf on their right
  std::vector<Level> levels;     // the last has the root's children

  KdTree(Job& job, const Features& features);

  [[nodiscard]] std::size_t leaves() const { return splits.size(); }

  // Where the first column of the row at this position is. The others follow `leaf_rows` apart.
  [[nodiscard]] Real* row_at(std::size_t position) const {
    return &values[(position / leaf_rows * leaf_rows * columns) + (position % leaf_rows)];
  }
};

// Fills both arrays, queries by `count`, nearest first. Returns false, with them unfinished, if a
// few queries show that the search over all pairs would be quicker.
template <class Real>
bool find_in_tree(Job& job, const KdTree<Real>& tree, const Features& queries, double power,
                  std::int32_t count, double* distances, std::int64_t* indices);

}  // namespace hornbeam
