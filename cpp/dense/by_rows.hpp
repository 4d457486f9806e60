#pragma once

#include "core/job.hpp"
#include "core/table.hpp"

namespace hornbeam {

// Copies a dense table into one array in C order. `dtype` is f32, f64, or that of every column.
void copy_by_rows(Job& job, const Table& table, Dtype dtype, void* out);

}  // namespace hornbeam
