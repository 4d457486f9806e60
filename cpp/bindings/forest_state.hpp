// A forest as named arrays: each of the trees' arrays end to end, and beside each, under
// "<name>_sizes", how much of it belongs to each tree.
#pragma once

#include "bindings/convert.hpp"
#include "serving/forest.hpp"

namespace hornbeam {

py::dict forest_to_arrays(const Forest& forest, int threads);

// Checks everything that it reads.
Forest forest_from_arrays(const Task& task, const py::dict& arrays, int threads);

}  // namespace hornbeam
