// What all leaves of Hoeffding trees share: the target's sums, the histograms of the columns that
// they watch, and the choice of a split. An *active* leaf can split and fit a model. A resting one
// keeps only its target's sums.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "stream/column_histogram.hpp"
#include "stream/example.hpp"

namespace hornbeam {

class LeafSums {
 public:
  [[nodiscard]] std::int32_t depth() const { return depth_; }
  [[nodiscard]] std::span<const double> totals() const { return totals_; }
  [[nodiscard]] double centre() const { return centre_; }

  [[nodiscard]] bool is_due(const StreamSettings& settings) const {
    return waited_ >= settings.grace_period;
  }

  // The loss that its rows have cost: what there is to gain by keeping it active.
  [[nodiscard]] double promise(const StreamSettings& settings) const;
  [[nodiscard]] static std::size_t resting_bytes(std::size_t statistics) {
    return 32 + (2 * statistics * sizeof(double));
  }

 protected:
  static constexpr std::size_t overhead_bytes =
      256;  // the allocator's, on an active leaf's vectors

  // With many classes there is room for more, so that few new ones make a leaf move its tables.
  static std::size_t room_for(std::size_t statistics) {
    return statistics + (statistics < 32 ? 0 : statistics / 8);
  }
  static std::size_t statistics_for(const StreamSettings& settings, const Target& target) {
    return settings.classifies() ? target.label() + 1 : std::size_t{target_statistics};
  }
  // Turns logarithms, less a constant, into probabilities.
  static void exponentiate(double* out, std::size_t classes);

  [[nodiscard]] bool has_model(const StreamSettings& settings) const {
    return settings.leaf_rule != LeafRule::constant && rows_ > 0;
  }
  [[nodiscard]] bool prefers_model(const StreamSettings& settings) const {
    return has_model(settings) && (settings.leaf_rule == LeafRule::model || lead_ >= 0);
  }
  void predict_constant(const Context& context, double* out) const;
  // Adds to naive Bayes' logarithms what the category says, in the column at this place.
  void weigh_category(std::size_t slot, double category, double* out) const {
    const ColumnHistogram& histogram = histograms_[slot];
    if (histogram.bins() < 2) return;
    const double* sums = histogram.sums_of_category(category, sums_.size());
    for (std::size_t k = 0; sums != nullptr && k < totals_.size(); ++k)
      out[k] += std::log((sums[k] + 1) / (sums_[k] + static_cast<double>(histogram.bins())));
  }
  // Given the model's prediction, updates its lead and leaves the leaf's own prediction in `out`.
  void judge_model(const Context& context, const Target& target, double* out);

  void add_target(const StreamSettings& settings, const Target& target, double* sums) const {
    if (settings.classifies()) {
      sums[target.label()] += target.weight;
      return;
    }
    const double deviation = target.target - centre_;
    sums[target_weight] += target.weight;
    sums[target_sum] += target.weight * deviation;
    sums[target_squares] += target.weight * deviation * deviation;
  }
  void count_row(const StreamSettings& settings, const Target& target) {
    add_target(settings, target, sums_.data());
    ++rows_;
    waited_ += target.weight;
  }

  // Among the columns at these places in `columns_`. Its test has no column unless the Hoeffding
  // bound allows the split. If it `needs_gain`, the best must also clearly beat no split.
  StreamSplit best_split(const Context& context, std::span<const std::size_t> slots,
                         bool needs_gain = false);
  // Both give a leaf that is not active yet.
  [[nodiscard]] LeafSums side_of(const StreamSettings& settings, const StreamSplit& split,
                                 bool is_left) const;
  [[nodiscard]] LeafSums at_rest() const;

  // Returns the factor that it used.
  double scale_sums(const StreamSettings& settings, double factor);
  void check_sums(const StreamSettings& settings, std::size_t classes, bool is_active) const;

  std::int32_t depth_ = 0;
  double centre_ = 0;           // from which regression targets are measured
  std::vector<double> totals_;  // by statistic, with the rows that it inherited

  std::vector<std::int32_t> columns_;  // those that it watches
  std::vector<double> sums_;           // by statistic, since it became active; padded with zeros
  std::int64_t rows_ = 0;              // likewise
  double waited_ = 0;                  // the weight since the last try to split
  std::vector<ColumnHistogram> histograms_;
  double lead_ = 0;  // by how much the model has beaten the constant
};

}  // namespace hornbeam
