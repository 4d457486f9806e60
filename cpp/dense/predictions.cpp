#include "dense/predictions.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/finite.hpp"
#include "core/require.hpp"
#include "kernels/kernels.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {
namespace {

template <class Real, class Out>
void copy_rows(const Matrix<Real>& from, Out* to) {
  if (from.stride == from.columns) {
    std::copy_n(from.data, from.rows * from.stride, to);
    return;
  }
  for (std::ptrdiff_t i = 0; i < from.rows; ++i)
    std::copy_n(from.data + (i * from.stride), from.columns, to + (i * from.columns));
}

void apply_line(const double* line, std::ptrdiff_t rows, std::ptrdiff_t columns, double* values) {
  for (std::ptrdiff_t k = 0; line != nullptr && k < columns; ++k) {
    const double offset = line[k];
    const double scale = line[columns + k];
    for (std::ptrdiff_t i = 0; i < rows; ++i)
      values[(i * columns) + k] = (values[(i * columns) + k] * scale) + offset;
  }
}

template <class Real>
void write_mixture_means(const Matrix<Real>& scores, std::ptrdiff_t components,
                         std::ptrdiff_t targets, double* to) {
  // The weights go by component, so that the loops over rows are long.
  const std::ptrdiff_t rows = scores.rows;
  std::vector<double> room((components + 1) * rows);
  const std::span weights = std::span(room).first(components * rows);
  for (std::ptrdiff_t i = 0; i < rows; ++i) {
    const Real* row = scores.data + (i * scores.stride);
    Real top = row[0];
    for (std::ptrdiff_t k = 1; k < components; ++k) top = std::max(top, row[k]);
    for (std::ptrdiff_t k = 0; k < components; ++k)
      weights[(k * rows) + i] = static_cast<double>(row[k]) - top;
  }
  exponentiate(weights);
  double* totals = room.data() + weights.size();
  std::fill_n(to, rows * targets, 0.0);
  for (std::ptrdiff_t k = 0; k < components; ++k) {
    const double* weight = &weights[k * rows];
    for (std::ptrdiff_t i = 0; i < rows; ++i) totals[i] += weight[i];
    for (std::ptrdiff_t j = 0; j < targets; ++j) {
      const Real* means = scores.data + components + (k * targets) + j;
      for (std::ptrdiff_t i = 0; i < rows; ++i)
        to[(i * targets) + j] += weight[i] * means[i * scores.stride];
    }
  }
  for (std::ptrdiff_t j = 0; j < targets; ++j) {
    for (std::ptrdiff_t i = 0; i < rows; ++i) to[(i * targets) + j] /= totals[i];
  }
}

// The kernel's exponential stops short of 0.
double zero_if_tiny(double value) { return value < 1e-300 ? 0 : value; }

void normalise(double* row, std::int32_t columns) {
  const double total = std::reduce(row, row + columns);
  for (std::int32_t k = 0; k < columns; ++k) row[k] /= total;
}

template <class Real>
void write_probabilities(const Matrix<Real>& outputs, double* to) {
  if (outputs.columns > 1) {
    copy_rows(outputs, to);
    for (std::ptrdiff_t i = 0; i < outputs.rows; ++i)
      normalise(to + (i * outputs.columns), outputs.columns);
    return;
  }
  for (std::ptrdiff_t i = 0; i < outputs.rows; ++i) {
    to[(2 * i) + 1] = outputs.data[i * outputs.stride];
    to[2 * i] = 1 - to[(2 * i) + 1];
  }
}

}  // namespace

template <class Real>
void Predictions::write(const Matrix<Real>& scores, std::int64_t first_row) const {
  const DenseKernels<Real>& dense = kernels().dense<Real>();
  const auto [values, stride, rows, columns] = scores;
  if (output != Output::linear) dense.finish(output, scores);
  // A finite sum of squares is the quicker test.
  const auto size = static_cast<std::int32_t>(std::min<std::ptrdiff_t>(rows * stride, 1 << 30)) /
                    line_size<Real> * line_size<Real>;
  Real squares = 0;
  dense.dot_rows({values, 0, 1, size}, values, 0, &squares, 0);
  const std::ptrdiff_t tested = std::isfinite(squares) ? size : 0;
  constexpr auto overflow = "A prediction overflowed: X has values too large for this model.";
  require(all_finite<Real>(values + tested, (rows * stride) - tested), overflow);
  const std::int64_t first = first_row * width(columns);
  switch (wanted) {
    case Wanted::outputs:
    case Wanted::means: {
      double* to = static_cast<double*>(data) + first;
      if (wanted == Wanted::means && components > 0) {
        write_mixture_means(scores, components, width(columns), to);
      } else {
        copy_rows(scores, to);
      }
      return apply_line(line, rows, width(columns), to);
    }
    case Wanted::single_outputs: {
      float* to = static_cast<float*>(data) + first;
      copy_rows(scores, to);
      return require(all_finite<float>(to, std::ptrdiff_t{rows} * columns), overflow);
    }
    case Wanted::native_outputs: return copy_rows(scores, static_cast<Real*>(data) + first);
    case Wanted::probabilities:
      return write_probabilities(scores, static_cast<double*>(data) + first);
    case Wanted::classes: break;
  }
  std::int64_t* classes = static_cast<std::int64_t*>(data) + first_row;
  if (columns > 1) return dense.best_columns(constant(scores), classes);
  const Real middle = output == Output::linear ? 0 : 0.5;
  for (std::ptrdiff_t i = 0; i < rows; ++i) classes[i] = values[i * stride] > middle ? 1 : 0;
}

void softmax(const Matrix<const double>& logarithms, double* probabilities) {
  // A row to each lane, by the kernel whose bits do not depend on the instruction set.
  constexpr std::int32_t chunk_size = 2 * line_size<double>;
  const auto [data, stride, rows, columns] = logarithms;
  const Padded<double> by_class(columns, std::min(rows, chunk_size));
  const auto [terms, class_stride, classes, capacity] = by_class.view();
  std::array<double, chunk_size> peaks{};
  std::array<double, chunk_size> reciprocals{};
  for (std::ptrdiff_t first = 0; first < rows; first += chunk_size) {
    const auto count = static_cast<std::int32_t>(std::min<std::ptrdiff_t>(capacity, rows - first));
    bool has_nan = false;
    for (std::ptrdiff_t i = 0; i < count; ++i) {
      const double* row = data + ((first + i) * stride);
      for (std::ptrdiff_t k = 0; k < classes; ++k) {
        terms[(k * class_stride) + i] = row[k];
        has_nan |= std::isnan(row[k]);
      }
    }
    kernels().boosting.normalise(
        {terms, class_stride, classes, count, peaks.data(), reciprocals.data(), terms});
    require(!has_nan && all_finite<double>(peaks.data(), count),
            "Input X has a value too far from every class to compare them.");
    for (std::ptrdiff_t i = 0; i < count; ++i) {
      double* row = probabilities + ((first + i) * classes);
      for (std::ptrdiff_t k = 0; k < classes; ++k)
        row[k] = zero_if_tiny(terms[(k * class_stride) + i] * reciprocals[i]);
    }
  }
}

void exponentiate(std::span<double> values) {
  constexpr std::size_t chunk_size = 1024;
  alignas(64) std::array<double, chunk_size> room{};
  for (std::size_t first = 0; first < values.size(); first += chunk_size) {
    const std::span chunk = values.subspan(first, std::min(chunk_size, values.size() - first));
    std::ranges::copy(chunk, room.begin());
    kernels().doubles.finish(Output::poisson,
                             {room.data(), 1, static_cast<std::int32_t>(chunk.size()), 1});
    std::transform(room.begin(), room.begin() + chunk.size(), chunk.begin(), zero_if_tiny);
  }
}

template void Predictions::write(const Matrix<float>&, std::int64_t) const;
template void Predictions::write(const Matrix<double>&, std::int64_t) const;

}  // namespace hornbeam
