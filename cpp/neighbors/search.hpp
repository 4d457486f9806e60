// Exact nearest neighbours at the speed of the matrix kernel.
//
// Every pair is first *screened*: its distance is estimated, from centred float32 values where that
// is possible, together with a bound on the estimate's error. Only the rows that could be among the
// nearest are then measured exactly. Equal distances go to the lower index.
#pragma once

#include <cstdint>

#include "core/job.hpp"
#include "dense/features.hpp"
#include "neighbors/distance.hpp"

namespace hornbeam {

struct Points {
  const Features& exact;
  // The same rows, scaled so that their typical distance is near 1. Centred for a Euclidean metric.
  const Features& screened;
};

// Fills both arrays, queries by `count`, nearest first. If `distances` is null, a query's indices
// are in no order, and only the rows that the screen leaves in doubt are measured.
void find_neighbors(Job& job, const Points& rows, const Points& queries, Metric metric,
                    std::int32_t count, double* distances, std::int64_t* indices);

// The same from a table of distances: one array, or a sparse one whose other cells are not
// neighbours. NaN counts as infinity.
void lowest_in_rows(Job& job, const Table& table, std::int32_t count, double* distances,
                    std::int64_t* indices);

}  // namespace hornbeam
