#pragma once

#include <stdexcept>

namespace hornbeam {

// Guards everything that enters the core from outside. Python sees a ValueError.
inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

}  // namespace hornbeam
