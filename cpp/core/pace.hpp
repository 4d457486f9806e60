#pragma once

#include <algorithm>
#include <chrono>

namespace hornbeam {

// Decides whether a loop of short, equal steps should use its threads. When another process takes
// a core, every barrier waits out a time slice, and one thread is several times faster. So now and
// then the other way is tried for a moment. Only for work whose result ignores the thread count.
class Pace {
 public:
  [[nodiscard]] bool alone() const { return alone_ != probing_; }

  // Call before the first step of a run, and after every step.
  void resume() { last_ = Clock::now(); }
  void step_done() {
    const auto now = Clock::now();
    seconds_ += std::chrono::duration<double>(now - last_).count();
    last_ = now;
    const double per_step = seconds_ / ++steps_;
    if (!probing_) {
      if (seconds_ < dwell_) return;
      usual_ = per_step;
      probing_ = per_step < longest_step;
    } else {
      if (seconds_ < (alone() ? probe_alone : probe_together)) return;
      const bool better = per_step < 0.8 * usual_;
      alone_ = alone_ != better;
      dwell_ = better ? 4 * first_dwell : std::min(4 * dwell_, longest_dwell);
      probing_ = false;
    }
    seconds_ = 0;
    steps_ = 0;
  }

 private:
  using Clock = std::chrono::steady_clock;

  // In seconds. Threads are tried for several time slices, or the trial could miss the waits.
  static constexpr double first_dwell = 0.04;
  static constexpr double longest_dwell = 2;
  static constexpr double probe_alone = 0.004;
  static constexpr double probe_together = 0.03;
  static constexpr double longest_step = 0.01;

  bool alone_ = false;
  bool probing_ = false;
  double dwell_ = first_dwell;
  double usual_ = 0;
  double seconds_ = 0;
  double steps_ = 0;
  Clock::time_point last_;
};

}  // namespace hornbeam
