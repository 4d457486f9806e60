#pragma once

#ifndef _WIN32
#include <pthread.h>
#endif

#include <atomic>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "bindings/convert.hpp"
#include "stream/stream_model.hpp"

namespace hornbeam {

// A batch of under this many values times trees takes well under a second.
constexpr double max_uninterrupted_work = 1e7;

// A fork waits until no model is half changed. Nothing that holds the gate waits for the GIL.
struct ForkGate {
  std::shared_mutex changing;
  std::int64_t forks = 0;  // that led to this process

  static ForkGate& get() {
    static ForkGate gate;
#ifndef _WIN32
    [[maybe_unused]] static const int handlers =
        pthread_atfork([] { gate.changing.lock(); }, [] { gate.changing.unlock(); },
                       [] {
                         std::construct_at(&gate.changing);
                         ++gate.forks;
                       });
#endif
    return gate;
  }
};

// The one model that changes in place, so the one that needs a lock. It is never awaited with the
// GIL.
//
// The estimator holds the columns, categories and classes by which rows are encoded. Each change to
// those is a new *revision*, and a call that was prepared for an earlier one is declined.
class SharedStream {
 public:
  explicit SharedStream(StreamModel model)
      : model_(std::move(model)),
        trees_(model_.settings().trees),
        takes_sparse_(model_.has_sparse_leaves()),
        may_change_kind_(model_.may_change_kind()),
        is_hoeffding_tree_(model_.is_hoeffding_tree()) {}

  [[nodiscard]] std::int64_t revision() const { return revision_; }

  [[nodiscard]] bool takes_sparse() const { return takes_sparse_; }
  // If so, the caller gives the next batch a new revision.
  [[nodiscard]] bool may_change_kind() const { return may_change_kind_; }
  [[nodiscard]] bool is_hoeffding_tree() const { return is_hoeffding_tree_; }

  // Calls use(model) and keeps the GIL, which also keeps out a fork. Returns false if the model is
  // busy or has another revision, or if `use` does.
  template <template <class> class Lock, class Use>
  bool use_at_once(std::int64_t revision, const Use& use) {
    renew_locks_after_fork();
    const Lock<std::shared_mutex> lock(locks_.model, std::try_to_lock);
    return lock.owns_lock() && revision == revision_ && use(model_);
  }

  template <class Use>
  auto read(int threads, const Use& use) {
    renew_locks_after_fork();
    return run_job(threads, [&](Job& job) {
      std::unique_lock turn(locks_.turnstile);
      const std::shared_lock lock(locks_.model);
      turn.unlock();
      return use(job, model_);
    });
  }

  // Returns false if it is declined.
  bool predict(const StreamBatch& batch, std::int64_t revision, double* out, int threads) {
    return read(threads, [&](Job& job, const StreamModel& model) {
      if (revision != revision_) return false;
      model.predict(job, batch, out);
      return true;
    });
  }

  // A long batch is learned by a copy, so that Ctrl-C leaves the model as it was.
  bool learn(const StreamBatch& batch, std::int64_t revision, std::int64_t next_revision,
             double* out, int threads) {
    const Table& table = batch.table;
    const auto rows = static_cast<double>(table.rows);
    // A sparse leaf takes several times as long over a value.
    const double values = takes_sparse() && table.is_sparse()
                              ? 4 * static_cast<double>(table.sparse.starts.back())
                              : rows * table.columns;
    const double work = trees_ * (values + (10 * rows));
    renew_locks_after_fork();
    return run_job(threads, [&](Job& job) {
      const std::scoped_lock turn(locks_.turnstile);
      const std::scoped_lock lock(locks_.model);
      if (revision != revision_) return false;
      std::shared_lock changing(gate_->changing, std::defer_lock);
      if (work < max_uninterrupted_work) {
        Job whole(threads);
        changing.lock();
        model_.learn(whole, batch, out);
      } else {
        StreamModel copy = model_;
        copy.learn(job, batch, out);
        changing.lock();
        model_ = std::move(copy);
      }
      takes_sparse_.store(model_.has_sparse_leaves(), std::memory_order_release);
      may_change_kind_.store(model_.may_change_kind(), std::memory_order_release);
      revision_.store(next_revision, std::memory_order_release);
      return true;
    });
  }

  static Array<double> votes_for(const StreamBatch& batch) {
    return Array<double>({batch.table.rows, static_cast<std::int64_t>(batch.outputs)});
  }

 private:
  struct Locks {
    std::shared_mutex model;
    std::mutex turnstile;  // so that overlapping predictions cannot keep a batch waiting for ever
  };

  // A child lacks the threads that would release them. The GIL guards this.
  void renew_locks_after_fork() {
    if (std::exchange(forks_, gate_->forks) != gate_->forks) std::construct_at(&locks_);
  }

  StreamModel model_;
  std::int32_t trees_;
  std::atomic<bool> takes_sparse_;
  std::atomic<bool> may_change_kind_;
  bool is_hoeffding_tree_;
  std::atomic<std::int64_t> revision_ = 0;
  Locks locks_;
  ForkGate* gate_ = &ForkGate::get();
  std::int64_t forks_ = gate_->forks;
};

}  // namespace hornbeam
