#include "neighbors/checked_copy.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/parallel.hpp"
#include "kernels/kernels.hpp"

namespace hornbeam {
namespace {

constexpr std::size_t piece_bytes = 1 << 18;  // with its copy, fits the second-level cache
constexpr double bytes_per_thread = 2e6;

}  // namespace

bool copy_checked(Job& job, std::span<const std::byte> from, bool are_floats, std::byte* to) {
  const ScanKernels& scans = kernels().scans;
  const auto are_finite = are_floats ? scans.are_finite_floats : scans.are_finite_doubles;
  const std::size_t value_bytes = are_floats ? sizeof(float) : sizeof(double);
  std::atomic<bool> finite = true;
  parallel_for(job, (from.size() + piece_bytes - 1) / piece_bytes,
               job.threads_for(static_cast<double>(from.size()), bytes_per_thread),
               [&](std::size_t piece, int /*worker*/) {
                 const std::size_t first = piece * piece_bytes;
                 const std::size_t bytes = std::min(piece_bytes, from.size() - first);
                 std::memcpy(to + first, from.data() + first, bytes);
                 if (!are_finite(from.data() + first, bytes / value_bytes)) finite = false;
               });
  return finite;
}

}  // namespace hornbeam
