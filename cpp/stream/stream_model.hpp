// Any streaming model: one or more trees that each see every row in order, and vote.
//
// A batch is read a block of rows at a time. Each tree takes the whole block on one thread, and the
// votes are added in the trees' order, so neither the threads nor the batches change anything.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "core/job.hpp"
#include "core/table.hpp"
#include "stream/adaptive_tree.hpp"
#include "stream/archive.hpp"
#include "stream/first_rows.hpp"
#include "stream/hoeffding_tree.hpp"
#include "stream/mondrian_tree.hpp"
#include "stream/stream_batch.hpp"
#include "stream/variance_calibration.hpp"
#include "stream/weight_unit.hpp"

namespace hornbeam {

enum class StreamKind : std::uint8_t {
  hoeffding,
  adaptive,
  mondrian,
  sparse_hoeffding,
  sparse_adaptive
};

// One row, with what the caller has prepared for all such rows and has checked. The values are
// allowed ones. A dense row and its blanks are as the kernels take them: see WatchedRow.
struct LoneRow {
  SparseRow cells;                               // a dense row lists no columns
  std::span<const std::uint8_t> is_categorical;  // by column
  const double* blanks;
  bool has_categories;
  std::size_t width;
};

// Turns the trees' votes, which lie `stride` apart and are by class in order of arrival, into one
// row of probabilities.
void place_votes(const double* votes, std::size_t trees, std::size_t stride,
                 std::span<const std::int64_t> places, std::span<double> out);

// NaN for each column that is categorical or not yet known, and then for the rest of a group.
std::vector<double> blanks_of(std::span<const std::uint8_t> is_categorical, std::size_t known);

class StreamModel {
 public:
  // A sparse kind becomes the dense one if the stream's first rows have too few zeros.
  StreamModel(StreamKind kind, const StreamSettings& settings);
  explicit StreamModel(Reader reader);

  [[nodiscard]] const StreamSettings& settings() const { return settings_; }
  [[nodiscard]] std::size_t classes() const { return classes_; }
  [[nodiscard]] double rows() const { return weight_unit_.rows(); }

  // `out` is rows by outputs.
  void predict(Job& job, const StreamBatch& batch, double* out) const;

  // Refuses a bad batch before it changes anything. Unless `out` is null, it gets what was
  // predicted for each row just before it was learned, with variances that are not calibrated.
  void learn(Job& job, const StreamBatch& batch, double* out);

  // For a Hoeffding tree, whose work on a row is less than that of preparing a batch. `vote` has
  // the row's width, with the classes in order of arrival. Both return false if they decline.
  bool predict_row(const LoneRow& row, double* vote) const;
  bool learn_row(const LoneRow& row, double target, double* vote);

  [[nodiscard]] StreamKind kind() const { return static_cast<StreamKind>(trees_.index()); }
  [[nodiscard]] bool is_hoeffding_tree() const {
    return settings_.trees == 1 &&
           (kind() == StreamKind::hoeffding || kind() == StreamKind::sparse_hoeffding);
  }
  [[nodiscard]] bool has_sparse_leaves() const { return kind() >= StreamKind::sparse_hoeffding; }
  [[nodiscard]] bool may_change_kind() const { return first_rows_.has_value(); }
  [[nodiscard]] std::vector<std::int64_t> leaves() const;
  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] std::int64_t drifts() const;
  [[nodiscard]] Tree to_batch_tree(const Task& task, std::span<const std::int32_t> places) const;
  [[nodiscard]] Writer write();

 private:
  template <class Member, class Work>
  void by_blocks(Job& job, const StreamBatch& batch, std::size_t begin, std::size_t end,
                 double* out, const Work& work) const;
  void learn_rows(Job& job, const StreamBatch& batch, std::span<const WeightUnit::Counted> weights,
                  std::size_t begin, std::size_t end, double* out);
  void relearn_as_dense(Job& job, const StreamBatch& rows);
  void add_column(std::int32_t max_features);
  [[nodiscard]] std::size_t width(const StreamBatch& batch) const {
    return settings_.classifies() ? batch.places.size() : 2;
  }
  [[nodiscard]] Context context_of(const LoneRow& row) const {
    return {settings_,  history_,          row.width, row.is_categorical.data(),
            row.blanks, row.has_categories};
  }
  [[nodiscard]] bool takes(const LoneRow& row) const {
    return !is_broken_ && !may_change_kind() &&
           std::ssize(row.is_categorical) == settings_.columns &&
           row.width == (settings_.classifies() ? classes_ : 2);
  }
  void start(StreamKind kind);
  void plant(StreamKind kind);
  void check(Job& job, const StreamBatch& batch) const;
  [[nodiscard]] bool keeps_history() const { return kind() == StreamKind::mondrian; }
  [[nodiscard]] bool has_variance() const { return keeps_history() && !settings_.classifies(); }

  StreamSettings settings_;
  std::uint32_t classes_ = 0;
  History history_;
  WeightUnit weight_unit_;
  VarianceCalibration calibration_;
  std::optional<FirstRows> first_rows_;
  // In the order of StreamKind.
  std::variant<std::vector<HoeffdingTree>, std::vector<AdaptiveTree>, std::vector<MondrianTree>,
               std::vector<SparseHoeffdingTree>, std::vector<SparseAdaptiveTree>>
      trees_;
  bool is_broken_ = false;
};

}  // namespace hornbeam
