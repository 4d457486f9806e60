#pragma once

#include <string>
#include <vector>

namespace hornbeam {

// The instruction sets that are compiled in and that this processor runs, narrowest first.
std::vector<std::string> instruction_sets();

// Makes later calls use the named one.
void use_instruction_set(const std::string& name);

}  // namespace hornbeam
