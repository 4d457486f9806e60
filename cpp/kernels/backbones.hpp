// Pooling and LSTM cells. BackboneKernels in backbone_types.hpp states what each does.
#pragma once

#include "kernels/backbone_types.hpp"
#include "kernels/functions.hpp"
#include "kernels/units.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

// Calls visit(corners, choice, cell) for each vector of each cell. A corner outside the image is
// the one beside it again.
template <class Real, class Visit>
void for_each_cell(const Pooling<Real>& pooling, Visit visit) {
  const auto [pixels, stride, count, channels] = pooling.pixels;
  const std::ptrdiff_t pitch = pooling.pitch * stride;
  Real* choices = pooling.choices;
  for (std::int32_t y = 0, height = pooling.height; y < height; y += 2) {
    Real* cell = pooling.cells + (y / 2 * pooling.cell_pitch);
    const std::ptrdiff_t down = y + 1 < height ? pitch : 0;
    for (std::int32_t x = 0, width = pooling.width; x < width; x += 2) {
      const std::ptrdiff_t right = x + 1 < width ? stride : 0;
      for (std::int32_t j = 0; j < channels; j += lanes<Real>) {
        Real* first = pixels + (y * pitch) + (x * stride) + j;
        Real* const corners[] = {first, first + right, first + down, first + down + right};
        visit(corners, choices + j, cell + j);
      }
      choices += stride;
      cell += channels;
    }
  }
}

// Spare lanes are 0. They spill onto cells that are written later, or onto the border.
template <class Real>
void pool(const Pooling<Real>& pooling) {
  for_each_cell(pooling, [](Real* const* corners, Real* choice, Real* cell) {
    Vector<Real> best{};
    Vector<Real> winner = broadcast(Real{-1});
    for (int i = 0; i < 4; ++i) {
      const Vector<Real> pixel = load(corners[i]);
      winner = pixel > best ? broadcast(static_cast<Real>(i)) : winner;
      best = max(best, pixel);
    }
    store(choice, winner);
    store(cell, best);
  });
}

template <class Real>
void unpool(const Pooling<Real>& pooling) {
  for_each_cell(pooling, [](Real* const* corners, const Real* choice, const Real* cell) {
    const Vector<Real> winner = load(choice);
    const Vector<Real> delta = load(cell);
    // Backwards, because of two that are the same pixel only the first can have won.
    for (int i = 3; i >= 0; --i)
      store(corners[i], winner == static_cast<Real>(i) ? delta : Vector<Real>{});
  });
}

template <class Real>
void add_patches(const Matrix<const Real>& patches, std::int32_t runs, Real* image,
                 std::ptrdiff_t step, std::ptrdiff_t pitch) {
  const auto [data, stride, rows, columns] = patches;
  const std::int32_t length = columns / runs;
  for (std::ptrdiff_t i = 0; i < rows; ++i) {
    for (std::ptrdiff_t run = 0; run < runs; ++run) {
      const Real* from = data + (i * stride) + (run * length);
      Real* to = image + (i * step) + (run * pitch);
      for (std::int32_t j = 0; j < length; j += lanes<Real>)
        store(to + j, load(to + j) + first_lanes<Real>(load(from + j), length - j));
    }
  }
}

template <class Real>
[[gnu::flatten]] void lstm_forward(const LstmStep<Real>& step) {
  const auto [sums, units, stride, gates, before, after, hidden] = step;
  // In two passes, so that the second's long chain does not wait for the first's.
  for (std::ptrdiff_t i = 0; i < sums.rows; ++i) {
    Real* saved = gates + (i * lstm_saved * stride);
    for (std::int32_t j = 0; j < units; j += lanes<Real>) {
      const Real* gate_sums = sums.data + (i * sums.stride) + j;
      const Vector<Real> input = logistic(load(gate_sums));
      const Vector<Real> forget = logistic(load(gate_sums + units));
      const Vector<Real> candidate = hyperbolic_tangent(load(gate_sums + (2 * units)));
      store(saved + j, input);
      store(saved + stride + j, forget);
      store(saved + (2 * stride) + j, candidate);
      store(saved + (3 * stride) + j, logistic(load(gate_sums + (3 * units))));
      const Vector<Real> memory = (forget * load(before + (i * stride) + j)) + (input * candidate);
      store(after + (i * stride) + j, first_lanes<Real>(memory, units - j));
    }
  }
  for (std::ptrdiff_t i = 0; i < sums.rows; ++i) {
    Real* saved = gates + (i * lstm_saved * stride);
    for (std::int32_t j = 0; j < units; j += lanes<Real>) {
      const Vector<Real> squashed = hyperbolic_tangent(load(after + (i * stride) + j));
      store(saved + (4 * stride) + j, squashed);
      store(hidden + (i * stride) + j, load(saved + (3 * stride) + j) * squashed);
    }
  }
}

template <class Real>
[[gnu::flatten]] void lstm_backward(const LstmStep<Real>& step) {
  const auto [sums, units, stride, gates, before, after, hidden] = step;
  for (std::ptrdiff_t i = 0; i < sums.rows; ++i) {
    // From the end, so that a last vector's spare lanes are overwritten by the next gate's first.
    for (std::int32_t j = (units - 1) / lanes<Real> * lanes<Real>; j >= 0; j -= lanes<Real>) {
      const Real* saved = gates + (i * lstm_saved * stride) + j;
      const std::ptrdiff_t at = (i * stride) + j;
      const Vector<Real> input = load(saved);
      const Vector<Real> forget = load(saved + stride);
      const Vector<Real> candidate = load(saved + (2 * stride));
      const Vector<Real> output = load(saved + (3 * stride));
      const Vector<Real> squashed = load(saved + (4 * stride));
      const Vector<Real> delta = first_lanes<Real>(load(hidden + at), units - j);
      const Vector<Real> memory = load(after + at) + (delta * output * (1 - (squashed * squashed)));
      store(after + at, memory * forget);
      Real* gate_sums = sums.data + (i * sums.stride) + j;
      store(gate_sums, memory * candidate * input * (1 - input));
      store(gate_sums + units, memory * load(before + at) * forget * (1 - forget));
      store(gate_sums + (2 * units), memory * input * (1 - (candidate * candidate)));
      store(gate_sums + (3 * units), delta * squashed * output * (1 - output));
    }
  }
}

}  // namespace
}  // namespace hornbeam
