#include "boosting/exact_booster.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/require.hpp"
#include "serving/predict.hpp"
#include "tree/model/describe.hpp"

namespace hornbeam::boosting {

ExactBooster::ExactBooster(Job& job, const Table& table,
                           const std::vector<std::int32_t>& categories, Objective& objective,
                           const TreeSettings& tree_settings, ExactSettings settings)
    : objective_(objective),
      settings_(settings),
      data_(job, table, {Keep::ranks, categories}, std::vector<double>(objective.rows()), 1),
      context_{.data = data_,
               .settings = tree_settings,
               .task = {.columns = table.columns,
                        .criterion = Criterion::squared_error,
                        .categories = categories},
               .rows_are_sorted = false},
      columns_(table.columns),
      forest_{context_.task},
      gain_roots_(table.columns),
      sample_(objective.training_rows()),
      gradients_(objective.stride()),
      hessians_(objective.stride()) {
  check(context_.task);
  require(tree_settings.criterion == Criterion::squared_error &&
              tree_settings.method == Method::best && tree_settings.monotonic_cst.empty() &&
              tree_settings.min_samples_leaf > 0 && tree_settings.max_features > 0 &&
              settings.subsample > 0 && settings.subsample <= 1 && settings.max_newton_step > 0,
          "A setting of the booster is out of range.");
  if (RankedRows::pays(data_.columns, data_.size(), tree_settings.max_depth) &&
      tree_settings.max_leaf_nodes > 256) {
    by_row_ = std::make_unique<RankedRows>(job, data_.columns, data_.size());
    context_.by_row = by_row_.get();
  }
  builder_ = std::make_unique<TreeBuilder>(context_, objective.weights() != nullptr, job.threads());
  std::iota(columns_.begin(), columns_.end(), 0);
}

RoundLosses ExactBooster::boost(Job& job, std::int32_t round) {
  context_.job = &job;
  const Random random = Random(settings_.seed).branch(round);
  const bool is_sampled = settings_.subsample < 1;
  RoundLosses losses{NAN, NAN, NAN, NAN};
  if (is_sampled) draw_sample(random.branch(0));
  objective_.update_huber_delta();
  if (is_sampled && round == 0) losses.out_of_bag_before = mean_loss(job, is_out_of_bag_);
  for (std::int32_t output = 0; output < objective_.outputs(); ++output) {
    const Rows rows = load_gradients(output);
    Tree tree = builder_->grow(rows, columns_, random.branch(1 + output));
    add_tree(job, with_leaf_values(job, std::move(tree), rows), rows, objective_.scores(output));
    job.checkpoint();
  }
  objective_.refresh(job);
  const LossSums means = objective_.mean_losses(job);
  losses.validation = means.validation;
  losses.in_bag = is_sampled ? mean_loss(job, is_in_bag_) : means.training;
  if (is_sampled) losses.out_of_bag = mean_loss(job, is_out_of_bag_);
  return losses;
}

// Selection sampling: each row is taken with the odds that the rows still wanted have.
void ExactBooster::draw_sample(Random random) {
  const std::vector<std::int32_t>& rows = objective_.training_rows();
  auto left = static_cast<std::uint32_t>(rows.size());
  const std::uint32_t size = std::max(1U, static_cast<std::uint32_t>(settings_.subsample * left));
  is_in_bag_.resize(objective_.stride());
  is_out_of_bag_.resize(objective_.stride());
  sample_.resize(size + 1);
  std::uint32_t taken = 0;
  for (const std::int32_t row : rows) {
    const std::uint8_t is_taken = random.below(left--) < size - taken ? 1 : 0;
    is_in_bag_[row] = is_taken;
    is_out_of_bag_[row] = 1 - is_taken;
    sample_[taken] = row;
    taken += is_taken;
  }
  sample_.pop_back();
}

double ExactBooster::mean_loss(Job& job, const std::vector<std::uint8_t>& is_counted) const {
  const double* weights = objective_.weights();
  const double weight =
      weights == nullptr ? std::reduce(is_counted.begin(), is_counted.end(), 0)
                         : std::inner_product(is_counted.begin(), is_counted.end(), weights, 0.0);
  return objective_.mean_losses(job, is_counted.data(), {1, weight}).validation;
}

Rows ExactBooster::load_gradients(std::int32_t output) {
  objective_.differentiate(output, 0, objective_.rows(), gradients_.data(), hessians_.data(),
                           false);
  bool is_valid = true;
  for (const std::int32_t row : sample_) {
    data_.targets[row] = -gradients_[row];
    is_valid &= std::abs(gradients_[row]) <= 4 * TrainingSet::max_target;
  }
  require(is_valid, "Boosting diverged: a gradient is too large. Lower learning_rate.");
  const Rows rows = rows_.reserve(static_cast<std::int32_t>(sample_.size()), objective_.weights());
  std::ranges::copy(sample_, rows.positions);
  std::fill_n(rows.counts, rows.size, 1);
  return rows;
}

// Where the leaves change, the splits record the gradients' means and impurities, which would no
// longer follow from them.
Tree ExactBooster::with_leaf_values(Job& job, Tree tree, const Rows& rows) {
  const bool keeps_means = objective_.loss() == Loss::squared_error;
  LinkedTree linked(std::move(tree), context_.task);
  std::vector<double> values(linked.size());
  Description description = describe(job, linked, values.data());
  Leaves& leaves = linked.tree.leaves;
  add_gains(leaves, description.importances);
  if (keeps_means) return std::move(linked.tree);
  for (std::int32_t index = 0, first = 0; index < linked.size(); ++index) {
    const LinkedTree::Node& node = linked.nodes[index];
    if (!node.is_leaf()) continue;
    const Rows in_leaf = rows.slice(first, leaves.rows[node.index]);
    values[index] = leaves.means[node.index] = leaf_value(in_leaf, node.weight, values[index]);
    require(std::isfinite(values[index]), "Boosting diverged: a leaf's value is not finite.");
    first += in_leaf.size;
  }
  linked.tree.node_values = std::move(values);
  linked.tree.node_impurities = std::move(description.impurities);
  return std::move(linked.tree);
}

// A tree's whole decrease in impurity is the variance of its leaves' means.
void ExactBooster::add_gains(const Leaves& leaves, const std::vector<double>& importances) {
  const double weight = std::accumulate(leaves.weights.begin(), leaves.weights.end(), 0.0);
  double mean = 0;
  for (std::size_t i = 0; i < leaves.means.size(); ++i)
    mean += leaves.weights[i] / weight * leaves.means[i];
  double root = 0;
  for (std::size_t i = 0; i < leaves.means.size(); ++i)
    root = std::hypot(root, std::sqrt(leaves.weights[i] / weight) * (leaves.means[i] - mean));
  for (std::size_t j = 0; j < importances.size(); ++j) {
    if (importances[j] > 0)
      gain_roots_[j] = std::hypot(gain_roots_[j], root * std::sqrt(importances[j]));
  }
}

// `mean` is that of the rows' negative gradients.
double ExactBooster::leaf_value(const Rows& rows, double weight, double mean) const {
  const std::span<const std::int32_t> members(rows.positions, rows.size);
  if (objective_.needs_line_search()) {
    std::vector<WeightedValue> residuals(rows.size);
    std::ranges::transform(members, residuals.begin(),
                           [&](std::int32_t row) { return objective_.residual(row); });
    return objective_.line_search(residuals, false);
  }
  if (mean == 0) return 0;
  double hessian = 0;
  for (const std::int32_t row : members)
    hessian += (rows.weights == nullptr ? 1 : rows.weights[row] / weight) * hessians_[row];
  if (rows.weights == nullptr) hessian /= weight;
  // The classes' steps are found one by one, but only their differences count.
  const double classes = objective_.outputs();
  const double step = (classes > 1 ? (classes - 1) / classes : 1) * mean / hessian;
  return std::clamp(step, -settings_.max_newton_step, settings_.max_newton_step);
}

// The builder leaves its rows in the order of the leaves. Any others have to walk the tree.
void ExactBooster::add_tree(Job& job, Tree tree, const Rows& rows, double* scores) {
  const double rate = settings_.learning_rate;
  const bool has_all_rows = rows.size == objective_.rows();
  const std::int32_t* row = rows.positions;
  for (std::size_t leaf = 0; has_all_rows && leaf < tree.leaves.means.size(); ++leaf) {
    const double step = rate * tree.leaves.means[leaf];
    for (const std::int32_t* end = row + tree.leaves.rows[leaf]; row != end; ++row)
      scores[*row] += step;
  }
  forest_.trees.push_back(std::make_shared<const PackedTree>(std::move(tree), forest_.task));
  if (has_all_rows) return;
  const Forest last{forest_.task, {forest_.trees.back()}};
  double* values = gradients_.data();  // which are no longer needed
  find_leaf_values(job, {last}, data_.table, values);
  for (std::int32_t i = 0; i < objective_.rows(); ++i) scores[i] += rate * values[i];
}

}  // namespace hornbeam::boosting
