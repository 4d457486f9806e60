#pragma once

#include "tree/build/draft.hpp"
#include "tree/build/pieces.hpp"

namespace hornbeam {

// Finishes a multiway draft whose root has the pieces `all`. For C4.5, subtrees that do not cut
// the training error first become leaves. Then, if the settings give a confidence, each split is
// replaced by a leaf or by its heaviest branch where a pessimistic estimate of the errors allows.
Tree prune_by_errors(const Growth& growth, Draft& draft, Pieces& pieces, PieceRange all);

}  // namespace hornbeam
