#include "core/thread_pool.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#ifndef _WIN32
#include <pthread.h>
#endif

namespace hornbeam {
namespace {

using Member = std::function<void(int, int)>;

// Long enough to bridge the serial steps between a fit's loops, as waking a thread is slow.
constexpr std::chrono::microseconds spin_before_sleep{500};

constinit thread_local bool is_in_team = false;

// A thread that lives as long as the process. To join one at exit can deadlock on Windows.
class PoolThread {
 public:
  PoolThread* next = nullptr;  // in its team, or among the idle

  PoolThread() { std::thread(&PoolThread::serve, this).detach(); }

  void start(const Member& member, int worker, int size) {
    worker_ = worker;
    size_ = size;
    const std::scoped_lock lock(mutex_);
    member_ = &member;
    started_.notify_one();
  }

  void finish() const {
    while (has_work()) std::this_thread::yield();
  }

 private:
  [[nodiscard]] bool has_work() const { return member_ != nullptr; }

  void serve() {
    is_in_team = true;
    while (true) {
      const auto spin_until = std::chrono::steady_clock::now() + spin_before_sleep;
      while (!has_work() && std::chrono::steady_clock::now() < spin_until)
        std::this_thread::yield();
      if (!has_work()) {
        std::unique_lock lock(mutex_);
        started_.wait(lock, [&] { return has_work(); });
      }
      (*member_)(worker_, size_);
      member_ = nullptr;
    }
  }

  std::mutex mutex_;
  std::condition_variable started_;
  std::atomic<const Member*> member_{nullptr};
  int worker_ = 0;
  int size_ = 0;
};

// A stack. A team is put back in reverse, so a repeated loop gets each worker's thread again.
class IdleThreads {
 public:
  // Null if the system will start no more threads.
  PoolThread* take() noexcept {
    try {
      const std::scoped_lock lock(mutex_);
      if (top_ == nullptr) return new PoolThread;
      PoolThread* const taken = top_;
      top_ = taken->next;
      return taken;
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  void put_back(PoolThread* thread) {
    const std::scoped_lock lock(mutex_);
    thread->next = top_;
    top_ = thread;
  }

 private:
  std::mutex mutex_;
  PoolThread* top_ = nullptr;
};

IdleThreads idle;

#ifndef _WIN32
// A forked child has none of its parent's threads.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): a C function
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&idle); });
#endif

}  // namespace

void run_on_pool(int threads, const Member& member) {
  if (is_in_team) {
    member(0, 1);
    return;
  }
  PoolThread* last = nullptr;
  int size = 1;
  for (; size < threads; ++size) {
    PoolThread* const thread = idle.take();
    if (thread == nullptr) break;
    thread->next = last;
    last = thread;
  }
  int worker = size;
  for (PoolThread* thread = last; thread != nullptr; thread = thread->next)
    thread->start(member, --worker, size);
  is_in_team = true;
  member(0, size);
  is_in_team = false;
  while (last != nullptr) {
    PoolThread* const thread = last;
    last = thread->next;
    thread->finish();
    idle.put_back(thread);
  }
}

}  // namespace hornbeam
