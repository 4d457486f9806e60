#pragma once

#include "core/job.hpp"
#include "core/table.hpp"
#include "serving/ensemble.hpp"

namespace hornbeam {

// Path-dependent SHAP values (Lundberg et al. 2020) of the ensemble's scores: a column that is left
// out sends a row down all of a split's branches, by their training weights. Fills `values`, rows
// by columns by the ensemble's width.
void shap_values(Job& job, const Ensemble& ensemble, const Table& table, double* values);

}  // namespace hornbeam
