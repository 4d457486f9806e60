// Notices when short parallel loops lose more by waiting for a thread than they gain from it.
//
// That happens when something else holds a core: another process, or a BLAS thread that spins on
// after NumPy's last product. Each loop then waits out a time slice. No result depends on the
// number of threads, so for a while short loops simply use one.
#pragma once

#include <chrono>

namespace hornbeam {

// `work` is the time that all threads together spent on tasks.
void note_parallel_loop(std::chrono::nanoseconds work, std::chrono::nanoseconds elapsed);

// How many times its usual work a thread must now have, to be worth starting.
double contention_factor();

}  // namespace hornbeam
