// Each row's result is summed over the trees in order, so it does not depend on the threads, the
// instruction set or the other rows of the batch.
#pragma once

#include <cstdint>
#include <span>

#include "core/job.hpp"
#include "core/table.hpp"
#include "forest/forest.hpp"
#include "forest/sampling.hpp"

namespace hornbeam {

// Soft adds a leaf's class shares; hard adds 1 for its heaviest class. Means are simply added.
enum class Voting : std::uint8_t { soft, hard };

// The width of a row of tallies.
inline std::int32_t tally_width(const Task& task) { return task.classes > 0 ? task.classes : 1; }

// Fills `tallies`, rows by tally_width, with sums over all trees.
void tally(Job& job, const Forest& forest, const Table& table, Voting voting, double* tallies);

// The same for the training table, over the trees that did not draw each row. `voters` gets their
// number.
void tally_out_of_bag(Job& job, const Forest& forest, const Table& table, Voting voting,
                      const Sampler& sampler, std::span<const std::uint32_t> seeds, double* tallies,
                      std::int64_t* voters);

// Fills `leaves`, rows by trees, with the preorder number of each row's leaf.
void find_leaves(Job& job, const Forest& forest, const Table& table, std::int64_t* leaves);

}  // namespace hornbeam
