// Compiled once per instruction set. The linker keeps a single copy of any inline function or
// template that two objects share, and might keep the AVX-512 one. So this file exports only its
// table, and nothing that it includes may instantiate a shared template or run at start-up.

#include "kernels/backbones.hpp"
#include "kernels/batches.hpp"
#include "kernels/bfloat16.hpp"
#include "kernels/bins.hpp"
#include "kernels/columns.hpp"
#include "kernels/histograms.hpp"
#include "kernels/kd_nodes.hpp"
#include "kernels/kernels.hpp"
#include "kernels/left_sums.hpp"
#include "kernels/matrix.hpp"
#include "kernels/objectives.hpp"
#include "kernels/pairs.hpp"
#include "kernels/rows.hpp"
#include "kernels/scans.hpp"
#include "kernels/score.hpp"
#include "kernels/smo.hpp"
#include "kernels/streams.hpp"
#include "kernels/units.hpp"
#include "kernels/update.hpp"
#include "kernels/walk.hpp"

namespace hornbeam {
namespace {

template <class Sum>
constexpr SplitKernels<Sum> split_kernels{
    .lanes = lanes<Sum>,
    .sum_by_pairs = sum_by_pairs<Sum>,
    .sum_by_buckets = sum_by_buckets<Sum>,
    .best_split = best_split<Sum>,
    .bound_buckets = bound_buckets<Sum>,
};

template <class Real>
constexpr DenseKernels<Real> dense_kernels{
    .multiply = multiply<Real>,
    .dot_rows = dot_rows<Real>,
    .transpose = transpose<Real>,
    .add_scaled = add_scaled<Real>,
    .multiply_sparse = multiply_sparse<Real>,
    .scatter_sparse = scatter_sparse<Real>,
    .activate = activate<Real>,
    .derive = derive<Real>,
    .finish = finish<Real>,
    .best_columns = best_columns<Real>,
    .differentiate = differentiate<Real>,
    .update = update<Real>,
    .standardise_floats = standardise<float, Real>,
    .standardise_doubles = standardise<double, Real>,
    .standardise_bytes = standardise<std::uint8_t, Real>,
};

template <class Real>
constexpr PairKernels<Real> pair_kernels{
    .apply_kernel = apply_kernel<Real>,
    .optimise_pairs = optimise_pairs<Real>,
    .add_powers = add_powers<Real>,
    .sift = sift<Real>,
    .squared_distance = squared_distance<Real>,
    .measure_boxes = measure_boxes<Real>,
    .measure_leaf = measure_leaf<Real>,
};

template <class Real>
constexpr BackboneKernels<Real> backbone_kernels{
    .pool = pool<Real>,
    .unpool = unpool<Real>,
    .add_patches = add_patches<Real>,
    .lstm_forward = lstm_forward<Real>,
    .lstm_backward = lstm_backward<Real>,
};

}  // namespace

extern constinit const Kernels HORNBEAM_TABLE{
    .instruction_set = HORNBEAM_TARGET,
    .rows = {.lanes = key_lanes,
             .gather = gather,
             .place_missing = place_missing,
             .value_range = value_range,
             .take_sides = take_sides,
             .count_places = count_places,
             .select = select,
             .find_classes = find_classes,
             .partition = partition},
    .counted = split_kernels<std::int32_t>,
    .weighted = split_kernels<std::int64_t>,
    .batches = {.split_ranks = split_ranks, .split_categories = split_categories},
    .walk = {.encode_floats = encode<float>,
             .encode_doubles = encode<double>,
             .find_masks = find_masks,
             .walk = walk<Splits::numbers>,
             .walk_categories = walk<Splits::categories>,
             .walk_sets = walk<Splits::sets>},
    .floats = dense_kernels<float>,
    .doubles = dense_kernels<double>,
    .bfloat16 = bfloat16_kernels,
    .add_column_sums = add_column_sums,
    .dot_floats = dot_runs<float, double>,
    .dot_doubles = dot_runs<double, double>,
    .dot_floats_by_floats = dot_runs<float, float>,
    .scans = {.are_finite_floats = are_finite<std::uint32_t, 23>,
              .are_finite_doubles = are_finite<std::uint64_t, 52>,
              .are_indices = are_indices},
    .float_pairs = pair_kernels<float>,
    .double_pairs = pair_kernels<double>,
    .float_backbones = backbone_kernels<float>,
    .double_backbones = backbone_kernels<double>,
    .streams = {.add_moments = add_moments,
                .log_posteriors = log_posteriors,
                .step_linear = step_linear,
                .sum_linear = sum_linear,
                .sum_excess = sum_excess},
    .bins = {.bin_floats = bin_values<float>,
             .bin_doubles = bin_values<double>,
             .round_up = round_up_to_floats,
             .test_sets = test_sets,
             .sweep = sweep_bytes,
             .add_leaf_values = add_leaf_values},
    .boosting = {.differentiate = differentiate_loss,
                 .sum_losses = sum_losses,
                 .normalise = normalise_softmax,
                 .quantise = quantise,
                 .unpack = unpack_words<false>,
                 .unpack_cumulative = unpack_words<true>,
                 .add_to_bin = add_to_bin,
                 .combine = combine_histograms,
                 .score_splits = score_splits,
                 .partition = partition_by_bin},
};

}  // namespace hornbeam
