// What convolutional and recurrent layers hand to their kernels. Plain aggregates: see target.cpp.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/dense_types.hpp"

namespace hornbeam {

// ReLU and 2 by 2 max pooling of one image. An odd last row or column is pooled alone.
template <class Real>
struct Pooling {
  Matrix<Real> pixels;  // by pixel and channel; an image row takes `pitch` of these rows
  std::int32_t pitch;
  std::int32_t height;
  std::int32_t width;
  Real* choices;  // by cell, with the pixels' stride: which pixel won, or -1 if none was above 0
  Real* cells;    // with no padding between channels
  std::ptrdiff_t cell_pitch;  // in numbers
};

// One step of an LSTM for some sequences. All but `sums` have one stride, and are padded.
template <class Real>
struct LstmStep {
  Matrix<Real> sums;  // of the input, forget, candidate and output gates, side by side
  std::int32_t units;
  std::ptrdiff_t stride;
  Real* gates;         // by sequence: the four gates' values, and tanh of the memory
  const Real* before;  // the memory
  Real* after;         // forward, the memory; backward, its deltas, which are updated
  Real* hidden;        // forward, the output; backward, its deltas
};

constexpr std::int32_t lstm_saved = 5;

template <class Real>
struct BackboneKernels {
  void (*pool)(const Pooling<Real>& pooling);
  // `cells` hold deltas, and the pixels inside the image get theirs.
  void (*unpool)(const Pooling<Real>& pooling);

  // Row i of `patches` is `runs` runs. Run r is added to image + i * step + r * pitch.
  void (*add_patches)(const Matrix<const Real>& patches, std::int32_t runs, Real* image,
                      std::ptrdiff_t step, std::ptrdiff_t pitch);

  void (*lstm_forward)(const LstmStep<Real>& step);
  // Replaces the sums by their deltas. Their rows need a spare vector at the end.
  void (*lstm_backward)(const LstmStep<Real>& step);
};

}  // namespace hornbeam
