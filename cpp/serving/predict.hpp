// Each row's result is summed over the trees in order, so it does not depend on the threads, the
// instruction set or the other rows of the batch.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "core/table.hpp"
#include "serving/ensemble.hpp"

namespace hornbeam {

// By tree, a bit for each row that it drew, and is not to score. Empty if it scores every row.
using InBag = std::vector<std::vector<std::uint64_t>>;

// False for a call so small that finding the number of threads takes longer than they save.
bool may_use_threads(const Forest& forest, const Table& table);

// Fills `scores`, rows by the ensemble's width.
void predict_scores(Job& job, const Ensemble& ensemble, const Table& table, double* scores,
                    const InBag& in_bag = {});

// Fills `classes`, rows by outputs, with the place of each output's highest score; among equals,
// the first. `class_counts` says how many of the scores belong to each output.
void predict_classes(Job& job, const Ensemble& ensemble, const Table& table,
                     std::span<const std::int32_t> class_counts, std::int64_t* classes);

// Fills `leaves`, rows by trees, with the preorder number of each row's leaf. Where a multiway
// tree divides a row, that is the leaf down the heaviest branches.
void find_leaves(Job& job, const Ensemble& ensemble, const Table& table, std::int64_t* leaves);

// Fills `values`, rows by trees, with each regression tree's first output.
void find_leaf_values(Job& job, const Ensemble& ensemble, const Table& table, double* values);

}  // namespace hornbeam
