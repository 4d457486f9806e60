// Each row's result is summed over the trees in order, so it does not depend on the threads, the
// instruction set or the other rows of the batch.
#pragma once

#include <cstdint>
#include <span>

#include "core/job.hpp"
#include "core/table.hpp"
#include "forest/sampling.hpp"
#include "serving/forest.hpp"

namespace hornbeam {

// Soft adds a leaf's class shares; hard adds 1 for its heaviest class. Means are simply added.
enum class Voting : std::uint8_t { soft, hard };

// Throws unless the task's trees can read the table.
void check(const Table& table, const Task& task);

// Fills `tallies`, rows by the task's width, with sums over all trees. Each counts once, or as much
// as its entry in `tree_weights`.
void tally(Job& job, const Forest& forest, const Table& table, Voting voting,
           std::span<const double> tree_weights, double* tallies);

// The same for the training table, over the trees that did not draw each row. `voters` gets their
// number.
void tally_out_of_bag(Job& job, const Forest& forest, const Table& table, Voting voting,
                      const Sampler& sampler, std::span<const std::uint32_t> seeds, double* tallies,
                      std::int64_t* voters);

// Fills `leaves`, rows by trees, with the preorder number of each row's leaf. Where a multiway
// tree divides a row, that is the leaf down the heaviest branches.
void find_leaves(Job& job, const Forest& forest, const Table& table, std::int64_t* leaves);

// Fills `means`, rows by trees, with each regression tree's first output.
void find_means(Job& job, const Forest& forest, const Table& table, double* means);

}  // namespace hornbeam
