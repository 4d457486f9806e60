// The threads of a team, where OpenMP cannot provide them: on macOS and Windows, whose builds link
// no OpenMP runtime, and in a child forked under libomp.
#pragma once

#include <functional>

namespace hornbeam {

// Calls member(worker, size) on the caller, as worker 0, and on at most `threads` - 1 other
// threads. A team within a team has one member. `member` must not throw. The caller spins while it
// waits for the others, so worker 0 should be the last to finish.
void run_on_pool(int threads, const std::function<void(int, int)>& member);

}  // namespace hornbeam
