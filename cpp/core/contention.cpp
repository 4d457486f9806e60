#include "core/contention.hpp"

#include <algorithm>
#include <atomic>

namespace hornbeam {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Duration = std::chrono::nanoseconds;

// A loop of this much work repays a time slice of waiting, and is about this many times the least.
constexpr Duration long_loop = 4ms;
constexpr double factor_under_contention = 32;

// Gains are banked against an occasional wait.
constexpr Duration max_credit = 6ms;
constexpr Duration max_debt = 1ms;

// Each retry that fails makes the pause longer.
constexpr Duration first_pause = 50ms;
constexpr Duration longest_pause = 400ms;

// Callers may race on these, which can only misjudge the speed.
constinit std::atomic<Duration> balance{Duration::zero()};
constinit std::atomic<Duration> next_pause{first_pause};
constinit std::atomic<Duration> pause_end{Duration::zero()};  // 0 outside a pause

}  // namespace

void note_parallel_loop(Duration work, Duration elapsed) {
  if (work > long_loop) return;
  const Duration now_banked = std::min(balance.load() + work - elapsed, max_credit);
  if (now_banked == max_credit) next_pause = first_pause;
  balance = now_banked < -max_debt ? 0ms : now_banked;
  if (now_banked >= -max_debt) return;
  pause_end = Clock::now().time_since_epoch() + next_pause.load();
  next_pause = std::min(4 * next_pause.load(), longest_pause);
}

double contention_factor() {
  const Duration end = pause_end.load(std::memory_order_relaxed);
  if (end == 0ms) return 1;
  if (Clock::now().time_since_epoch() < end) return factor_under_contention;
  pause_end = 0ms;
  return 1;
}

}  // namespace hornbeam
