// The leaves of an isolation tree (Liu, Ting and Zhou 2008).
#pragma once

#include <cstdint>
#include <numbers>
#include <vector>

#include "kernels/logarithm.hpp"
#include "tree/model/tree.hpp"

namespace hornbeam {

// The splits that it takes, on average, to isolate one of this many rows.
inline double expected_path_length(std::int64_t rows) {
  if (rows <= 2) return rows == 2 ? 1 : 0;
  const auto others = static_cast<double>(rows - 1);
  return 2 * (natural_logarithm(others) + std::numbers::egamma - (others / (others + 1)));
}

// Makes each leaf predict its depth, plus the splits that its rows would still need.
inline Tree with_path_lengths(Tree tree) {
  std::vector<std::int32_t> depths(tree.columns.size() + 1);  // a stack, of the nodes yet to come
  std::size_t top = 0;
  std::size_t leaf = 0;
  for (const std::int32_t column : tree.columns) {
    const std::int32_t depth = depths[top];
    if (column != Tree::leaf) {
      depths[top] = depths[top + 1] = depth + 1;
      ++top;
      continue;
    }
    tree.leaves.means[leaf] = depth + expected_path_length(tree.leaves.rows[leaf]);
    ++leaf;
    --top;
  }
  return tree;
}

}  // namespace hornbeam
