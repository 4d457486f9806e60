#include "linear/conjugate_gradients.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/require.hpp"
#include "core/shards.hpp"
#include "linear/rows.hpp"

namespace hornbeam {
namespace {

constexpr double sparse_cost = 100;  // of one entry, in multiply-adds at the matrix kernel's speed
constexpr std::size_t chunk_rows = 4096;

// A relative residual under this is rounding error, on which a singular system would diverge.
constexpr double min_tolerance = 1e-14;

// Sums of `size` numbers over sparse rows, with room that serves pass after pass.
class RowSums {
 public:
  RowSums(const Features& features, RowList picked, std::int32_t size)
      : shards_(picked.size(), sparse_cost * features.row_size(), size),
        sums_(static_cast<std::int32_t>(shards_.count()), size) {
    require(features.is_sparse(), "Expected sparse rows.");
    features.check(picked);
  }

  // Calls add(first, end, sums) for each chunk of rows. The total lasts until the next call.
  template <class Add>
  double* run(Job& job, const Add& add) const {
    const auto [total, stride, count, size] = sums_.view();
    std::fill_n(total, count * stride, 0.0);
    shards_.run(job, chunk_rows, [&](std::size_t shard, int, std::size_t first, std::size_t rows) {
      add(first, first + rows, sums_.row(static_cast<std::ptrdiff_t>(shard)));
    });
    for (std::int32_t shard = 1; shard < count; ++shard) row_of(sums_, shard).add_to(total, 1);
    return total;
  }

 private:
  Shards shards_;
  Padded<double> sums_;
};

struct CgState {
  const Padded<double>& solution;
  double first_residual;  // squared, and measured through the preconditioner
  double residual;
  double explained = 0;  // the fall in the sum of squared errors
  double trace = 0;      // of the matrix, within the directions taken so far
};

template <class IsDone>
CgSolution iterate(Job& job, const SparseSystem& system, std::span<const double> right,
                   std::int32_t max_steps, const IsDone& is_done) {
  const std::int32_t columns = system.features.columns();
  require(std::ssize(right) == columns && std::ssize(system.centres) == columns &&
              std::ssize(system.preconditioner) == columns &&
              system.weights.size() == system.picked.size(),
          "The equations do not match X.");
  const RowSums sums(system.features, system.picked, columns + 1);
  const SparseRows rows = system.features.sparse_rows(system.picked);
  const Padded<double> centres = padded_copy(system.centres);
  const Padded<double> residual = padded_copy(right);
  const Padded<double> solution(1, columns);
  Padded<double> direction(1, columns);
  Padded<double> scaled(1, columns);

  const auto precondition = [&] {
    std::transform(system.preconditioner.begin(), system.preconditioner.end(), residual.row(0),
                   scaled.row(0), std::multiplies{});
    return row_of(residual).dot(scaled.row(0));
  };
  const auto multiply = [&] {
    const double* vector = direction.row(0);
    const double shift = row_of(centres).dot(vector);
    double* product = sums.run(job, [&](std::size_t first, std::size_t end, double* sum) {
      double total = 0;
      for (std::size_t i = first; i < end; ++i) {
        const CsrRow row(rows, system.picked[i]);
        const double amount = system.weights[i] * (row.dot(vector) - shift);
        row.add_to(sum, amount);
        total += amount;
      }
      sum[columns] += total;
    });
    // Centred amounts add up to a rounding error, which a column's offset would magnify.
    const double total = std::exchange(product[columns], 0);
    if (system.is_centred) row_of(centres).add_to(product, -total);
    if (system.l2 > 0) row_of(direction).add_to(product, system.l2);
    return DenseRow(product, columns, kernels().doubles);
  };

  const double first_residual = precondition();
  CgState state{solution, first_residual, first_residual};
  CgSolution found;
  double ratio = 0;
  double length = 1;
  for (;; ++found.steps) {
    found.converged =
        state.residual <= min_tolerance * min_tolerance * first_residual || is_done(state);
    if (found.converged || found.steps >= max_steps) break;
    row_of(direction).add_to(scaled.row(0), ratio);
    std::swap(direction, scaled);
    const DenseRow product = multiply();
    const double curvature = product.dot(direction.row(0));
    if (!(curvature > 0)) break;
    state.trace += (ratio / length) + (curvature / state.residual);
    length = state.residual / curvature;
    state.explained += length * state.residual;
    row_of(direction).add_to(solution.row(0), length);
    product.add_to(residual.row(0), -length);
    const double before = std::exchange(state.residual, precondition());
    ratio = state.residual / before;
  }
  found.coefficients.assign(solution.row(0), solution.row(0) + columns);
  return found;
}

}  // namespace

std::vector<double> sparse_sums(Job& job, const Features& features, RowList picked,
                                std::span<const double> weights, std::span<const double> amounts) {
  require(weights.size() == picked.size() && amounts.size() == picked.size(),
          "Each sparse row needs a weight and an amount.");
  const SparseCells& cells = features.table().sparse;
  const std::int32_t columns = features.columns();
  const RowSums sums(features, picked, 3 * columns);
  const double* total = sums.run(job, [&](std::size_t first, std::size_t end, double* sum) {
    for (std::size_t i = first; i < end; ++i) {
      const double weight = weights[i];
      const double amount = amounts[i];
      for (std::int64_t at = cells.starts[picked[i]]; at < cells.starts[picked[i] + 1]; ++at) {
        const double value = cells.values[at];
        double* to = sum + (std::ptrdiff_t{3} * cells.indices[at]);
        to[0] += weight * value;
        to[1] += weight * value * value;
        to[2] += amount * value;
      }
    }
  });
  std::vector<double> by_kind(std::size_t{3} * columns);
  for (std::ptrdiff_t j = 0; j < columns; ++j) {
    for (std::ptrdiff_t kind = 0; kind < 3; ++kind)
      by_kind[(kind * columns) + j] = total[(3 * j) + kind];
  }
  return by_kind;
}

CgSolution conjugate_gradients(Job& job, const SparseSystem& system, std::span<const double> right,
                               double tolerance, std::int32_t max_steps) {
  return iterate(job, system, right, max_steps, [&](const CgState& state) {
    return state.residual <= tolerance * tolerance * state.first_residual;
  });
}

CgSolution sparse_least_squares(Job& job, const SparseSystem& system, std::span<const double> right,
                                double squared_norm, double tolerance, std::int32_t max_steps) {
  return iterate(job, system, right, max_steps, [&](const CgState& state) {
    // The subtraction cannot show a smaller error than this.
    const double error = std::sqrt(std::max(squared_norm - state.explained, 1e-14 * squared_norm));
    const double reach = std::sqrt(state.trace * row_of(state.solution).squared_norm());
    return error <= tolerance * (std::sqrt(squared_norm) + reach) ||
           std::sqrt(state.residual) <= tolerance * std::sqrt(state.trace) * error;
  });
}

}  // namespace hornbeam
