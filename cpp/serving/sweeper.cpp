#include "serving/sweeper.hpp"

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

std::vector<Tree> plain_trees(const Forest& forest) {
  std::vector<Tree> trees;
  trees.reserve(forest.size());
  for (std::size_t index = 0; index < forest.size(); ++index) trees.push_back(forest.plain(index));
  return trees;
}

}  // namespace

const SweptForest* SweptForest::of(const Forest& forest, const Table& table) {
  if (table.rows < min_rows || table.is_sparse() || forest.task.multiway) return nullptr;
  const auto nodes = static_cast<std::int64_t>(forest.nodes_in(0));
  if (!forest.swept.is_in_demand(table.rows, rows_per_planned_node * nodes)) return nullptr;
  const SweptForest* swept = forest.swept.get([&]() -> std::shared_ptr<const SweptForest> {
    const auto is_small = [](const auto& tree) { return tree->size() < 2 * SweepPlan::max_leaves; };
    return std::ranges::all_of(forest.trees, is_small) ? std::make_shared<SweptForest>(forest)
                                                       : nullptr;
  });
  return swept != nullptr && swept->cost() < swept->walking_cost_ ? swept : nullptr;
}

SweptForest::SweptForest(const Forest& forest) : SweptForest(forest, plain_trees(forest)) {}

SweptForest::SweptForest(const Forest& forest, std::span<const Tree> trees)
    : plan_(trees, forest.task), walking_cost_(cost_of_encoding_column * forest.task.columns) {
  const std::int32_t width = forest.task.width() <= max_tabled_width ? forest.task.width() : 0;
  values_[0].resize(width);
  values_[1].resize(forest.task.classes > 0 ? width : 0);
  for (std::size_t index = 0; index < trees.size(); ++index) {
    walking_cost_ += cost_of_starting_walk + (cost_of_step * forest.trees[index]->usual_depth());
    add_leaves(*forest.trees[index], LinkedTree(trees[index], forest.task));
  }
  for (auto& tables : values_) {
    for (std::vector<double>& table : tables) table.resize(table.size() + readable_leaf_values);
  }
}

void SweptForest::add_leaves(const PackedTree& packed, const LinkedTree& tree) {
  std::vector<const PackedNode*> in_preorder(packed.size());
  for (std::size_t place = 0; place < packed.size(); ++place)
    in_preorder[packed.preorder_numbers()[place]] = packed.root() + place;
  auto& [values, votes] = values_;
  for (std::int32_t node = 0; node < tree.size(); ++node) {
    if (!tree.nodes[node].is_leaf()) continue;
    leaves_.push_back(in_preorder[node]);
    if (values.empty()) continue;
    for (std::vector<double>& table : values) table.push_back(0);
    tree.for_each_value(tree.nodes[node],
                        [&](std::size_t place, double value) { values_[0][place].back() = value; });
    const auto heaviest =
        std::ranges::max_element(values, {}, [](const auto& table) { return table.back(); }) -
        values.begin();
    for (std::ptrdiff_t place = 0; place < std::ssize(votes); ++place)
      votes[place].push_back(place == heaviest ? 1 : 0);
  }
  starts_.push_back(leaves_.size());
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
