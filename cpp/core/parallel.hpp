// The one parallel loop, and the only use of OpenMP.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>

#include "core/job.hpp"

namespace hornbeam {

// OpenMP's current limit for the calling thread, which OMP_NUM_THREADS and threadpoolctl set.
int openmp_thread_limit();

// The date of the OpenMP specification that the compiler implements, as yyyymm.
int openmp_version();

void run_on_team(Job& job, std::size_t tasks, int threads,
                 const std::function<void(std::size_t, int)>& body);

// Calls body(task, worker) for each task, on at most `threads` workers. Tasks are dealt out in
// turn, so that a repeated loop finds its data in the same core's cache, and a worker that runs out
// takes the others'. The first exception stops the job and is rethrown here.
template <class Body>
void parallel_for(Job& job, std::size_t tasks, int threads, Body&& body) {
  if (threads > 1 && tasks > 1) {
    const auto team = static_cast<int>(std::min(tasks, static_cast<std::size_t>(threads)));
    run_on_team(job, tasks, team, std::ref(body));
    return;
  }
  for (std::size_t task = 0; task < tasks; ++task) {
    if (task > 0) job.checkpoint();
    body(task, 0);
  }
}

}  // namespace hornbeam
