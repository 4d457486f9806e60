#include "neighbors/distance.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace hornbeam {
namespace {

constexpr std::int32_t rows_at_once = 8;

bool is_safe(double squares) { return squares > 1e-280 && squares < 1e280; }

bool has_floats(const Features& features) {
  const auto fits = [](const Block& block) { return fits_float(block.dtype); };
  return !features.table().is_sparse() && std::ranges::all_of(features.table().blocks, fits);
}

// Null unless the table holds its rows as arrays of Real.
template <class Real>
const Real* row_in_place(const Features& features, std::int32_t row) {
  if (features.table().blocks.size() != 1) return nullptr;
  const Block& block = features.table().blocks[0];
  const std::byte* start = block.cells<Real>().address(row, 0);
  const bool is_plain = block.dtype == (sizeof(Real) == sizeof(float) ? Dtype::f32 : Dtype::f64) &&
                        block.column_stride == sizeof(Real) &&
                        reinterpret_cast<std::uintptr_t>(start) % alignof(Real) == 0;
  return is_plain ? reinterpret_cast<const Real*>(start) : nullptr;
}

template <class Term>
double sum_of(std::size_t size, Term term) {
  std::array<double, 4> totals{};  // several, as each addition waits for the last
  std::size_t i = 0;
  for (; i + 4 <= size; i += 4) {
    for (std::size_t lane = 0; lane < 4; ++lane) totals[lane] += term(i + lane);
  }
  for (; i < size; ++i) totals[0] += term(i);
  return (totals[0] + totals[1]) + (totals[2] + totals[3]);
}

}  // namespace

double distance(const double* a, const double* b, std::size_t size, Metric metric) {
  if (metric.is_cosine) {
    const double norms = std::sqrt(sum_of(size, [=](std::size_t i) { return a[i] * a[i]; })) *
                         std::sqrt(sum_of(size, [=](std::size_t i) { return b[i] * b[i]; }));
    if (norms == 0) return 1;
    return std::clamp(1 - (sum_of(size, [=](std::size_t i) { return a[i] * b[i]; }) / norms), 0.0,
                      2.0);
  }
  const auto difference = [=](std::size_t i) { return std::abs(a[i] - b[i]); };
  if (metric.power == 1) return sum_of(size, difference);
  if (metric.power == 2) {
    const double squares =
        sum_of(size, [=](std::size_t i) { return difference(i) * difference(i); });
    if (is_safe(squares)) return std::sqrt(squares);
  }
  double largest = 0;
  for (std::size_t i = 0; i < size; ++i) largest = std::max(largest, difference(i));
  if (largest == 0 || std::isinf(largest) || std::isinf(metric.power)) return largest;
  const double powers =
      sum_of(size, [=](std::size_t i) { return std::pow(difference(i) / largest, metric.power); });
  return largest * std::pow(powers, 1 / metric.power);
}

ExactDistances::ExactDistances(const Features& rows, const Features& queries, Metric metric)
    : rows_(rows), queries_(queries), metric_(metric) {
  if (is_long() && has_floats(rows) && has_floats(queries))
    narrow_ = Padded<float>(2, rows.columns());
}

void ExactDistances::align(std::int32_t query, std::int32_t row) {
  const SparseCells& a = queries_.table().sparse;
  const SparseCells& b = rows_.table().sparse;
  std::int64_t i = a.starts[query];
  std::int64_t j = b.starts[row];
  const std::int64_t i_end = a.starts[query + 1];
  const std::int64_t j_end = b.starts[row + 1];
  first_.resize(i_end - i + j_end - j);
  second_.resize(first_.size());
  std::size_t size = 0;
  for (; i < i_end && j < j_end; ++size) {
    const int takes_first = a.indices[i] <= b.indices[j] ? 1 : 0;
    const int takes_second = b.indices[j] <= a.indices[i] ? 1 : 0;
    first_[size] = takes_first * a.values[i];
    second_[size] = takes_second * b.values[j];
    i += takes_first;
    j += takes_second;
  }
  for (; i < i_end || j < j_end; ++size) {
    first_[size] = i < i_end ? a.values[i++] : 0;
    second_[size] = j < j_end ? b.values[j++] : 0;
  }
  first_.resize(size);
}

template <class Real>
std::span<const double> ExactDistances::measure_long(std::int32_t query, RowList picked,
                                                     const Padded<Real>& room) {
  const std::int32_t size = rows_.columns();
  queries_.read({&query, 1}, room.row(0), 0);
  for (const std::int32_t row : picked) {
    const Real* values = row_in_place<Real>(rows_, row);
    if (values == nullptr) {
      rows_.read({&row, 1}, room.row(1), 0);
      values = room.row(1);
    }
    const double squares = kernels().pairs<Real>().squared_distance(room.row(0), values, size);
    distances_.push_back(std::sqrt(squares));
    if (is_safe(squares)) continue;
    first_.assign(room.row(0), room.row(0) + size);
    second_.resize(size);
    rows_.read({&row, 1}, second_.data(), 0);  // which refuses what is not finite
    distances_.back() = distance(first_.data(), second_.data(), size, metric_);
  }
  return distances_;
}

std::span<const double> ExactDistances::measure(std::int32_t query, RowList picked) {
  distances_.clear();
  if (rows_.is_sparse()) {
    for (const std::int32_t row : picked) {
      align(query, row);
      distances_.push_back(distance(first_.data(), second_.data(), first_.size(), metric_));
    }
    return distances_;
  }
  if (narrow_.view().data != nullptr) return measure_long(query, picked, narrow_);
  if (dense_.view().data == nullptr)
    dense_ = Padded<double>(is_long() ? 2 : 1 + rows_at_once, rows_.columns());
  if (is_long()) return measure_long(query, picked, dense_);
  queries_.read({&query, 1}, dense_.row(0), dense_.view().stride);
  for (std::size_t first = 0; first < picked.size(); first += rows_at_once) {
    const RowList part =
        picked.subspan(first, std::min<std::size_t>(rows_at_once, picked.size() - first));
    rows_.read(part, dense_.row(1), dense_.view().stride);
    for (std::ptrdiff_t i = 1; i <= std::ssize(part); ++i)
      distances_.push_back(distance(dense_.row(0), dense_.row(i), rows_.columns(), metric_));
  }
  return distances_;
}

}  // namespace hornbeam
