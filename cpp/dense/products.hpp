// Sums over the rows of dense Features, in double precision. `weights` go with `picked`.
#pragma once

#include <span>
#include <vector>

#include "core/job.hpp"
#include "dense/features.hpp"

namespace hornbeam {

// Four rows, each with a number per column, as in ColumnSums.
std::vector<double> column_sums(Job& job, const Features& features, RowList picked,
                                std::span<const double> weights);

// Each picked row's sum of squares.
std::vector<double> squared_norms(Job& job, const Features& features, RowList picked);

// [X 1 T]' diag(weights) [X 1 T], where T has some targets for each picked row. The weights and the
// targets may be empty. With `single`, the products within each few thousand rows are added in
// float32, which takes half the time.
std::vector<double> gram(Job& job, const Features& features, RowList picked,
                         std::span<const double> weights, std::span<const double> targets,
                         bool single);

// targets' X, or the same for the squares of X. `targets` has `width` numbers for each picked row.
std::vector<double> project(Job& job, const Features& features, RowList picked,
                            std::span<const double> targets, std::int32_t width, bool squared);

// In one pass, R' diag(weights) [X 1], where R is the residuals T - [X 1] C' and then a column of
// ones. `coefficients` is C, with a row for each target.
std::vector<double> project_residuals(Job& job, const Features& features, RowList picked,
                                      std::span<const double> weights,
                                      std::span<const double> targets,
                                      std::span<const double> coefficients);

// X X' for the picked rows of a scaled table. `single` is as for `gram`, but by columns.
std::vector<double> row_products(Job& job, const Table& table, Scaling scaling, RowList picked,
                                 bool single);

}  // namespace hornbeam
