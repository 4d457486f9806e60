#pragma once

#include <pybind11/pybind11.h>

#include <chrono>
#include <exception>
#include <thread>

namespace hornbeam {

// Releases the GIL while it lives. Once Python is shutting down, it ends a daemon thread that asks
// for the GIL by unwinding its stack, which through a destructor or OpenMP would abort the process.
// Such a thread is put to sleep for good instead, as Python itself does from 3.14.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  ~ReleasedGil() {
    unless_ended([&] { PyEval_RestoreThread(state_); });
  }

  template <class Work>
  void with_gil(const Work& work) {
    std::exception_ptr failure;
    unless_ended([&] {
      PyEval_RestoreThread(state_);
      try {
        work();
      } catch (const std::exception&) {
        failure = std::current_exception();
      }
      state_ = PyEval_SaveThread();
    });
    if (failure) std::rethrow_exception(failure);
  }

 private:
  template <class Work>
  [[gnu::noinline]] static void unless_ended(const Work& work) {
    struct SleepIfUnwound {
      bool finished = false;
      ~SleepIfUnwound() {
        while (!finished) std::this_thread::sleep_for(std::chrono::hours(1));  // NOLINT
      }
    } guard;
    work();
    guard.finished = true;
  }

  PyThreadState* state_ = PyEval_SaveThread();
};

}  // namespace hornbeam
