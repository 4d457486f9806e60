#include "serving/sweep_plan.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include "kernels/kernels.hpp"

namespace hornbeam {
namespace {

constexpr std::uint8_t missing_bin = max_value_bins;
constexpr std::size_t max_edges = max_value_bins - 1;

std::uint32_t repeated(std::size_t byte) { return static_cast<std::uint32_t>(byte) * 0x01010101U; }

}  // namespace

struct SweepPlan::Test {
  std::int32_t column;
  double threshold;
  bool missing_left;
  std::span<const std::int32_t> listed;
  std::size_t split;
  std::size_t set;
};

SweepPlan::SweepPlan(std::span<const Tree> trees, const Task& task) {
  std::vector<Test> tests = number_leaves(trees, task);
  std::ranges::sort(tests, {}, [](const Test& test) {
    return std::tuple(test.column, test.threshold, test.split);
  });
  for (std::span<const Test> rest = tests; !rest.empty();) {
    const std::int32_t column = rest[0].column;
    const auto of_column =
        rest.first(std::ranges::upper_bound(rest, column, {}, &Test::column) - rest.begin());
    if (task.categories_of(column) > 0) {
      plan_categorical(of_column, task.categories_of(column));
    } else {
      plan_numeric(of_column);
    }
    rest = rest.subspan(of_column.size());
  }
}

// The first slots hold the results of the current tree's set tests.
std::vector<SweepPlan::Test> SweepPlan::number_leaves(std::span<const Tree> trees,
                                                      const Task& task) {
  std::vector<Test> tests;
  std::vector<std::size_t> awaiting_right;
  for (const Tree& tree : trees) {
    std::span<const std::int32_t> lists = tree.categories;
    std::uint32_t sets = 0;
    std::size_t leaves = 0;
    for (const std::int32_t column : tree.columns) {
      if (column == Tree::leaf) {
        if (awaiting_right.empty()) break;
        splits_[awaiting_right.back()].first_right_leaf = repeated(++leaves);
        awaiting_right.pop_back();
        continue;
      }
      const std::size_t number = splits_.size() - split_starts_.back();
      Test& test = tests.emplace_back(Test{column,
                                           tree.thresholds[number],
                                           tree.missing_left[number] != 0,
                                           {},
                                           splits_.size(),
                                           sets_.size()});
      awaiting_right.push_back(splits_.size());
      splits_.push_back({sets * swept_rows, 0, repeated(leaves), 0});
      if (task.categories_of(column) == 0) continue;
      test.listed = lists.first(tree.category_counts[sets]);
      lists = lists.subspan(test.listed.size());
      sets_.push_back({0, sets++ * swept_rows, {}});
    }
    slots_ = std::max(slots_, sets);
    split_starts_.push_back(static_cast<std::int32_t>(splits_.size()));
    set_starts_.push_back(static_cast<std::int32_t>(sets_.size()));
  }
  return tests;
}

void SweepPlan::plan_numeric(std::span<const Test> tests) {
  for (auto test = tests.begin(); test != tests.end();) {
    NumericSlot slot{test->column, {}, add_slot()};
    std::vector<double> edges;
    for (; test != tests.end(); ++test) {
      if (edges.empty() || edges.back() != test->threshold) {
        if (edges.size() == max_edges) break;
        edges.push_back(test->threshold);
      }
      if (test->missing_left && slot.missing_left_offset == 0)
        slot.missing_left_offset = add_slot();
      splits_[test->split].slot_offset =
          test->missing_left ? slot.missing_left_offset : slot.offset;
      splits_[test->split].threshold = repeated(edges.size() - (test->missing_left ? 0 : 1));
    }
    slot.edges = BinEdges(std::move(edges));
    numeric_.push_back(std::move(slot));
  }
}

bool SweepPlan::CategoricalSlot::tell_apart(std::span<const std::int32_t> listed) {
  std::array<std::int32_t, max_set_members> counts{};
  for (const std::int32_t category : listed) ++counts[group_of[category]];
  const std::size_t groups = group_sizes.size();
  const auto is_divided = [&](std::size_t group) {
    return counts[group] > 0 && counts[group] < group_sizes[group];
  };
  std::array<std::uint8_t, max_set_members> moved_to{};
  std::size_t next = groups;
  for (std::size_t group = 0; group < groups; ++group)
    moved_to[group] = is_divided(group) ? next++ : group;
  if (next > max_set_members) return false;
  group_sizes.resize(next);
  for (std::size_t group = 0; group < groups; ++group) {
    group_sizes[group] -= counts[group];
    group_sizes[moved_to[group]] += counts[group];
  }
  for (const std::int32_t category : listed) group_of[category] = moved_to[group_of[category]];
  return true;
}

void SweepPlan::plan_categorical(std::span<const Test> tests, std::int32_t categories) {
  // Only the latest slots are tried, or planning would be quadratic.
  constexpr std::size_t tried_slots = 32;
  const std::size_t first = categorical_.size();
  std::vector<std::size_t> slot_of;
  for (const Test& test : tests) {
    std::size_t slot = std::max(first + tried_slots, categorical_.size()) - tried_slots;
    for (;; ++slot) {
      if (slot == categorical_.size())
        categorical_.push_back(
            {test.column, add_slot(), std::vector<std::uint8_t>(categories + 1), {categories + 1}});
      if (categorical_[slot].tell_apart(test.listed)) break;
    }
    slot_of.push_back(slot);
  }
  for (std::size_t i = 0; i < tests.size(); ++i) {
    const CategoricalSlot& slot = categorical_[slot_of[i]];
    SetTest& set = sets_[tests[i].set];
    set.source_offset = slot.offset;
    for (const std::int32_t category : tests[i].listed)
      set.members[slot.group_of[category] / 8] |= 1U << (slot.group_of[category] % 8);
    // Members go right, and the listed categories part from missing values.
    for (std::uint8_t& bits : set.members) bits ^= tests[i].missing_left ? 0 : 0xFF;
  }
}

void SweepPlan::load(const Table& table, std::int64_t first_row, std::int32_t rows,
                     std::uint8_t* slots) const {
  for (const NumericSlot& slot : numeric_) {
    const Block& block = table.block_of(slot.column);
    const std::uint8_t* bins = slots + slot.offset;
    slot.edges.bin(block, slot.column - block.first_column, first_row, rows, missing_bin,
                   slots + slot.offset);
    if (slot.missing_left_offset != 0)
      std::transform(bins, bins + swept_rows, slots + slot.missing_left_offset,
                     [](std::uint8_t bin) { return bin + 1; });
  }
  for (const CategoricalSlot& slot : categorical_) {
    const Block& block = table.block_of(slot.column);
    block.visit([&, column = slot.column - block.first_column](auto cells) {
      const std::uint8_t* group_of = slot.group_of.data();
      const auto categories = static_cast<std::int32_t>(slot.group_of.size()) - 1;
      std::uint8_t* out = slots + slot.offset;
      for (std::int32_t row = 0; row < rows; ++row)
        out[row] =
            group_of[category_of(static_cast<double>(cells(first_row + row, column)), categories)];
    });
  }
}

void SweepPlan::find_leaves(std::size_t tree, std::uint8_t* slots, std::uint8_t* leaves) const {
  const BinKernels& kernel = kernels().bins;
  if (const std::int32_t sets = set_starts_[tree + 1] - set_starts_[tree]; sets > 0)
    kernel.test_sets(&sets_[set_starts_[tree]], sets, slots);
  kernel.sweep(splits_.data() + split_starts_[tree], split_starts_[tree + 1] - split_starts_[tree],
               slots, leaves);
}

}  // namespace hornbeam
