#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "data/training_set.hpp"
#include "forest/packed_tree.hpp"
#include "forest/sampling.hpp"
#include "tree/settings.hpp"
#include "tree/tree.hpp"

namespace hornbeam {

// One or more trees. They never change, so forests can share them.
struct Forest {
  Task task;
  std::vector<std::shared_ptr<const PackedTree>> trees;
};

// Grows one tree per seed. The job's progress counts trees.
Forest grow_forest(Job& job, const TrainingSet& data, const Sampler& sampler,
                   const TreeSettings& settings, std::span<const std::uint32_t> seeds);

}  // namespace hornbeam
