#include "tree/split/fractional_rows.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/require.hpp"

namespace hornbeam {

RowRange FractionalRows::assign(const Rows& rows) {
  positions_.assign(rows.positions, rows.positions + rows.size);
  weights_.resize(rows.size);
  for (std::int32_t i = 0; i < rows.size; ++i) weights_[i] = rows.weight(i);
  return {0, rows.size};
}

void FractionalRows::truncate(std::int32_t size) {
  positions_.resize(size);
  weights_.resize(size);
}

void FractionalRows::find_branches(const GrowingSplit& split,
                                   std::span<const std::int32_t> categories, RowRange range,
                                   std::int32_t branches) {
  const std::span<Key> keys(branch_of_.reserve(range.size), range.size);
  columns_.load(positions(range), range.size, 1, false);
  columns_.keys(split.column, keys.data());
  const Key missing = context_.data.missing_key(split.column);
  if (categories.empty()) {
    for (Key& key : keys) key = (key > split.key ? 1 : 0) + (key == missing ? 1 : 0);
  } else if (std::ssize(categories) < missing) {  // otherwise a category is its own branch
    for (Key& key : keys) key = key == missing ? branches : place_among(categories, key);
  }
}

std::span<const RowRange> FractionalRows::distribute(const GrowingSplit& split,
                                                     std::span<const std::int32_t> categories,
                                                     RowRange range) {
  const std::int32_t branches = context_.task.branches(split.column, split.category_count);
  find_branches(split, categories, range, branches);
  old_positions_.assign(positions(range), positions(range) + range.size);
  old_weights_.assign(weights(range).begin(), weights(range).end());
  children_.assign(branches + 1, {});
  known_weights_.assign(branches + 1, 0);
  for (std::int32_t i = 0; i < range.size; ++i) {
    ++children_[branch_of_[i]].size;
    known_weights_[branch_of_[i]] += old_weights_[i];
  }

  // With nothing missing, the children share out their parent's place. Otherwise they go on top,
  // each with room for the missing rows, which come last of all.
  const std::int32_t missing = children_.back().size;
  std::int64_t end = missing > 0 ? size() : range.begin;
  const std::int64_t most =
      std::clamp<std::int64_t>(std::int64_t{16} * context_.data.size(), 64'000'000,
                               std::numeric_limits<std::int32_t>::max());
  for (RowRange& child : children_) {
    const std::int64_t room = child.size > 0 ? child.size + missing : 0;
    child = {static_cast<std::int32_t>(end), 0};
    end += room;
    require(
        end <= most,
        "Too many missing values go down too many branches: over 64 million fractional rows, or "
        "16 for each row. Fill them in, or drop the column with the most categories.");
  }
  meter_.count(end - children_[0].begin);
  if (missing > 0) truncate(static_cast<std::int32_t>(end));
  const auto add = [&](RowRange& child, std::int32_t position, double weight) {
    positions_[child.begin + child.size] = position;
    weights_[child.begin + child.size++] = weight;
  };
  for (std::int32_t i = 0; i < range.size; ++i) {
    add(children_[branch_of_[i]], old_positions_[i], old_weights_[i]);
  }
  const RowRange unknown = children_.back();
  children_.pop_back();
  const double known = std::accumulate(known_weights_.begin(), known_weights_.end() - 1, 0.0);
  for (std::int32_t branch = 0; missing > 0 && branch < branches; ++branch) {
    if (children_[branch].size == 0) continue;
    const double fraction = known_weights_[branch] / known;
    for (std::int32_t i = unknown.begin; i < unknown.begin + missing; ++i) {
      add(children_[branch], positions_[i], std::max(weights_[i] * fraction, 1e-300));
    }
  }
  return children_;
}

}  // namespace hornbeam
