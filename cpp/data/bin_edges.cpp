#include "data/bin_edges.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "data/thresholds.hpp"
#include "kernels/kernels.hpp"

namespace hornbeam {
namespace {

template <class Real, class Narrow>
std::vector<Real> as_tree(std::span<const double> edges, int levels, const Narrow& narrow) {
  constexpr int readable_slack = 16;
  std::vector<Real> tree((1U << levels) + readable_slack, std::numeric_limits<Real>::infinity());
  for (unsigned number = 1; number <= edges.size(); ++number) {
    const unsigned place = (number + (1U << levels)) >> (std::countr_zero(number) + 1);
    tree[place] = narrow(edges[number - 1]);
  }
  return tree;
}

template <class Real>
void read_column(const Block& block, std::int32_t column, std::int64_t first_row, std::int32_t rows,
                 Real* values) {
  block.visit([&]<class T>(Cells<T> cells) {
    cells.data = cells.address(first_row, column);
    const auto copy = [&](std::ptrdiff_t stride) {
      const Cells<T> line{cells.data, stride, 0};
#pragma GCC unroll 4
      for (std::int32_t i = 0; i < rows; ++i) values[i] = static_cast<Real>(line(i, 0));
    };
    cells.row_stride == sizeof(T) ? copy(sizeof(T))
                                  : copy(cells.row_stride);  // the first vectorises
  });
  std::fill(values + rows, values + ((rows + bin_group_rows - 1) & -bin_group_rows), Real{0});
}

}  // namespace

std::vector<double> choose_edges(std::span<const ValueCount> values, std::int32_t max_bins) {
  std::int64_t total = 0;
  for (const ValueCount& entry : values) total += entry.count;
  // A value that would fill a bin gets one of its own, and the others share the rest.
  const std::int64_t common = std::ssize(values) <= max_bins ? 0 : (total / max_bins) + 1;
  std::int64_t bins_left = max_bins;
  std::int64_t rows_left = total;
  for (const ValueCount& entry : values) {
    if (entry.count < common) continue;
    --bins_left;
    rows_left -= entry.count;
  }
  std::vector<double> edges;
  std::int64_t held = 0;
  for (std::size_t i = 0; i + 1 < values.size(); ++i) {
    const bool is_common = values[i].count >= common;
    if (!is_common) held += values[i].count;
    const std::int64_t eagerness = values[i + 1].count >= common ? 2 : 1;
    if (!is_common && eagerness * held * bins_left < rows_left) continue;
    edges.push_back(std::max(threshold_between(values[i].value, values[i + 1].value),
                             std::numeric_limits<double>::lowest()));
    if (std::ssize(edges) + 1 == max_bins) break;
    bins_left -= is_common ? 0 : 1;
    rows_left -= std::exchange(held, 0);
  }
  return edges;
}

BinEdges::BinEdges(std::vector<double> rising)
    : edges_(std::move(rising)), levels_(static_cast<std::int32_t>(std::bit_width(edges_.size()))) {
  float_tree_ = as_tree<float>(edges_, levels_, [](double edge) {
    constexpr double largest = std::numeric_limits<float>::max();
    if (std::isinf(edge)) return static_cast<float>(edge);
    return edge < -largest ? -INFINITY : rounded_down(std::min(edge, largest));
  });
  if (std::ranges::all_of(edges_, is_float)) return;
  double_tree_ = as_tree<double>(edges_, levels_, [](double edge) { return edge; });
}

std::uint8_t BinEdges::bin_of(double value) const {
  return static_cast<std::uint8_t>(std::ranges::lower_bound(edges_, value) - edges_.begin());
}

void BinEdges::bin(const Block& block, std::int32_t column, std::int64_t first_row,
                   std::int32_t rows, std::uint8_t missing_bin, std::uint8_t* bins) const {
  const BinKernels& kernel = kernels().bins;
  alignas(64) std::array<float, max_rows> floats;
  alignas(64) std::array<double, max_rows> doubles;
  if (fits_float(block.dtype)) {
    read_column(block, column, first_row, rows, floats.data());
  } else {
    read_column(block, column, first_row, rows, doubles.data());
    if (!double_tree_.empty()) {
      return kernel.bin_doubles({double_tree_.data(), levels_, missing_bin}, doubles.data(), rows,
                                bins);
    }
    kernel.round_up(doubles.data(), (rows + bin_group_rows - 1) & -bin_group_rows, floats.data());
  }
  kernel.bin_floats({float_tree_.data(), levels_, missing_bin}, floats.data(), rows, bins);
}

}  // namespace hornbeam
