#include "core/buffer.hpp"

#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace hornbeam {

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes,
                       [[maybe_unused]] bool huge) {
#ifdef __linux__
  constexpr std::size_t huge_page = 1 << 21;
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(data) % huge_page;
  if (bytes < skipped + huge_page) return;
  madvise(static_cast<char*>(data) + skipped, (bytes - skipped) / huge_page * huge_page,
          huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
}

}  // namespace hornbeam
