#include "svm/support_index.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace hornbeam {
namespace {

// A panel multiplies all of a support's entries, but by whole vectors. It is the quicker if two
// supports have over this fraction of their columns in common.
constexpr double max_overlap = 0.15;

}  // namespace

SupportIndex::SupportIndex(const Features& features, RowList supports) {
  if (!features.is_sparse()) return;
  const SparseCells& cells = features.table().sparse;
  const auto size = static_cast<std::int32_t>(supports.size());
  const auto for_each_entry = [&](const auto& visit) {
    for (std::int32_t place = 0; place < size; ++place) {
      const std::int64_t end = cells.starts[supports[place] + 1];
      for (std::int64_t at = cells.starts[supports[place]]; at < end; ++at) visit(place, at);
    }
  };
  if (features.has_few_entries()) {
    for_each_entry([&](std::int32_t /*place*/, std::int64_t at) {
      used_columns_.push_back(cells.indices[at]);
    });
    if (used_columns_.empty()) return;
    std::ranges::sort(used_columns_);
    used_columns_.erase(std::unique(used_columns_.begin(), used_columns_.end()),
                        used_columns_.end());
  }
  // A counting sort. Placing the entries moves each list's start one place down.
  const std::size_t lists = used_columns_.empty() ? features.columns() : used_columns_.size() + 1;
  std::vector<std::int64_t> starts(lists + 2);
  double meetings = 0;  // of an entry with an earlier one in its column
  for_each_entry([&](std::int32_t /*place*/, std::int64_t at) {
    meetings += static_cast<double>(starts[list_of(cells.indices[at]) + 2]++);
  });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  if (2 * meetings > max_overlap * static_cast<double>(starts.back()) * size) return;
  places_.resize(starts.back());
  values_.resize(starts.back());
  for_each_entry([&](std::int32_t place, std::int64_t at) {
    const std::int64_t entry = starts[list_of(cells.indices[at]) + 1]++;
    places_[entry] = place;
    values_[entry] = cells.values[at];
  });
  starts_ = std::move(starts);
  squared_norms_ = Padded<double>(1, size);
  std::ranges::transform(supports, squared_norms_.row(0),
                         [&](std::int32_t row) { return cells.squared_norm(row); });
}

std::size_t SupportIndex::list_of(std::int32_t column) const {
  if (used_columns_.empty()) return column;
  const auto found = std::ranges::lower_bound(used_columns_, column);
  const bool is_used = found != used_columns_.end() && *found == column;
  return is_used ? static_cast<std::size_t>(found - used_columns_.begin()) : used_columns_.size();
}

void SupportIndex::fill(const KernelFunction& function, const SparseCells& queries,
                        std::int32_t query, const Matrix<double>& line) const {
  double* dots = line.data;
  std::fill_n(dots, line.stride, 0.0);
  for (std::int64_t at = queries.starts[query]; at < queries.starts[query + 1]; ++at) {
    const double value = queries.values[at];
    const std::size_t list = list_of(queries.indices[at]);
    const std::int64_t end = starts_[list + 1];
#pragma GCC unroll 4
    for (std::int64_t entry = starts_[list]; entry < end; ++entry)
      dots[places_[entry]] += value * values_[entry];
  }
  const double squared_norm = queries.squared_norm(query);
  kernels().pairs<double>().apply_kernel(function, &squared_norm, squared_norms_.row(0), line);
}

}  // namespace hornbeam
