#pragma once

#include <cstdint>
#include <span>

#include "core/job.hpp"
#include "core/table.hpp"
#include "serving/forest.hpp"

namespace hornbeam {

// Friedman's weighted traversal (2001), summed over the trees. `places` gives each of the forest's
// columns its place in `grid`, or -1: at a split on such a column, a point goes down all branches
// by their training weights. Fills `sums`, points by the task's width.
void partial_dependence(Job& job, const Forest& forest, const Table& grid,
                        std::span<const std::int32_t> places, double* sums);

}  // namespace hornbeam
