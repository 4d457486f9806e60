#include "linear/cholesky.hpp"

#include <cmath>
#include <numeric>

#include "core/require.hpp"
#include "kernels/kernels.hpp"

namespace hornbeam {
namespace {

// Overwrites the lower triangle of `lower` with the Cholesky factor of `matrix` plus `jitter` times
// its diagonal. Returns false if there is none.
bool factorise(const Padded<double>& matrix, double jitter, Padded<double>& lower) {
  const std::int32_t size = matrix.view().rows;
  lower = Padded<double>(size, size);
  std::vector<double> products(size);
  for (std::int32_t j = 0; j < size; ++j) {
    const Matrix<const double> below{lower.row(j), lower.view().stride, size - j, j};
    kernels().doubles.dot_rows(below, lower.row(j), 0, products.data() + j, 1);
    const double pivot = (matrix.row(j)[j] * (1 + jitter)) - products[j];
    if (!(pivot > 1e-15 * matrix.row(j)[j])) return false;
    const double root = lower.row(j)[j] = std::sqrt(pivot);
    for (std::int32_t i = j + 1; i < size; ++i)
      lower.row(i)[j] = (matrix.row(j)[i] - products[i]) / root;
  }
  return true;
}

}  // namespace

void solve_definite(const Padded<double>& matrix, std::vector<double>& vector) {
  Padded<double> lower;
  double jitter = 0;
  while (!factorise(matrix, jitter, lower)) {
    require(jitter < 1, "X has values too large for this model.");
    jitter = std::max(1e-14, 100 * jitter);
  }
  const auto size = static_cast<std::int32_t>(vector.size());
  for (std::int32_t i = 0; i < size; ++i) {
    vector[i] =
        (vector[i] - std::inner_product(lower.row(i), lower.row(i) + i, vector.begin(), 0.0)) /
        lower.row(i)[i];
  }
  for (std::int32_t i = size - 1; i >= 0; --i) {
    vector[i] /= lower.row(i)[i];
    for (std::int32_t j = 0; j < i; ++j) vector[j] -= vector[i] * lower.row(i)[j];
  }
}

}  // namespace hornbeam
