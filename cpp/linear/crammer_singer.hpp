// The multiclass support vector machine of Crammer and Singer (2001), by block coordinate ascent on
// its dual (Keerthi et al. 2008).
//
// Each row spreads its cost over the classes, at first all on its own. Class k's coefficients are
// the sum of the rows, each times what it has moved away from k, or minus what it has moved to k.
// A visit moves the cost towards the classes whose scores are too high.
#pragma once

#include <cstdint>
#include <span>

#include "linear/margins.hpp"

namespace hornbeam {

// The coefficients come class by class, each ending with the constant's. A step is ten visits
// for each row, and the tolerance bounds the duality gap as a fraction of the objective.
//
// Huge columns would stall the ascent, so the features have been multiplied by `factors`. That
// would raise their penalty. The excess is therefore measured from the coefficients of the round
// before, as in a proximal point method, and vanishes at the optimum.
MarginFit fit_crammer_singer(Job& job, const Features& features, std::span<const double> factors,
                             std::span<const std::int32_t> labels, std::int32_t classes,
                             std::span<const double> costs, const MarginSettings& settings,
                             Random random);

}  // namespace hornbeam
