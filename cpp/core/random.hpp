#pragma once

#include <cstdint>
#include <span>
#include <utility>

namespace hornbeam {

// A counter-based generator (SplitMix64): draw i is a hash of the seed and i. Work that may run
// on any thread gets its own `branch`, so no result depends on the order in which it ran.
class Random {
 public:
  explicit Random(std::uint64_t seed = 0) : counter_(mix(seed)) {}

  [[nodiscard]] Random branch(std::uint64_t index) const {
    return Random(counter_ ^ ((index + 1) * 0xD1342543DE82EF95));
  }

  std::uint64_t next() { return mix(counter_ += 0x9E3779B97F4A7C15); }

  // Uniform in [0, bound): the top 32 bits of a 96-bit product, so the bias is under 2^-32.
  std::uint32_t below(std::uint32_t bound) {
    const std::uint64_t bits = next();
    const std::uint64_t carry = ((bits & 0xFFFFFFFF) * bound) >> 32;
    return static_cast<std::uint32_t>((((bits >> 32) * bound) + carry) >> 32);
  }

  // Uniform in [0, 1).
  double unit() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  template <class Archive>
  void store(Archive& archive) {
    archive(counter_);
  }

 private:
  static std::uint64_t mix(std::uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

  std::uint64_t counter_;
};

inline void shuffle(std::span<std::int32_t> values, Random random) {
  for (auto size = static_cast<std::uint32_t>(values.size()); size > 1; --size) {
    std::swap(values[size - 1], values[random.below(size)]);
  }
}

}  // namespace hornbeam
