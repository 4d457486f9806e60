#pragma once

#include "core/job.hpp"
#include "dense/features.hpp"
#include "dense/predictions.hpp"
#include "network/network.hpp"

namespace hornbeam {

// If no rows are picked, all are.
template <class Real>
void predict(Job& job, const Network<Real>& network, const Features& features, RowList picked,
             const Predictions& predictions);

}  // namespace hornbeam
