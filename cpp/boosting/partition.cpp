#include "boosting/partition.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/kernels.hpp"

namespace hornbeam::boosting {

RowPartition::RowPartition(const Objective& objective, std::int32_t shards)
    : objective_(objective), shards_(shards), rows_(objective.rows()), marks_(objective.rows()) {
  std::fill_n(marks_.data(), objective.rows(), 0);
  for (std::int32_t shard = 0; shard < shards; ++shard)
    spare_.emplace_back(first_row(shard + 1) - first_row(shard));
}

std::int32_t RowPartition::first_row(std::int32_t shard) const {
  const auto even = static_cast<std::int32_t>(std::int64_t{objective_.rows()} * shard / shards_);
  return shard == shards_ ? even : even - (even % Objective::row_step);
}

void RowPartition::reserve(std::int32_t nodes) {
  lists_.resize(std::max(lists_.size(), std::size_t{2} * shards_ * nodes));
}

std::size_t RowPartition::divide(std::int32_t shard, RowList rows, const std::uint8_t* bins,
                                 const std::int32_t* goes_left) {
  return kernels().boosting.partition(&rows_[rows.data() - rows_.data()],
                                      static_cast<std::int32_t>(rows.size()), bins, goes_left,
                                      spare_[shard].data());
}

void RowPartition::start(std::int32_t shard, double subsample, Random random) {
  const std::int32_t first = first_row(shard);
  const std::int32_t end = first_row(shard + 1);
  std::iota(rows_.data() + first, rows_.data() + end, first);
  const RowList rows(rows_.data() + first, end - first);
  const std::uint8_t* is_excluded = objective_.is_excluded();
  constexpr std::array<std::int32_t, 2> is_sampled{1, 0};
  std::size_t sampled = rows.size();
  if (subsample < 1) {
    for (std::int32_t row = first; row < end; ++row)
      marks_[row] = is_excluded[row] | (random.branch(row).unit() < subsample ? 0 : 1);
    sampled = divide(shard, rows, marks_.data(), is_sampled.data());
    std::fill(marks_.data() + first, marks_.data() + end, 0);
  } else if (std::ssize(objective_.training_rows()) < objective_.rows()) {
    sampled = divide(shard, rows, is_excluded, is_sampled.data());
  }
  list(0, shard) = rows.first(sampled);
  list(0, shards_ + shard) = rows.subspan(sampled);
}

void RowPartition::split(std::int32_t shard, std::int32_t node, std::int32_t left,
                         const Feature& feature, const Split& split) {
  const auto divide_both = [&](const std::uint8_t* bins, const std::int32_t* goes_left) {
    for (const std::int32_t index : {shard, shards_ + shard}) {
      const RowList rows = list(node, index);
      const std::size_t count = rows.empty() ? 0 : divide(shard, rows, bins, goes_left);
      list(left, index) = rows.first(count);
      list(left + 1, index) = rows.subspan(count);
    }
  };
  if (feature.by_row.data() != nullptr)
    return divide_both(feature.by_row.data(), split.goes_left.data());

  // Marks the entries that part from zero.
  const auto place_of = [&](std::int32_t row) {
    return std::ranges::lower_bound(feature.entry_rows, row) - feature.entry_rows.begin();
  };
  const std::ptrdiff_t first = place_of(first_row(shard));
  const std::ptrdiff_t end = place_of(first_row(shard + 1));
  const std::int32_t zero_side = split.goes_left[feature.zero_bin];
  for (std::ptrdiff_t i = first; i < end; ++i)
    marks_[feature.entry_rows[i]] = split.goes_left[feature.entry_bins[i]] ^ zero_side;
  divide_both(marks_.data(), std::array{zero_side, 1 - zero_side}.data());
  for (std::ptrdiff_t i = first; i < end; ++i) marks_[feature.entry_rows[i]] = 0;
}

}  // namespace hornbeam::boosting
