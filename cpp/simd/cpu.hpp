#pragma once

#include <string_view>

namespace hornbeam {

// Whether this processor and operating system can run code built for the named instruction set.
bool cpu_runs(std::string_view instruction_set);

}  // namespace hornbeam
