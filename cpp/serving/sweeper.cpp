#include "serving/sweeper.hpp"

#include <cmath>
#include <memory>
#include <utility>

#include "kernels/kernels.hpp"

namespace hornbeam {
namespace {

// Fewer rows leave too much of a block empty.
constexpr std::int64_t min_rows = 32;

// The plan is made once the rows so far would have repaid it.
constexpr std::int64_t rows_per_planned_node = 16;

// In processor cycles for one row.
constexpr double cost_of_loading_slot = 2.5;
constexpr double cost_of_sweeping_word = 0.3;  // a split, if a vector held only one 32-bit word
constexpr double cost_of_encoding_column = 0.3;
constexpr double cost_of_starting_walk = 4;
constexpr double cost_of_step = 2;

// A walker's block of codes has at least swept_rows rows, which must stay in the cache.
constexpr std::int32_t max_crowned_columns = 1024;

// A split is swept for all rows, but saves a step only for those that reach it.
constexpr double least_fraction_in_crown = 0.02;

bool has_small_trees(const Forest& forest) {
  return std::ranges::all_of(
      forest.trees, [](const auto& tree) { return tree->size() < 2 * SweepPlan::max_leaves; });
}

// Null if loading the columns alone would cost what a crown can save.
std::shared_ptr<const SweptForest> plan_sweep(const Forest& forest) {
  constexpr double usual_steps_in_crown = 7;
  const bool is_whole = has_small_trees(forest);
  const double saved = static_cast<double>(forest.size()) * usual_steps_in_crown * cost_of_step;
  if (!is_whole && (forest.task.columns > max_crowned_columns ||
                    cost_of_loading_slot * forest.task.columns > saved))
    return nullptr;
  const double least_fraction = is_whole ? -1 : least_fraction_in_crown;
  std::vector<Crown> crowns;
  crowns.reserve(forest.size());
  for (const auto& tree : forest.trees)
    crowns.push_back(tree->crown(least_fraction, SweepPlan::max_leaves));
  return std::make_shared<SweptForest>(forest, std::move(crowns));
}

std::vector<Tree> take_splits(std::span<Crown> crowns) {
  std::vector<Tree> trees;
  trees.reserve(crowns.size());
  for (Crown& crown : crowns) trees.push_back(std::move(crown.splits));
  return trees;
}

}  // namespace

const SweptForest* SweptForest::of(const Forest& forest, const Table& table) {
  if (table.rows < min_rows || table.is_sparse() || forest.task.multiway) return nullptr;
  const auto nodes =
      static_cast<std::int64_t>(std::min(forest.nodes_in(0), 2 * SweepPlan::max_leaves));
  if (!forest.swept.is_in_demand(table.rows, rows_per_planned_node * nodes)) return nullptr;
  const SweptForest* swept = forest.swept.get([&] { return plan_sweep(forest); });
  if (swept == nullptr || (!swept->is_whole_ && table.rows < swept_rows)) return nullptr;
  return swept->cost() < swept->walking_cost_ ? swept : nullptr;
}

SweptForest::SweptForest(const Forest& forest, std::vector<Crown> crowns)
    : plan_(take_splits(crowns), forest.task), is_whole_(has_small_trees(forest)) {
  const bool has_tables = is_whole_ && forest.task.width() <= max_tabled_width;
  values_[0].resize(has_tables ? forest.task.width() : 0);
  values_[1].resize(forest.task.classes > 0 ? values_[0].size() : 0);
  if (is_whole_) walking_cost_ = cost_of_encoding_column * forest.task.columns;
  for (std::size_t index = 0; index < crowns.size(); ++index) {
    const Crown& crown = crowns[index];
    walking_cost_ += is_whole_ ? cost_of_starting_walk + (cost_of_step * std::ceil(crown.steps))
                               : cost_of_step * crown.steps;
    leaves_.insert(leaves_.end(), crown.ends.begin(), crown.ends.end());
    starts_.push_back(leaves_.size());
    steps_below_.push_back(crown.steps_below);
    if (has_tables) add_values(forest.linked(index));
  }
  for (auto& tables : values_) {
    for (std::vector<double>& table : tables) table.resize(table.size() + readable_leaf_values);
  }
}

void SweptForest::add_values(const LinkedTree& tree) {
  auto& [values, votes] = values_;
  for (std::int32_t node = 0; node < tree.size(); ++node) {
    if (!tree.nodes[node].is_leaf()) continue;
    for (std::vector<double>& table : values) table.push_back(0);
    tree.for_each_value(tree.nodes[node],
                        [&](std::size_t place, double value) { values_[0][place].back() = value; });
    const auto heaviest =
        std::ranges::max_element(values, {}, [](const auto& table) { return table.back(); }) -
        values.begin();
    for (std::ptrdiff_t place = 0; place < std::ssize(votes); ++place)
      votes[place].push_back(place == heaviest ? 1 : 0);
  }
}

double SweptForest::cost() const {
  const std::size_t trees = starts_.size() - 1;
  const double sweeping =
      cost_of_sweeping_word / kernels().rows.lanes * static_cast<double>(leaves_.size() - trees);
  return (cost_of_loading_slot * static_cast<double>(plan_.loaded_slots())) + sweeping +
         (static_cast<double>(trees) / 2);
}

Sweeper::Sweeper(const Ensemble& ensemble, const SweptForest& forest, const Table& table)
    : ensemble_(ensemble),
      forest_(forest),
      table_(table),
      slots_(forest.plan().slot_bytes()),
      leaves_(swept_rows) {
  // Rows past the end of a block then also reach some leaf.
  std::fill_n(slots_.data(), forest.plan().slot_bytes(), 0);
}

void Sweeper::write_sums(Job& job, std::int64_t first_row, std::int32_t rows, double* scores) {
  const std::size_t width = ensemble_.width();
  const std::size_t leaf_width = ensemble_.forest.task.width();
  const auto add = kernels().bins.add_leaf_values;
  double* sums = sums_.reserve(width * swept_rows);
  for (std::int32_t first = 0; first < rows; first += swept_rows) {
    const std::int32_t count = std::min(swept_rows, rows - first);
    for (std::size_t k = 0; k < width; ++k)
      std::fill_n(sums + (k * swept_rows), swept_rows,
                  ensemble_.base.empty() ? 0 : ensemble_.base[k]);
    std::size_t score = 0;
    sweep(job, first_row + first, count,
          [&](std::size_t tree, std::int32_t, std::int32_t, const std::uint8_t* leaves) {
            for (std::size_t place = 0; place < leaf_width; ++place) {
              const std::span<const double> values =
                  forest_.values_of(tree, place, ensemble_.votes);
              add(leaves, values.data(), static_cast<std::int32_t>(values.size()),
                  ensemble_.weight_of(tree), sums + (score * swept_rows));
              score = score + 1 < width ? score + 1 : 0;
            }
          });
    for (std::size_t k = 0; k < width; ++k) {
      for (std::int32_t i = 0; i < count; ++i)
        scores[((first + i) * width) + k] = sums[(k * swept_rows) + i];
    }
  }
}

}  // namespace hornbeam
