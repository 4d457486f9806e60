#include "network/predict.hpp"

#include <memory>

#include "dense/row_chunks.hpp"
#include "network/batch.hpp"
#include "simd/denormals.hpp"

namespace hornbeam {
namespace {

// Multiply-adds that repay waking a thread, which between calls may have lost its core.
constexpr double cost_per_thread = 1e7;

}  // namespace

template <class Real>
void predict(Job& job, const Network<Real>& network, const Features& features, RowList picked,
             const Predictions& predictions) {
  const RowChunks chunks(features, picked);
  const double cost = static_cast<double>(chunks.rows()) * Batch<Real>::row_cost(network, features);
  chunks.run(
      job, job.threads_for(cost, cost_per_thread), Batch<Real>::cached_rows(network, features),
      [&](std::int32_t capacity) {
        return std::make_unique<Batch<Real>>(network, features, capacity, false);
      },
      [&](Batch<Real>& batch, RowList rows, std::int64_t first) {
        const auto scores = [&] {
          const FlushDenormals flushing;  // as in training, which leaves idle units' weights tiny
          return batch.predict(job, {0, rows});
        };
        predictions.write(scores(), first);
      });
}

template void predict(Job&, const Network<float>&, const Features&, RowList, const Predictions&);
template void predict(Job&, const Network<double>&, const Features&, RowList, const Predictions&);

}  // namespace hornbeam
