#include "boosting/gradients.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "core/random.hpp"
#include "core/require.hpp"
#include "kernels/kernels.hpp"

namespace hornbeam::boosting {
namespace {

// Each run of this many rows reads the dither table from a random place.
constexpr std::int32_t dither_rows = 512;

// Evenly spaced offsets in (-1/2, 1/2), shuffled, and repeated so that a run need not wrap.
const std::array<double, 3 * dither_rows>& dither_table() {
  static const auto table = [] {
    std::array<std::int32_t, dither_rows> order{};
    std::iota(order.begin(), order.end(), 0);
    shuffle(order, Random());
    std::array<double, 3 * dither_rows> offsets{};
    for (std::size_t i = 0; i < offsets.size(); ++i)
      offsets[i] = ((order[i % dither_rows] + 0.5) / dither_rows) - 0.5;
    return offsets;
  }();
  return table;
}

GradientPair factors_of(Scale scale, int extra_bits = 0) {
  return {std::ldexp(1.0, scale.gradient + extra_bits),
          std::ldexp(1.0, scale.hessian + extra_bits)};
}

}  // namespace

Scale Scale::to_fit(GradientPair largest, std::int32_t rows) {
  require(std::isfinite(largest.gradient) && std::isfinite(largest.hessian),
          "Boosting diverged: a gradient is not finite. Lower learning_rate, or scale y down.");
  // Rounding adds less than a unit to each row, which the last bit of 31 has room for.
  const int most_bits = 30 - static_cast<int>(std::bit_width(static_cast<std::uint32_t>(rows)));
  const auto exponent = [&](double value, int bits) {
    constexpr int limit = 980;  // FineSums' factors are then finite
    int above = 0;
    if (std::frexp(value, &above) == 0.5) --above;
    return value == 0 ? 0 : std::min(std::min(bits, most_bits) - above, limit);
  };
  return {exponent(largest.gradient, max_gradient_exponent),
          exponent(largest.hessian, max_hessian_exponent)};
}

const double* Gradients::dither_of(std::int32_t row, int field) const {
  const std::uint64_t bits = Random((tree_ << 32) + (row / dither_rows)).next();
  return dither_table().data() + ((bits >> (32 * field)) % dither_rows) + (row % dither_rows);
}

void Gradients::quantise(std::int32_t first, std::int32_t count, Scale scale) {
  const GradientPair factors = factors_of(scale);
  for (std::int32_t row = first, size = 0; row < first + count; row += size) {
    size = std::min(dither_rows - (row % dither_rows), first + count - row);
    kernels().boosting.quantise(
        {&gradients_[row], &hessians_[row], dither_of(row, 0), dither_of(row, 1), factors, size},
        &words_[row]);
  }
}

void Gradients::quantise(RowList rows, Scale scale) {
  constexpr std::size_t chunk = 256;
  std::array<std::array<double, chunk>, 4> gathered{};
  std::array<Word, chunk> words;
  auto& [gradients, hessians, gradient_dither, hessian_dither] = gathered;
  std::int32_t run = -1;
  std::array<const double*, 2> dithers{};
  for (std::size_t first = 0; first < rows.size(); first += chunk) {
    const RowList some = rows.subspan(first, std::min(chunk, rows.size() - first));
    for (std::size_t i = 0; i < some.size(); ++i) {
      const std::int32_t row = some[i];
      if (std::exchange(run, row / dither_rows) != row / dither_rows)
        dithers = {dither_of(run * dither_rows, 0), dither_of(run * dither_rows, 1)};
      gradients[i] = gradients_[row];
      hessians[i] = hessians_[row];
      gradient_dither[i] = dithers[0][row % dither_rows];
      hessian_dither[i] = dithers[1][row % dither_rows];
    }
    kernels().boosting.quantise(
        {gradients.data(), hessians.data(), gradient_dither.data(), hessian_dither.data(),
         factors_of(scale), static_cast<std::int32_t>(some.size())},
        words.data());
    for (std::size_t i = 0; i < some.size(); ++i) words_[some[i]] = words[i];
  }
}

GradientPair Gradients::largest(RowList rows) const {
  GradientPair found{};
  for (const std::int32_t row : rows)
    found = larger_of(found, {std::abs(gradients_[row]), hessians_[row]});
  return found;
}

BinSums Gradients::total(RowList rows) const {
  BinSums sums{};
  for (std::size_t first = 0; first < rows.size(); first += max_packed_rows) {
    Word packed = 0;
    for (const std::int32_t row :
         rows.subspan(first, std::min<std::size_t>(max_packed_rows, rows.size() - first)))
      packed += words_[row];
    sums =
        sums +
        BinSums{
            static_cast<std::int32_t>(static_cast<std::int64_t>(packed) >> word_gradient_shift),
            static_cast<std::int32_t>((packed >> word_count_bits) & ((1 << word_hessian_bits) - 1)),
            static_cast<std::int32_t>(packed & max_packed_rows)};
  }
  return sums;
}

void Gradients::add_fine_sums(RowList rows, Scale scale, FineSums& sums) const {
  const GradientPair factors = factors_of(scale, FineSums::extra_bits);
  FineSums total = sums;
  for (const std::int32_t row : rows) {
    total.gradient += static_cast<std::int64_t>(gradients_[row] * factors.gradient);
    total.hessian += static_cast<std::int64_t>(hessians_[row] * factors.hessian);
  }
  sums = total;
}

}  // namespace hornbeam::boosting
