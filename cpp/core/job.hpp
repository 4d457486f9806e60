#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <thread>
#include <utility>

#include "core/contention.hpp"

namespace hornbeam {

// Thrown at a checkpoint once another thread has failed. parallel_for absorbs it.
struct Cancelled : std::exception {};

// One call into the core: how many threads it may use, how far it is, and whether to stop.
class Job {
 public:
  // Runs on the calling thread alone, with the progress so far. It stops the job by throwing.
  using Poll = std::function<void(std::int64_t)>;

  // Short enough for Ctrl-C to feel immediate, long enough that taking the GIL costs nothing.
  static constexpr std::chrono::milliseconds poll_interval{100};

  explicit Job(int threads, Poll poll = {}) : threads_(threads), poll_(std::move(poll)) {}

  [[nodiscard]] int threads() const { return threads_; }

  // Threads worth waking for `work` units, when each thread needs `grain` to repay its start.
  [[nodiscard]] int threads_for(double work, double grain) const {
    if (threads_ == 1 || work < 2 * grain) return 1;
    grain *= contention_factor();
    return work >= grain * threads_ ? threads_ : work < grain ? 1 : static_cast<int>(work / grain);
  }

  // A job like this one, whose failure does not cancel it.
  [[nodiscard]] Job trial() const { return Job(threads_, poll_); }

  void advance() { progress_.fetch_add(1, std::memory_order_relaxed); }
  void cancel() { cancelled_.store(true, std::memory_order_relaxed); }

  // Every long loop calls this at least a few times a second, from any thread.
  void checkpoint() {
    if (cancelled_.load(std::memory_order_relaxed)) throw Cancelled{};
    if (!poll_ || std::this_thread::get_id() != caller_ || Clock::now() < next_poll_) return;
    poll_(progress_.load(std::memory_order_relaxed));
    next_poll_ = Clock::now() + poll_interval;
  }

 private:
  using Clock = std::chrono::steady_clock;

  int threads_;
  Poll poll_;
  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point next_poll_ = Clock::now() + poll_interval;
  std::atomic<std::int64_t> progress_{0};
  std::atomic<bool> cancelled_{false};
};

}  // namespace hornbeam
