// Rebuilds, from the leaves, the statistics of every node.
#pragma once

#include <cstdint>
#include <vector>

#include "core/job.hpp"
#include "tree/tree.hpp"

namespace hornbeam {

// By node, in preorder, with scikit-learn's markers for what a leaf lacks.
struct Description {
  std::vector<std::int64_t> left;
  std::vector<std::int64_t> right;
  std::vector<std::int64_t> columns;
  std::vector<double> thresholds;
  std::vector<std::uint8_t> missing_left;
  std::vector<std::int64_t> rows;
  std::vector<double> weights;
  std::vector<double> impurities;

  std::int64_t depth = 0;
  std::vector<double> importances;  // by column; they add up to 1, or are all 0
};

// `values`, unless null, receives each node's class shares or its mean.
Description describe(Job& job, const Tree& tree, const Task& task, double* values);

}  // namespace hornbeam
