// A Hoeffding tree's leaf for sparse rows. It starts to watch a column at the first value that is
// not 0, so its time and memory depend on such values, and not on the number of columns.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "core/random.hpp"
#include "stream/leaf_sums.hpp"
#include "stream/slot_table.hpp"
#include "stream/sparse_models.hpp"

namespace hornbeam {

// Its methods are those of Leaf.
class SparseLeaf : public LeafSums {
 public:
  using Row = SparseRow;

  SparseLeaf() = default;
  explicit SparseLeaf(LeafSums sums) : LeafSums(std::move(sums)) {}

  [[nodiscard]] bool is_active() const { return is_active_; }

  void activate(const StreamSettings& settings, Random& random);
  void rest() { *this = SparseLeaf(at_rest()); }
  void add_column(const StreamSettings& settings, Random& random);
  void scale_weights(const StreamSettings& settings, double factor);

  void predict(const Context& context, const Row& row, double* out) const;
  std::size_t learn(const Context& context, const ExampleOf<Row>& example, double* out);

  StreamSplit propose(const Context& context);
  [[nodiscard]] SparseLeaf child(const StreamSettings& settings, const StreamSplit& split,
                                 bool is_left) const;

  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] static std::size_t bytes_to_activate(const StreamSettings& settings,
                                                     std::size_t statistics);

  void check(const StreamSettings& settings, std::size_t classes);

  template <class Archive>
  void store(Archive& archive) {
    archive(depth_, centre_, totals_, columns_, sums_, rows_, waited_, histograms_, lead_,
            is_active_, nonzero_weights_, bayes_, linear_);
  }

 private:
  // A row's values in the columns that the leaf watches.
  struct Watched {
    std::vector<SlotValue> numbers;  // that are not 0
    std::vector<SlotValue> categories;
    bool is_whole_row = true;
  };

  // The result lasts until this thread's next call.
  [[nodiscard]] const Watched& watched(const Context& context, const Row& row) const;
  // Returns false if the leaf is full.
  bool watch(const StreamSettings& settings, std::int32_t column);
  void watch_new_columns(const Context& context, const Row& row);
  void add_to_histograms(const StreamSettings& settings, const Target& target,
                         std::span<const SlotValue> values, bool are_categories);
  void widen(const StreamSettings& settings, std::size_t statistics);
  void predict_by_model(const Context& context, const Watched& values, double* out) const;
  void count_histogram_bytes();

  bool is_active_ = false;
  std::vector<double> nonzero_weights_;  // by *slot*, which is a column's place in `columns_`
  SparseBayes bayes_;
  SparseLinear linear_;

  SlotTable slots_;
  std::size_t histogram_bytes_ = 0;
};

}  // namespace hornbeam
