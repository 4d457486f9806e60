#include "linear/curvature.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "core/parallel.hpp"
#include "core/require.hpp"

namespace hornbeam {
namespace {

// Rows times terms that repay starting a thread.
constexpr double cells_per_thread = 50'000;
constexpr std::size_t block_rows = 512;

// Samples the terms that pair output `output` with each of `others` outputs after it, or, if there
// are none, with all the rest together.
void sample_group(Job& job, const CurvatureInputs& inputs, std::size_t output, std::size_t others,
                  double size, std::span<WeightedRows> samples) {
  const std::size_t outputs = inputs.probabilities.size() / inputs.rows.size();
  // Calls visit(term, first, weights) for each block of rows.
  const auto for_each_block = [&](auto visit) {
    std::array<double, block_rows> weights;
    for (std::size_t first = 0; first < inputs.rows.size(); first += block_rows) {
      const std::size_t count = std::min(block_rows, inputs.rows.size() - first);
      for (std::size_t term = 0; term < samples.size(); ++term) {
        const double* p = inputs.probabilities.data() + (first * outputs) + output;
        for (std::size_t i = 0; i < count; ++i, p += outputs)
          weights[i] = inputs.fractions[first + i] * p[0] * (others == 0 ? 1 - p[0] : p[term + 1]);
        visit(term, first, std::span<const double>(weights).first(count));
      }
      job.checkpoint();
    }
  };
  std::vector<double> rates(samples.size());
  for_each_block([&](std::size_t term, std::size_t first, std::span<const double> weights) {
    rates[term] += std::transform_reduce(weights.begin(), weights.end(),
                                         inputs.squared_norms.begin() + first, 0.0);
  });
  for (double& rate : rates) rate = size / (rate + 1e-200);

  // A row is taken whenever the odds so far pass a whole number. Each is written down in any case,
  // and kept by a count: a branch could not be predicted.
  std::vector<double> odds_so_far(samples.size(), 0.5);
  for_each_block([&](std::size_t term, std::size_t first, std::span<const double> weights) {
    const auto odds_of = [&, rate = rates[term]](std::size_t i) {
      const double odds = weights[i] * inputs.squared_norms[first + i] * rate;
      return odds > 0 ? std::min(odds, 1.0) : 0;
    };
    std::array<std::size_t, block_rows> taken;
    std::size_t count = 0;
    double total = odds_so_far[term];
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const auto before = static_cast<std::int64_t>(total);
      total += odds_of(i);
      taken[count] = i;
      count += static_cast<std::int64_t>(total) > before ? 1 : 0;
    }
    odds_so_far[term] = total;
    for (const std::size_t i : std::span(taken).first(count)) {
      samples[term].rows.push_back(inputs.rows[first + i]);
      samples[term].weights.push_back(weights[i] / odds_of(i));
    }
  });
}

}  // namespace

std::vector<WeightedRows> sample_terms(Job& job, const CurvatureInputs& inputs, bool by_pair,
                                       double size) {
  const std::size_t rows = inputs.rows.size();
  require(rows > 0 && inputs.fractions.size() == rows && inputs.squared_norms.size() == rows &&
              inputs.probabilities.size() >= rows && inputs.probabilities.size() % rows == 0,
          "Each row needs its probabilities, a weight and a norm.");
  const std::size_t outputs = inputs.probabilities.size() / rows;
  std::vector<WeightedRows> samples(by_pair ? outputs * (outputs - 1) / 2 : outputs);
  const int threads = job.threads_for(static_cast<double>(rows * samples.size()), cells_per_thread);
  parallel_for(
      job, by_pair ? outputs - 1 : outputs, threads, [&](std::size_t output, int /*worker*/) {
        const std::size_t others = by_pair ? outputs - 1 - output : 0;
        const std::size_t first = by_pair ? samples.size() - (others * (others + 1) / 2) : output;
        sample_group(job, inputs, output, others, size,
                     std::span(samples).subspan(first, by_pair ? others : 1));
      });
  return samples;
}

}  // namespace hornbeam
