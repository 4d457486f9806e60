#include "network/predict.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include "core/parallel.hpp"
#include "core/require.hpp"
#include "network/batch.hpp"

namespace hornbeam {
namespace {

// Multiply-adds that repay waking a thread, which between calls may have lost its core.
constexpr double cost_per_thread = 1e7;

}  // namespace

template <class Real, class Out>
void predict(Job& job, const Network<Real>& network, const Features& features, RowList picked,
             Out* out) {
  features.check(picked);
  const std::int64_t rows = picked.empty() ? features.examples() : std::ssize(picked);
  if (rows == 0) return;
  const int threads = job.threads_for(
      static_cast<double>(rows) * Batch<Real>::row_cost(network, features), cost_per_thread);
  const std::int64_t piece = std::min<std::int64_t>(Batch<Real>::cached_rows(network, features),
                                                    (rows + threads - 1) / threads);
  std::vector<std::unique_ptr<Batch<Real>>> batches(threads);
  parallel_for(job, (rows + piece - 1) / piece, threads, [&](std::int64_t task, int worker) {
    auto& batch = batches[worker];
    if (!batch) batch = std::make_unique<Batch<Real>>(network, features, piece, false);
    std::vector<std::int32_t> own(std::min(piece, rows - (task * piece)));
    std::iota(own.begin(), own.end(), task * piece);
    if (!picked.empty()) std::copy_n(picked.begin() + (task * piece), own.size(), own.begin());
    const Matrix<Real> result = batch->predict({0, own});
    kernels().dense<Real>().finish(network.architecture().output, result);
    Out* to = out + (task * piece * result.columns);
    bool finite = true;
    for (std::ptrdiff_t i = 0; i < result.rows; ++i, to += result.columns) {
      const Real* from = result.data + (i * result.stride);
      std::copy_n(from, result.columns, to);
      finite &= std::count_if(from, from + result.columns,
                              [](Real value) { return std::isfinite(value); }) == result.columns;
    }
    require(finite, "A prediction overflowed: X has values too large for this model.");
  });
}

template void predict(Job&, const Network<float>&, const Features&, RowList, double*);
template void predict(Job&, const Network<float>&, const Features&, RowList, float*);
template void predict(Job&, const Network<double>&, const Features&, RowList, double*);

}  // namespace hornbeam
