#pragma once

#include <cstdint>

#include "kernels/backbone_types.hpp"
#include "kernels/batch_types.hpp"
#include "kernels/bin_types.hpp"
#include "kernels/boosting_types.hpp"
#include "kernels/dense_types.hpp"
#include "kernels/pair_types.hpp"
#include "kernels/split_types.hpp"
#include "kernels/stream_types.hpp"
#include "kernels/walk_types.hpp"

namespace hornbeam {

// The hot loops as compiled for one instruction set.
struct Kernels {
  const char* instruction_set;
  RowKernels rows;
  SplitKernels<std::int32_t> counted;
  SplitKernels<std::int64_t> weighted;
  BatchKernels batches;
  WalkKernels walk;
  DenseKernels<float> floats;
  DenseKernels<double> doubles;
  Bfloat16Kernels bfloat16;
  AddColumnSums add_column_sums;
  DotRuns<double> dot_floats;
  DotRuns<double> dot_doubles;
  DotRuns<float> dot_floats_by_floats;
  ScanKernels scans;
  PairKernels<float> float_pairs;
  PairKernels<double> double_pairs;
  BackboneKernels<float> float_backbones;
  BackboneKernels<double> double_backbones;
  StreamKernels streams;
  BinKernels bins;
  BoostingKernels boosting;

  template <class Real>
  [[nodiscard]] const BackboneKernels<Real>& backbones() const {
    if constexpr (sizeof(Real) == sizeof(float)) {
      return float_backbones;
    } else {
      return double_backbones;
    }
  }

  template <class Real>
  [[nodiscard]] const PairKernels<Real>& pairs() const {
    if constexpr (sizeof(Real) == sizeof(float)) {
      return float_pairs;
    } else {
      return double_pairs;
    }
  }

  template <class Real>
  [[nodiscard]] const DenseKernels<Real>& dense() const {
    if constexpr (sizeof(Real) == sizeof(float)) {
      return floats;
    } else {
      return doubles;
    }
  }
};

// The table in use: the widest that the processor runs, unless another was chosen.
const Kernels& kernels();

}  // namespace hornbeam
