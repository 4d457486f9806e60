// A Hoeffding tree's leaf. An *active* one keeps histograms by column, and can split and fit a
// model: naive Bayes, or a linear one. A resting one keeps only its target's sums.
#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "core/random.hpp"
#include "stream/column_histogram.hpp"
#include "stream/example.hpp"
#include "stream/leaf_models.hpp"

namespace hornbeam {

class Leaf {
 public:
  [[nodiscard]] bool is_active() const { return !columns_.empty(); }
  [[nodiscard]] std::int32_t depth() const { return depth_; }
  [[nodiscard]] std::span<const double> totals() const { return totals_; }
  [[nodiscard]] double centre() const { return centre_; }

  void activate(const StreamSettings& settings, Random& random);
  void rest();
  // Watches the last column of the settings too, with the chance that it would have been drawn.
  void add_column(const StreamSettings& settings, Random& random);
  void scale_weights(const StreamSettings& settings, double factor);

  // Both write `context.width` numbers. `learn` writes what it predicted beforehand, and returns
  // the bytes that it added.
  void predict(const Context& context, const double* values, double* out) const;
  std::size_t learn(const Context& context, const Example& example, double* out);

  [[nodiscard]] bool is_due(const StreamSettings& settings) const {
    return waited_ >= settings.grace_period;
  }
  // Its test has no column unless the Hoeffding bound allows the split.
  CandidateSplit propose(const Context& context);
  [[nodiscard]] std::pair<Leaf, Leaf> children(const StreamSettings& settings,
                                               const CandidateSplit& split) const;

  // The loss that its rows have cost: what there is to gain by keeping it active.
  [[nodiscard]] double promise(const StreamSettings& settings) const;
  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] static std::size_t resting_bytes(std::size_t statistics) {
    return 32 + (2 * statistics * sizeof(double));
  }
  [[nodiscard]] static std::size_t bytes_to_activate(const StreamSettings& settings,
                                                     std::size_t statistics);

  void check(const StreamSettings& settings, std::size_t classes) const;

  template <class Archive>
  void store(Archive& archive) {
    archive(depth_, centre_, totals_, columns_, sums_, rows_, waited_, histograms_, bayes_, linear_,
            lead_);
  }

 private:
  [[nodiscard]] bool has_model(const StreamSettings& settings) const {
    return settings.leaf_rule != LeafRule::constant && rows_ > 0;
  }
  [[nodiscard]] bool prefers_model(const StreamSettings& settings) const {
    return has_model(settings) && (settings.leaf_rule == LeafRule::model || lead_ >= 0);
  }
  [[nodiscard]] WatchedRow watched(const Context& context, const double* values) const {
    const auto size = static_cast<std::int32_t>(columns_.size());
    return {values, context.blanks, size < context.settings.columns ? columns_.data() : nullptr,
            size};
  }
  void predict_constant(const Context& context, double* out) const;
  void predict_by_bayes(const Context& context, const double* values, double* out) const;
  void weigh_categories(const Context& context, const double* values, double* out) const;
  std::size_t add_to_histograms(const Context& context, const Example& example);
  void widen(const StreamSettings& settings, std::size_t statistics);

  std::int32_t depth_ = 0;
  double centre_ = 0;           // from which regression targets are measured
  std::vector<double> totals_;  // by statistic, with the rows that it inherited

  std::vector<std::int32_t> columns_;  // those that it watches
  std::vector<double> sums_;           // by statistic, since it became active
  std::int64_t rows_ = 0;              // likewise
  double waited_ = 0;                  // the weight since the last try to split
  std::vector<ColumnHistogram> histograms_;
  BayesModel bayes_;
  LinearModel linear_;
  double lead_ = 0;  // by how much the model has beaten the constant
};

}  // namespace hornbeam
