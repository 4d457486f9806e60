// Bins for a categorical column.
//
// With few categories, each has a bin, and every node orders them afresh. With many, that would
// fit noise. They are then ordered in advance, by a *target statistic*: their rows' mean gradient,
// shrunk towards 0. A training row is binned by the statistic of the rows outside its fold, so that
// its own target never reaches it. A second statistic finds interactions: the gradient's slope
// along the one of the `others` where the categories' slopes differ most. Either way, a split is
// stored as a set of categories.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "boosting/feature.hpp"
#include "boosting/numeric_features.hpp"
#include "boosting/objective.hpp"

namespace hornbeam::boosting {

bool needs_statistic(std::int32_t categories, std::int64_t training_rows);

// One feature, or for each output those statistics that are better than chance.
std::vector<Feature> bin_categorical_column(Job& job, const BinningInput& input,
                                            const Objective& objective, std::int32_t column,
                                            std::int32_t categories,
                                            std::span<const Feature> others);

}  // namespace hornbeam::boosting
