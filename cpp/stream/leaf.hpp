// A Hoeffding tree's leaf for dense rows. It draws its columns when it becomes active, and its
// model is naive Bayes or a linear one.
#pragma once

#include <cstdint>
#include <utility>

#include "core/random.hpp"
#include "stream/leaf_models.hpp"
#include "stream/leaf_sums.hpp"

namespace hornbeam {

class Leaf : public LeafSums {
 public:
  using Row = const double*;

  Leaf() = default;
  explicit Leaf(LeafSums sums) : LeafSums(std::move(sums)) {}

  [[nodiscard]] bool is_active() const { return !columns_.empty(); }

  void activate(const StreamSettings& settings, Random& random);
  void rest() { *this = Leaf(at_rest()); }
  // Watches the last column of the settings too, with the chance that it would have been drawn.
  void add_column(const StreamSettings& settings, Random& random);
  void scale_weights(const StreamSettings& settings, double factor);

  // Both write `context.width` numbers. `learn` writes what it predicted beforehand, and returns
  // the bytes that it added.
  void predict(const Context& context, const double* values, double* out) const;
  std::size_t learn(const Context& context, const Example& example, double* out);

  StreamSplit propose(const Context& context);
  [[nodiscard]] Leaf child(const StreamSettings& settings, const StreamSplit& split,
                           bool is_left) const;

  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] static std::size_t bytes_to_activate(const StreamSettings& settings,
                                                     std::size_t statistics);

  void check(const StreamSettings& settings, std::size_t classes) const;

  template <class Archive>
  void store(Archive& archive) {
    archive(depth_, centre_, totals_, columns_, sums_, rows_, waited_, histograms_, bayes_, linear_,
            lead_);
  }

 private:
  [[nodiscard]] WatchedRow watched(const Context& context, const double* values) const {
    const auto size = static_cast<std::int32_t>(columns_.size());
    return {values, context.blanks, size < context.settings.columns ? columns_.data() : nullptr,
            size};
  }
  double learn_linear(const Context& context, const Example& example);
  void predict_by_bayes(const Context& context, const double* values, double* out) const;
  void weigh_categories(const Context& context, const double* values, double* out) const;
  std::size_t add_to_histograms(const Context& context, const Example& example);
  void widen(const StreamSettings& settings, std::size_t statistics);

  BayesModel bayes_;
  LinearModel linear_;
};

}  // namespace hornbeam
