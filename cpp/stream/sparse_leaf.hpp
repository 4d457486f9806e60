// A Hoeffding tree's leaf for sparse rows. It starts to watch a column at the first value that is
// not 0, so its time and memory depend on such values, and not on the number of columns.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "core/random.hpp"
#include "stream/leaf_sums.hpp"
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
  // Lists the row's values that are not 0 in the columns that it watches. It lasts until this
  // thread's next call.
  [[nodiscard]] std::span<const SlotValue> watched(const Row& row) const;
  // Returns whether it took any on.
  bool watch_new_columns(const StreamSettings& settings, const Row& row);
  void widen(const StreamSettings& settings, std::size_t statistics);
  void predict_by_model(const Context& context, std::span<const SlotValue> values,
                        double* out) const;
  void count_histogram_bytes();

  bool is_active_ = false;
  std::vector<double> nonzero_weights_;  // by *slot*, which is a column's place in `columns_`
  SparseBayes bayes_;
  SparseLinear linear_;

  std::unordered_map<std::int32_t, std::int32_t> slots_;  // by column
  std::size_t histogram_bytes_ = 0;
};

}  // namespace hornbeam
