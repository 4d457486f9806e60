#pragma once

#include "core/job.hpp"
#include "data/features.hpp"
#include "network/network.hpp"

namespace hornbeam {

// Fills `out`, rows by outputs, with predictions. If no rows are picked, all are.
template <class Real, class Out>
void predict(Job& job, const Network<Real>& network, const Features& features, RowList picked,
             Out* out);

}  // namespace hornbeam
