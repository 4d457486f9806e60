#include "boosting/categorical_features.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/random.hpp"

namespace hornbeam::boosting {
namespace {

// Up to this many categories always get bins of their own, and more do if each has enough rows.
constexpr std::int32_t few_categories = 32;
constexpr std::int64_t enough_rows_per_category = 100;

// With this many rows each, they do so once they show an effect.
constexpr std::int64_t rows_per_proven_category = 40;

// A split lists categories, so all but this many of the commonest count as missing.
constexpr std::int32_t max_ordered_categories = 32'768;

constexpr std::int32_t folds = 8;

// Standard deviations by which rows of one category must agree more than chance would have them.
constexpr double min_evidence = 2.5;

// More for a slope, as the best of many columns is taken.
constexpr double min_slope_evidence = 5;
constexpr std::int32_t sampled_rows = 4096;
constexpr std::int32_t sampled_rows_per_category = 64;

// By row. Missing values have the number `categories`.
std::vector<std::int32_t> read_categories(const BinningInput& input, std::int32_t column,
                                          std::int32_t categories) {
  std::vector<std::int32_t> found(input.rows);
  std::int32_t* next = found.data();
  for (const Table& table : input.tables) {
    const Block& block = table.block_of(column);
    block.visit([&](auto cells) {
      for (std::int64_t row = 0; row < table.rows; ++row)
        *next++ =
            category_of(static_cast<double>(cells(row, column - block.first_column)), categories);
    });
  }
  return found;
}

// By category, the one that it counts as.
std::vector<std::int32_t> pool_rarest(const BinningInput& input,
                                      std::span<const std::int32_t> by_row,
                                      std::int32_t categories) {
  std::vector<std::int32_t> pooled(categories + 1);
  std::iota(pooled.begin(), pooled.end(), 0);
  if (categories <= max_ordered_categories) return pooled;
  std::vector<std::int32_t> counts(categories + 1);
  for (const std::int32_t row : input.training_rows) ++counts[by_row[row]];
  std::vector<std::int32_t> order(pooled.begin(), pooled.end() - 1);
  std::ranges::nth_element(order, order.begin() + max_ordered_categories, {},
                           [&](std::int32_t c) { return std::pair(-counts[c], c); });
  for (const std::int32_t category : std::span(order).subspan(max_ordered_categories))
    pooled[category] = categories;
  return pooled;
}

std::int32_t fold_of(std::int32_t row) {
  return static_cast<std::int32_t>(Random(row).below(folds));
}

struct CategorySums {
  std::array<GradientPair, folds> by_fold{};
  GradientPair total{};
  double squares = 0;  // of the gradients
  double fourth_powers = 0;
  double hessian_squares = 0;
  std::int64_t rows = 0;

  void add(std::int32_t fold, double gradient, double hessian) {
    by_fold[fold] = {by_fold[fold].gradient + gradient, by_fold[fold].hessian + hessian};
    total = {total.gradient + gradient, total.hessian + hessian};
    squares += gradient * gradient;
    fourth_powers += gradient * gradient * gradient * gradient;
    hessian_squares += hessian * hessian;
    ++rows;
  }
};

struct Effect {
  double evidence = 0;  // in standard deviations
  // The hessian to add to each category's: the ratio of the variance within categories to that
  // between them, by the method of moments.
  double prior = 0;
};

Effect effect_of(std::span<const CategorySums> sums) {
  double agreement = 0;  // products of gradients, over pairs of rows that share a category
  double chance_variance = 0;
  double pairs = 0;
  GradientPair all{};
  for (const CategorySums& category : sums) {
    const auto [gradient, hessian] = category.total;
    all = {all.gradient + category.squares, all.hessian + hessian};
    if (category.rows < 2 || hessian <= 0) continue;
    agreement += ((gradient * gradient) - category.squares) / hessian;
    chance_variance +=
        2 * ((category.squares * category.squares) - category.fourth_powers) / hessian / hessian;
    pairs += hessian - (category.hessian_squares / hessian);
  }
  if (agreement <= 0 || chance_variance <= 0 || pairs <= 0) return {};
  const double between = agreement / pairs;
  const double mean_hessian =
      all.hessian / std::transform_reduce(sums.begin(), sums.end(), 0.0, std::plus{},
                                          [](const CategorySums& c) { return c.rows; });
  return {agreement / std::sqrt(chance_variance),
          std::max((all.gradient / all.hessian / between) - mean_hessian, mean_hessian / 4)};
}

struct Grouping {
  std::vector<std::int32_t> rows{};
  std::vector<std::int32_t> by_row;  // the group of each of the table's rows
  std::int32_t groups = 0;
};

class StatisticBinner {
 public:
  StatisticBinner(const BinningInput& input, std::vector<std::int32_t> by_row,
                  std::int32_t categories)
      : input_(input),
        all_{{input.training_rows.begin(), input.training_rows.end()}, std::move(by_row)},
        places_(pool_rarest(input, all_.by_row, categories)),
        gradients_(input.rows),
        hessians_(input.rows) {
    // Sums are kept only for the categories that stand for themselves.
    std::vector<std::int32_t> renumbered(places_.size());
    for (std::int32_t c = 0; c <= categories; ++c)
      renumbered[c] = places_[c] == c ? all_.groups++ : 0;
    for (std::int32_t& place : places_) place = renumbered[place];
    for (std::int32_t& category : all_.by_row) category = places_[category];
  }

  // Whether the categories differ in their gradients' mean or, as under an interaction, their size.
  bool shows_effect(const Objective& objective) {
    for (std::int32_t output = 0; output < objective.outputs(); ++output) {
      if (!differentiate(objective, output)) continue;
      if (effect_of(sum_means()).evidence > min_evidence) return true;
      for (const std::int32_t row : all_.rows) gradients_[row] = std::abs(gradients_[row]);
      if (effect_of(sum_means()).evidence > min_evidence) return true;
    }
    return false;
  }

  std::vector<Feature> bin(Job& job, const Objective& objective, std::span<const Feature> others) {
    const Grouping sampled = sample();
    std::vector<Feature> features;
    for (std::int32_t output = 0; output < objective.outputs(); ++output) {
      job.checkpoint();
      if (!differentiate(objective, output)) continue;
      const auto add = [&](const std::vector<CategorySums>& sums) {
        const Effect effect = effect_of(sums);
        if (effect.evidence <= min_evidence) return;
        features.push_back(bin_statistic(sums, effect.prior));
        features.back().output = objective.outputs() > 1 ? output : Feature::every_output;
      };
      add(sum_means());
      const Feature* best = nullptr;
      double most_evidence = min_slope_evidence;
      for (const Feature& other : others) {
        job.checkpoint();
        const double evidence = effect_of(sum_slopes(sampled, other)).evidence;
        if (evidence > most_evidence) best = &other;
        most_evidence = std::max(most_evidence, evidence);
      }
      if (best != nullptr) add(sum_slopes(all_, *best));
    }
    return features;
  }

 private:
  [[nodiscard]] Feature bin_statistic(std::span<const CategorySums> sums, double prior) const {
    const auto statistic = [&](const CategorySums& category, GradientPair left_out) {
      return (category.total.gradient - left_out.gradient) /
             (category.total.hessian - left_out.hessian + prior);
    };
    std::vector<ValueCount> values;
    values.reserve(sums.size());
    for (const CategorySums& category : sums)
      values.push_back({statistic(category, {}), category.rows});
    const BinEdges edges(choose_edges(merge_equal(std::move(values)), input_.max_bins));

    std::vector<std::array<std::uint8_t, folds + 1>> bins(all_.groups);  // the last uses every fold
    for (std::int32_t c = 0; c < all_.groups; ++c) {
      for (std::int32_t fold = 0; fold <= folds; ++fold) {
        bins[c][fold] =
            edges.bin_of(statistic(sums[c], fold < folds ? sums[c].by_fold[fold] : GradientPair{}));
      }
    }
    Feature feature;
    feature.bins = edges.bins();
    for (const std::int32_t place : places_) feature.bin_of_category.push_back(bins[place][folds]);
    std::uint8_t* out = feature.by_row.reserve(input_.rows);
    for (std::int32_t row = 0; row < input_.rows; ++row)
      out[row] = bins[all_.by_row[row]][input_.is_excluded[row] != 0 ? folds : fold_of(row)];
    return feature;
  }

  // Some rows of some categories. They are enough to find a strong effect among many columns.
  [[nodiscard]] Grouping sample() const {
    std::vector<std::int32_t> wanted(all_.groups);
    for (const std::int32_t row : all_.rows) ++wanted[all_.by_row[row]];
    std::vector<std::int32_t> groups(all_.groups, -1);
    Grouping sample{.by_row = std::vector<std::int32_t>(input_.rows)};
    std::int32_t planned = 0;
    for (const std::int32_t row : all_.rows) {
      const std::int32_t c = all_.by_row[row];
      if (groups[c] < 0 && wanted[c] > 1 && planned < sampled_rows) {
        groups[c] = sample.groups++;
        planned += wanted[c] = std::min(wanted[c], sampled_rows_per_category);
      }
      if (groups[c] < 0 || wanted[c]-- <= 0) continue;
      sample.rows.push_back(row);
      sample.by_row[row] = groups[c];
    }
    return sample;
  }

  // Scaled so that their powers stay in range. False if they cannot be.
  bool differentiate(const Objective& objective, std::int32_t output) {
    const GradientPair largest =
        objective.differentiate(output, 0, input_.rows, gradients_.data(), hessians_.data());
    if (!std::isnormal(largest.gradient) || !std::isnormal(largest.hessian)) return false;
    for (const std::int32_t row : all_.rows) {
      gradients_[row] /= largest.gradient;
      hessians_[row] /= largest.hessian;
    }
    return true;
  }

  // Of the derivatives by a coefficient of `factor(row)`, less the part that all groups share.
  template <class Factor>
  [[nodiscard]] std::vector<CategorySums> sum_groups(const Grouping& grouping,
                                                     const Factor& factor) const {
    const auto derivatives = [&](std::int32_t row) {
      const double x = factor(row);
      return GradientPair{gradients_[row] * x, hessians_[row] * x * x};
    };
    GradientPair total{};
    for (const std::int32_t row : grouping.rows) {
      const auto [gradient, hessian] = derivatives(row);
      total = {total.gradient + gradient, total.hessian + hessian};
    }
    const double mean = total.hessian > 0 ? total.gradient / total.hessian : 0;
    std::vector<CategorySums> sums(grouping.groups);
    for (const std::int32_t row : grouping.rows) {
      const auto [gradient, hessian] = derivatives(row);
      sums[grouping.by_row[row]].add(fold_of(row), gradient - (mean * hessian), hessian);
    }
    return sums;
  }

  [[nodiscard]] std::vector<CategorySums> sum_means() const {
    return sum_groups(all_, [](std::int32_t /*row*/) { return 1.0; });
  }

  // The bins are centred in each group, so that its mean does not pass for a slope.
  [[nodiscard]] std::vector<CategorySums> sum_slopes(const Grouping& grouping,
                                                     const Feature& along) const {
    std::vector<double> centres(grouping.groups);
    std::vector<std::int32_t> counts(grouping.groups);
    for (const std::int32_t row : grouping.rows) {
      centres[grouping.by_row[row]] += along.by_row[row];
      ++counts[grouping.by_row[row]];
    }
    for (std::int32_t i = 0; i < grouping.groups; ++i) centres[i] /= std::max(counts[i], 1);
    return sum_groups(grouping, [&](std::int32_t row) {
      return along.by_row[row] - centres[grouping.by_row[row]];
    });
  }

  static std::vector<ValueCount> merge_equal(std::vector<ValueCount> values) {
    std::ranges::sort(values, {}, &ValueCount::value);
    std::vector<ValueCount> merged;
    for (const ValueCount& entry : values) {
      if (merged.empty() || merged.back().value != entry.value) merged.push_back({entry.value, 0});
      merged.back().count += entry.count;
    }
    return merged;
  }

  const BinningInput& input_;
  Grouping all_;                      // the training rows
  std::vector<std::int32_t> places_;  // by category, that of its sums
  Buffer<double> gradients_;
  Buffer<double> hessians_;
};

}  // namespace

bool needs_statistic(std::int32_t categories, std::int64_t training_rows) {
  const bool are_well_filled = training_rows >= enough_rows_per_category * categories;
  return categories > few_categories && (categories > max_value_bins || !are_well_filled);
}

std::vector<Feature> bin_categorical_column(Job& job, const BinningInput& input,
                                            const Objective& objective, std::int32_t column,
                                            std::int32_t categories,
                                            std::span<const Feature> others) {
  std::vector<std::int32_t> by_row = read_categories(input, column, categories);
  std::vector<Feature> features;
  const std::int64_t rows = std::ssize(input.training_rows);
  const bool may_prove_itself =
      categories <= max_value_bins && rows >= rows_per_proven_category * categories;
  if (!needs_statistic(categories, rows) ||
      (may_prove_itself && StatisticBinner(input, by_row, categories).shows_effect(objective))) {
    Feature& feature = features.emplace_back();
    feature.bins = categories;
    feature.is_unordered = true;
    feature.bin_of_category.resize(categories + 1);
    std::iota(feature.bin_of_category.begin(), feature.bin_of_category.end(), 0);
    std::ranges::copy(by_row, feature.by_row.reserve(input.rows));
  } else {
    features = StatisticBinner(input, std::move(by_row), categories).bin(job, objective, others);
  }
  for (Feature& feature : features) feature.column = column;
  return features;
}

}  // namespace hornbeam::boosting
