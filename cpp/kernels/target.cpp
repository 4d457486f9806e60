// Compiled once per instruction set. The linker keeps a single copy of any inline function or
// template that two objects share, and might keep the AVX-512 one. So this file exports only its
// table, and nothing that it includes may instantiate a shared template or run at start-up.

#include "kernels/kernels.hpp"
#include "kernels/rows.hpp"
#include "kernels/score.hpp"
#include "kernels/tally.hpp"
#include "kernels/walk.hpp"

namespace hornbeam {
namespace {

template <class Sum>
constexpr SplitKernels<Sum> split_kernels{
    .lanes = lanes<Sum>,
    .tally_pairs = tally_pairs<Sum>,
    .tally_buckets = tally_buckets<Sum>,
    .best_cut = best_cut<Sum>,
    .bound_buckets = bound_buckets<Sum>,
};

}  // namespace

extern constinit const Kernels HORNBEAM_TABLE{
    .instruction_set = HORNBEAM_TARGET,
    .rows = {.gather = gather,
             .place_missing = place_missing,
             .select = select,
             .find_classes = find_classes,
             .partition = partition},
    .counted = split_kernels<std::int32_t>,
    .weighted = split_kernels<std::int64_t>,
    .walk = {.encode_floats = encode<float>, .encode_doubles = encode<double>, .walk = walk},
};

}  // namespace hornbeam
