#pragma once

#include <vector>

#include "kernels/padded.hpp"

namespace hornbeam {

// Replaces `vector` by the solution x of matrix x = vector, for a symmetric matrix with a positive
// diagonal. If it is not quite definite, the diagonal is raised until it is.
void solve_definite(const Padded<double>& matrix, std::vector<double>& vector);

}  // namespace hornbeam
