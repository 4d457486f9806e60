// What a forest learns from the training rows that each tree did not draw.
#pragma once

#include <cstdint>
#include <span>

#include "core/job.hpp"
#include "core/table.hpp"
#include "forest/sampling.hpp"
#include "serving/ensemble.hpp"

namespace hornbeam {

// Fills `scores` as predict_scores does, and `voters` with the number of trees behind each row's.
void predict_out_of_bag(Job& job, const Ensemble& ensemble, const Table& table,
                        const Sampler& sampler, std::span<const std::uint32_t> seeds,
                        double* scores, std::int64_t* voters);

// Breiman's importance: how much each tree's loss on the rows that it did not draw rises when one
// column is shuffled among them. The loss is the error rate or the mean squared error.
//
// `targets` has, row by row, each output's value or class, numbered as in the trees. `weights`
// is empty or by row. Fills `rises`, trees by columns; NaN for a tree that drew every row.
void permutation_importances(Job& job, const Forest& forest, const Table& table,
                             std::span<const double> targets, std::span<const double> weights,
                             const Sampler& sampler, std::span<const std::uint32_t> seeds,
                             double* rises);

}  // namespace hornbeam
