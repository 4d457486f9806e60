#pragma once

#include <atomic>
#include <mutex>
#include <shared_mutex>

#include "bindings/convert.hpp"
#include "stream/stream_model.hpp"

namespace hornbeam {

// A batch of under this many values times trees takes well under a second.
constexpr double max_uninterrupted_work = 1e7;

// The one model that changes in place, so the one that needs a lock. It is never awaited with the
// GIL.
class SharedStream {
 public:
  explicit SharedStream(StreamModel model)
      : model_(std::move(model)), settings_(model_.settings()) {}

  [[nodiscard]] const StreamSettings& settings() const { return settings_; }

  [[nodiscard]] std::int64_t batches() const { return batches_; }

  template <class Use>
  auto read(int threads, const Use& use) {
    return run_job(threads, [&](Job& job) {
      const std::shared_lock lock(mutex_);
      return use(job, model_);
    });
  }

  // A long batch is learned by a copy, so that Ctrl-C leaves the model as it was.
  void learn(const StreamBatch& batch, double* out, int threads) {
    const double work =
        static_cast<double>(batch.table.rows) * settings_.trees * (batch.table.columns + 10);
    run_job(threads, [&](Job& job) {
      const std::unique_lock lock(mutex_);
      if (work < max_uninterrupted_work) {
        Job whole(threads);
        model_.learn(whole, batch, out);
      } else {
        StreamModel draft = model_;
        draft.learn(job, batch, out);
        model_ = std::move(draft);
      }
      ++batches_;
    });
  }

 private:
  StreamModel model_;
  StreamSettings settings_;
  std::shared_mutex mutex_;
  std::atomic<std::int64_t> batches_ = 0;
};

inline Array<double> votes_for(const StreamBatch& batch) {
  return Array<double>({batch.table.rows, static_cast<std::int64_t>(batch.answers)});
}

inline Array<double> predict_batch(SharedStream& model, const StreamBatch& batch, int threads) {
  Array<double> votes = votes_for(batch);
  model.read(threads, [&, out = votes.mutable_data()](Job& job, const StreamModel& own) {
    own.predict(job, batch, out);
  });
  return votes;
}

}  // namespace hornbeam
