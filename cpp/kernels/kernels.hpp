#pragma once

#include <cstdint>

#include "kernels/split_types.hpp"
#include "kernels/walk_types.hpp"

namespace hornbeam {

// The hot loops as compiled for one instruction set.
struct Kernels {
  const char* instruction_set;
  RowKernels rows;
  SplitKernels<std::int32_t> counted;
  SplitKernels<std::int64_t> weighted;
  WalkKernels walk;
};

// The table in use: the widest that the processor runs, unless another was chosen.
const Kernels& kernels();

}  // namespace hornbeam
