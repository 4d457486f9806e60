// Prints this machine's float32 peak in GFLOP/s: independent multiply-adds that touch no memory.

#include <omp.h>

#include <algorithm>
#include <cstdio>

#if defined(__AVX512F__)
constexpr int lanes = 16;
#elif defined(__AVX__)
constexpr int lanes = 8;
#else
constexpr int lanes = 4;
#endif

using Vector = float __attribute__((vector_size(4 * lanes)));

constexpr int chains = lanes == 8 ? 12 : 24;
constexpr int rounds = 10'000'000;

int main(int count, char** /*arguments*/) {
  double best = 0;
  float kept = 0;
  for (int repeat = 0; repeat < 10; ++repeat) {
    const double start = omp_get_wtime();
#pragma omp parallel default(none) shared(count) reduction(+ : kept)
    {
      const Vector factor = Vector{} + (0.5F / static_cast<float>(count));
      Vector sums[chains];
      for (int i = 0; i < chains; ++i) sums[i] = factor + static_cast<float>(i);
      for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
        for (Vector& sum : sums) sum = (sum * factor) + factor;
      }
      for (const Vector& sum : sums) kept += sum[0] + sum[lanes - 1];
    }
    const double operations = 2.0 * lanes * chains * rounds * omp_get_max_threads();
    best = std::max(best, operations / (omp_get_wtime() - start) / 1e9);
  }
  std::printf("%.0f\n", best);
  return kept > 0 ? 0 : 1;
}
