#pragma once

#include "core/job.hpp"
#include "core/table.hpp"
#include "serving/forest.hpp"

namespace hornbeam {

// Path-dependent SHAP values (Lundberg et al. 2020), summed over the trees: a column that is left
// out sends a row down all of a split's branches, by their training weights. Fills `values`, rows
// by columns by the task's width.
void shap_values(Job& job, const Forest& forest, const Table& table, double* values);

}  // namespace hornbeam
