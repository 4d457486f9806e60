#pragma once

#include "tree/model/growing_tree.hpp"
#include "tree/split/fractional_rows.hpp"

namespace hornbeam {

// Finishes a multiway tree whose root has the rows `all`. For C4.5, subtrees that do not lower the
// training error first become leaves. Then, if the settings give a confidence, each split is
// replaced by a leaf or by its heaviest branch where a pessimistic estimate of the errors allows.
Tree prune_by_errors(const BuildContext& context, GrowingTree& growing, FractionalRows& fractional,
                     RowRange all);

}  // namespace hornbeam
