// The copy of the training rows that a model keeps, checked while each piece is in cache.
#pragma once

#include <cstddef>
#include <span>

#include "core/job.hpp"

namespace hornbeam {

// Copies floats, or else doubles, which need not be aligned. Returns whether all are finite.
bool copy_checked(Job& job, std::span<const std::byte> from, bool are_floats, std::byte* to);

}  // namespace hornbeam
