#include "simd/cpu.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace hornbeam {

#ifdef __x86_64__
namespace {

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// The register files that the operating system preserves across a context switch.
unsigned saved_registers() {
  unsigned low = 0;   // NOLINT(misc-const-correctness): written by the asm
  unsigned high = 0;  // NOLINT(misc-const-correctness)
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

}  // namespace

// The features tested here are those that CMakeLists.txt enables for each target.
bool cpu_runs(std::string_view instruction_set) {
  if (instruction_set == "baseline") return true;
  constexpr unsigned ymm_state = 0x06;
  constexpr unsigned zmm_state = 0xE6;
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  const bool avx2 = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 &&
                    has_all(ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_POPCNT) &&
                    has_all(saved_registers(), ymm_state) &&
                    __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 &&
                    has_all(ebx, bit_AVX2 | bit_BMI | bit_BMI2);
  if (instruction_set == "avx2") return avx2;
  const bool avx512 = avx2 && has_all(saved_registers(), zmm_state) &&
                      has_all(ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
  if (instruction_set == "avx512") return avx512;
  return instruction_set == "avx512_bf16" && avx512 &&
         __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && has_all(eax, bit_AVX512BF16);
}
#else
// Other architectures build one target, which is their baseline.
bool cpu_runs(std::string_view /*instruction_set*/) { return true; }
#endif

}  // namespace hornbeam
