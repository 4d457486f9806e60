#include "kernels/dispatch.hpp"

#include <atomic>
#include <stdexcept>

#include "kernels/kernels.hpp"
#include "simd/cpu.hpp"

namespace hornbeam {

// CMakeLists.txt defines HORNBEAM_TABLES as the names of the tables that it builds.
extern const Kernels HORNBEAM_TABLES;

namespace {

template <class... Tables>
std::vector<const Kernels*> runnable_among(const Tables&... tables) {
  std::vector<const Kernels*> found;
  for (const Kernels* table : {&tables...}) {
    if (cpu_runs(table->instruction_set)) found.push_back(table);
  }
  return found;
}

std::vector<const Kernels*> runnable() { return runnable_among(HORNBEAM_TABLES); }

std::atomic<const Kernels*>& chosen() {
  static std::atomic<const Kernels*> table{runnable().back()};
  return table;
}

}  // namespace

const Kernels& kernels() { return *chosen().load(std::memory_order_relaxed); }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const Kernels* table : runnable()) names.emplace_back(table->instruction_set);
  return names;
}

void use_instruction_set(const std::string& name) {
  std::string choices;
  for (const Kernels* table : runnable()) {
    if (name == table->instruction_set) {
      chosen().store(table);
      return;
    }
    choices += (choices.empty() ? "" : ", ") + std::string(table->instruction_set);
  }
  throw std::invalid_argument("HORNBEAM_ISA is '" + name +
                              "', but the instruction sets that this machine runs are: " + choices);
}

}  // namespace hornbeam
