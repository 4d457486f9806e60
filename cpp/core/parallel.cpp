#include "core/parallel.hpp"

#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <limits>
#include <mutex>
#include <vector>

#include "core/thread_pool.hpp"

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

// Only LLVM's and Intel's runtimes define this. They may also stand in for libgomp at run time.
extern "C" [[gnu::weak]] int kmp_get_blocktime();  // NOLINT(readability-redundant-declaration)
#endif

namespace hornbeam {
namespace {

#ifdef _OPENMP
// A forked child inherits the runtime's record of its thread pool but not the threads, and would
// wait for them forever. libgomp can release the pool before the fork. libomp cannot, and
// scikit-learn turns off its own fork handler, so its children use our pool.
constinit bool is_pool_lost = false;

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): a C function
[[maybe_unused]] const int fork_handler =
    kmp_get_blocktime != nullptr
        ? pthread_atfork(nullptr, nullptr, [] { is_pool_lost = true; })
        : pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
#endif

// Calls member(worker, size) on each thread of a team of at most `threads`.
template <class Member>
void run_members(int threads, const Member& member) {
#ifdef _OPENMP
  if (!is_pool_lost) {
#pragma omp parallel num_threads(threads) default(none) shared(member)
    member(omp_get_thread_num(), omp_get_num_threads());
    return;
  }
#endif
  run_on_pool(threads, std::cref(member));
}

void restore_default_mode() { std::fesetenv(FE_DFL_ENV); }

class Team {
 public:
  explicit Team(Job& job) : job_(job) {}

  // No exception may leave an OpenMP region.
  template <class Work>
  void guard(const Work& work) noexcept {
    try {
      work();
    } catch (const Cancelled&) {  // NOLINT(bugprone-empty-catch): the cause is in failure_
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
      job_.cancel();
    }
  }

  void leave() {
    const std::scoped_lock lock(mutex_);
    ++finished_;
    left_.notify_one();
  }

  // Only the caller can see Ctrl-C, so it waits here, polling, and not in OpenMP's barrier.
  void await(int helpers) {
    // Waking from a sleep costs tens of microseconds, which short loops would notice.
    const auto spin_until = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
    while (std::chrono::steady_clock::now() < spin_until) {
      if (finished_ == helpers) return;
    }
    while (!finishes_within_poll_interval(helpers)) guard([&] { job_.checkpoint(); });
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  bool finishes_within_poll_interval(int helpers) {
    std::unique_lock lock(mutex_);
    return left_.wait_for(lock, Job::poll_interval, [&] { return finished_ == helpers; });
  }

  Job& job_;
  std::mutex mutex_;
  std::condition_variable left_;
  std::atomic<int> finished_{0};
  std::exception_ptr failure_;
};

}  // namespace

#ifdef _OPENMP
int openmp_thread_limit() { return omp_get_max_threads(); }
int openmp_version() { return _OPENMP; }
#else
int openmp_thread_limit() { return std::numeric_limits<int>::max(); }
int openmp_version() { return 0; }
#endif

void run_on_team(Job& job, std::size_t tasks, int threads,
                 const std::function<void(std::size_t, int)>& body) {
  Team team(job);
  struct alignas(64) Queue {
    std::atomic<std::size_t> taken{0};
  };
  std::vector<Queue> queues(threads);
  using Clock = std::chrono::steady_clock;
  std::atomic<Clock::rep> work = 0;
  const auto start = Clock::now();
  // A thread is born with its parent's handling of denormals, which a network changes for a while.
  std::fenv_t callers_mode{};
  std::fegetenv(&callers_mode);
  run_members(threads, [&](int worker, int size) {
    const auto arrival = Clock::now();
    if (worker != 0) std::fesetenv(&callers_mode);
    team.guard([&] {
      for (int i = 0; i < threads; ++i) {
        const int owner = (worker + i) % threads;
        const auto take = [&] { return owner + (threads * queues[owner].taken++); };
        for (std::size_t task = take(); task < tasks; task = take()) {
          job.checkpoint();
          body(task, worker);
        }
      }
    });
    work += (Clock::now() - arrival).count();
    if (worker == 0) {
      team.await(size - 1);
    } else {
      restore_default_mode();
      team.leave();
    }
  });
  note_parallel_loop(Clock::duration(work), Clock::now() - start);
  team.rethrow();
}

}  // namespace hornbeam
