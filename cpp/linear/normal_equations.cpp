#include "linear/normal_equations.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/require.hpp"
#include "dense/products.hpp"

namespace hornbeam {
namespace {

// Enough rows to find an origin and a unit for each column, unless some weigh more than others.
constexpr std::size_t sample_rows = 128;

// Fills only the origins and the units, from one row in each `step`.
NormalEquations measure_sample(Job& job, const Table& table, const LeastSquares& problem,
                               std::size_t step) {
  const std::size_t size = table.columns;
  std::vector<std::int32_t> rows;
  std::vector<double> weights;
  for (std::size_t i = 0; i < problem.rows.size(); i += step) {
    rows.push_back(problem.rows[i]);
    weights.push_back(problem.fractions[i]);
  }
  const double total = std::reduce(weights.begin(), weights.end());

  // Measuring from a row of the table keeps an offset from swamping the squares.
  const std::vector<double> ones(size, 1);
  std::vector<double> anchor(size);
  const Features plain(table, {anchor, ones});
  plain.check(rows);
  const auto heaviest = std::ranges::max_element(weights) - weights.begin();
  plain.read(RowList(rows).subspan(heaviest, 1), anchor.data(), table.columns);
  const std::vector<double> sums = column_sums(job, Features(table, {anchor, ones}), rows, weights);

  NormalEquations equations;
  for (std::size_t j = 0; j < size; ++j) {
    const double shift = sums[j] / total;
    const double square = sums[size + j] / total;
    const bool is_in_range = square > 1e-200 && std::isfinite(square);
    const double spread =
        is_in_range ? std::sqrt(std::max(square - (shift * shift), 0.0)) : sums[(2 * size) + j];
    const double mean = anchor[j] + shift;
    const double unit = problem.centred ? spread : std::hypot(spread, mean);
    equations.origins.push_back(problem.centred ? mean : 0);
    equations.units.push_back(unit > 1e-300 ? unit : std::max(std::abs(mean), 1.0));
  }
  return equations;
}

// What to divide the targets by, so that their products with the columns are in range.
double target_unit(std::span<const double> targets) {
  const double largest = std::transform_reduce(
      targets.begin(), targets.end(), 0.0, [](double a, double b) { return std::max(a, b); },
      [](double target) { return std::abs(target); });
  const bool is_usual = largest == 0 || (largest > 1e-10 && largest < 1e10);
  return is_usual ? 1 : std::ldexp(1.0, std::ilogb(largest));
}

}  // namespace

NormalEquations normal_equations(Job& job, const Table& table, const LeastSquares& problem,
                                 bool single) {
  require(!problem.rows.empty() && problem.fractions.size() == problem.rows.size(),
          "Each row needs a weight.");
  const double unit = target_unit(problem.targets);
  std::vector<double> scaled;
  if (unit != 1) scaled.assign(problem.targets.begin(), problem.targets.end());
  for (double& target : scaled) target /= unit;

  NormalEquations equations;
  const auto sum_products = [&](std::size_t step) {
    equations = measure_sample(job, table, problem, step);
    std::vector<double> inverses = equations.units;
    for (double& inverse : inverses) inverse = 1 / inverse;
    return gram(job, Features(table, {equations.origins, inverses}), problem.rows,
                problem.is_even ? std::span<const double>() : problem.fractions,
                unit == 1 ? problem.targets : scaled, single);
  };
  const std::size_t step = problem.is_even ? 1 + (problem.rows.size() / sample_rows) : 1;
  std::vector<double> sums = sum_products(step);
  // The sample may have missed all but a column's tiniest values.
  if (step > 1 && !std::ranges::all_of(sums, [](double sum) { return std::isfinite(sum); }))
    sums = sum_products(1);

  // The column of ones is number `size`, and the targets follow it.
  const std::size_t size = table.columns;
  const std::size_t outputs = problem.targets.size() / problem.rows.size();
  const double weight = problem.is_even ? problem.fractions[0] : 1;
  const auto mean_product = [&](std::size_t i, std::size_t j) {
    return sums[(i * (size + 1 + outputs)) + j] * weight;
  };
  for (std::size_t j = 0; j < size; ++j) {
    const double shift = mean_product(size, j);
    const double square = mean_product(j, j);
    require(std::isfinite(square), "X has values too large for least squares.");
    require(!single || square >= 1e-25 || shift == 0, "X has values too small for float32.");
    const double deviation = std::sqrt(std::max(square - (shift * shift), 0.0));
    const double norm = problem.centred ? deviation : std::sqrt(square);
    equations.offsets.push_back(problem.centred ? shift : 0);
    equations.factors.push_back(norm > 0 ? 1 / norm : 0);
    equations.means.push_back(equations.origins[j] + (shift * equations.units[j]));
    equations.deviations.push_back(deviation * equations.units[j]);
  }

  equations.gram.resize(size * size);
  for (std::size_t i = 0; i < size; ++i) {
    const auto standardised = [&, offset = equations.offsets[i], factor = equations.factors[i]](
                                  std::size_t j, double mean) {
      return (mean_product(i, j) - (offset * mean)) * factor;
    };
    for (std::size_t j = 0; j < size; ++j)
      equations.gram[(i * size) + j] = standardised(j, equations.offsets[j]) * equations.factors[j];
    for (std::size_t k = size + 1; k <= size + outputs; ++k)
      equations.correlations.push_back(standardised(k, mean_product(size, k)) * unit);
    job.checkpoint();
  }
  return equations;
}

}  // namespace hornbeam
