#include "linear/curvature.hpp"

#include <algorithm>
#include <utility>

#include "core/parallel.hpp"
#include "core/require.hpp"

namespace hornbeam {
namespace {

// Rows times terms that repay starting a thread.
constexpr double cells_per_thread = 50'000;

// Samples the terms that pair output `own` with each of `others` outputs after it, or, if there
// are none, with all the rest together.
void sample_group(Job& job, const CurvatureInputs& inputs, std::size_t own, std::size_t others,
                  double size, std::span<WeightedRows> samples) {
  const std::size_t outputs = inputs.probabilities.size() / inputs.rows.size();
  const auto for_each_weight = [&](auto visit) {
    for (std::size_t i = 0; i < inputs.rows.size(); ++i) {
      const double* p = inputs.probabilities.data() + (i * outputs) + own;
      const double weight = inputs.shares[i] * p[0];
      if (others == 0) visit(i, 0, weight * (1 - p[0]));
      for (std::size_t term = 0; term < others; ++term) visit(i, term, weight * p[term + 1]);
      if (i % 65'536 == 0) job.checkpoint();
    }
  };
  std::vector<double> rates(samples.size());
  for_each_weight([&](std::size_t i, std::size_t term, double weight) {
    rates[term] += weight * inputs.squared_norms[i];
  });
  for (double& rate : rates) rate = size / (rate + 1e-200);

  // A row is taken whenever the odds so far pass a whole number.
  std::vector<double> odds_so_far(samples.size(), 0.5);
  for_each_weight([&](std::size_t i, std::size_t term, double weight) {
    const double odds = std::min(weight * inputs.squared_norms[i] * rates[term], 1.0);
    odds_so_far[term] += odds;
    if (!(odds_so_far[term] >= 1)) return;
    odds_so_far[term] -= 1;
    samples[term].rows.push_back(inputs.rows[i]);
    samples[term].weights.push_back(weight / odds);
  });
}

}  // namespace

std::vector<WeightedRows> sample_terms(Job& job, const CurvatureInputs& inputs, bool by_pair,
                                       double size) {
  const std::size_t rows = inputs.rows.size();
  require(rows > 0 && inputs.shares.size() == rows && inputs.squared_norms.size() == rows &&
              inputs.probabilities.size() >= rows && inputs.probabilities.size() % rows == 0,
          "Each row needs its probabilities, a share and a norm.");
  const std::size_t outputs = inputs.probabilities.size() / rows;
  std::vector<WeightedRows> samples(by_pair ? outputs * (outputs - 1) / 2 : outputs);
  const int threads = job.threads_for(static_cast<double>(rows * samples.size()), cells_per_thread);
  parallel_for(job, by_pair ? outputs - 1 : outputs, threads, [&](std::size_t own, int /*worker*/) {
    const std::size_t others = by_pair ? outputs - 1 - own : 0;
    const std::size_t first = by_pair ? samples.size() - (others * (others + 1) / 2) : own;
    sample_group(job, inputs, own, others, size,
                 std::span(samples).subspan(first, by_pair ? others : 1));
  });
  return samples;
}

}  // namespace hornbeam
