#include "tree/split/fractional_rows.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <utility>

#include "core/require.hpp"

namespace hornbeam {
namespace {

// Where missing rows are sampled, each goes down about this many branches.
constexpr double sampled_copies = 16;

}  // namespace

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

void FractionalRows::group_by_class(RowRange missing) {
  std::vector<std::pair<std::int32_t, double>> rows(missing.size);
  for (std::int32_t i = 0; i < missing.size; ++i)
    rows[i] = {positions_[missing.begin + i], weights_[missing.begin + i]};
  std::ranges::sort(rows);  // positions are in order of class
  const auto& labels = context_.data.labels;
  class_ends_.clear();
  running_weights_.resize(missing.size);
  double total = 0;
  for (RowRange sorted{missing.begin, 0}; const auto& [position, weight] : rows) {
    running_weights_[sorted.size] = total += weight;
    add(sorted, position, weight);
    if (sorted.size < missing.size && labels[rows[sorted.size].first] == labels[position]) continue;
    class_ends_.push_back(sorted.size);
    total = 0;
  }
}

// Each class's weight is cut into equal parts, and the row at `offset` in a part stands for it.
void FractionalRows::add_sample(RowRange& child, RowRange missing, std::int32_t size,
                                double fraction, double offset) {
  const double* running = running_weights_.data();
  for (std::int32_t begin = 0; const std::int32_t end : class_ends_) {
    const std::int64_t parts = 1 + (std::int64_t{end - begin} * size / missing.size);
    const double part = running[end - 1] / static_cast<double>(parts);
    for (std::int64_t i = 0; i < parts; ++i) {
      const double* row = std::upper_bound(running + begin, running + end - 1,
                                           (static_cast<double>(i) + offset) * part);
      add(child, positions_[missing.begin + (row - running)], std::max(part * fraction, 1e-300));
    }
    begin = end;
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
  const double known = std::accumulate(known_weights_.begin(), known_weights_.end() - 1, 0.0);
  const bool is_sampled = missing > 0 && branches > max_listed_categories + 1;
  // With a spare row for each class. A branch that would get no fewer than all gets all.
  const std::int32_t classes = context_.task.classes;
  const auto copies_for = [&](std::int32_t branch) {
    if (!is_sampled) return missing;
    const double sample = sampled_copies * missing * (known_weights_[branch] / known);
    return static_cast<std::int32_t>(std::min<double>(sample + classes, missing));
  };
  for (std::int32_t branch = 0; branch <= branches; ++branch) {
    RowRange& child = children_[branch];
    const std::int64_t room =
        child.size > 0 ? child.size + (branch < branches ? copies_for(branch) : 0) : 0;
    child = {static_cast<std::int32_t>(end), 0};
    end += room;
    require(
        end <= most,
        "Too many missing values go down too many branches: over 64 million fractional rows, or "
        "16 for each row. Fill them in, or drop the column with the most categories.");
  }
  meter_.count(end - children_[0].begin);
  if (missing > 0) truncate(static_cast<std::int32_t>(end));
  for (std::int32_t i = 0; i < range.size; ++i) {
    add(children_[branch_of_[i]], old_positions_[i], old_weights_[i]);
  }
  const RowRange unknown = children_.back();
  children_.pop_back();
  if (is_sampled) group_by_class(unknown);
  for (std::int32_t branch = 0; missing > 0 && branch < branches; ++branch) {
    if (children_[branch].size == 0) continue;
    const double fraction = known_weights_[branch] / known;
    if (const std::int32_t copies = copies_for(branch); copies < missing) {
      // Multiples of the golden ratio spread the branches' samples evenly over the rows.
      const double turns = (branch + 1) * std::numbers::phi;
      add_sample(children_[branch], unknown, copies - classes, fraction, turns - std::floor(turns));
      continue;
    }
    for (std::int32_t i = unknown.begin; i < unknown.begin + missing; ++i) {
      add(children_[branch], positions_[i], std::max(weights_[i] * fraction, 1e-300));
    }
  }
  return children_;
}

}  // namespace hornbeam
