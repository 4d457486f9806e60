// Any streaming model: one or more trees that each see every row in order, and vote.
//
// A batch is read a block of rows at a time. Each tree takes the whole block on one thread, and the
// votes are added in the trees' order, so neither the threads nor the batches change anything.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "core/job.hpp"
#include "core/table.hpp"
#include "stream/adaptive_tree.hpp"
#include "stream/archive.hpp"
#include "stream/hoeffding_tree.hpp"
#include "stream/mondrian_tree.hpp"
#include "stream/weight_unit.hpp"

namespace hornbeam {

enum class StreamKind : std::uint8_t { hoeffding, adaptive, mondrian };

// Squares of values, times weights, must add up without overflowing.
constexpr double max_stream_value = 1e100;

inline bool is_allowed(double value, bool takes_missing) {
  return takes_missing ? !(std::abs(value) > max_stream_value)
                       : std::abs(value) <= max_stream_value;
}

// The row of a batch at which a column is added, and `max_features` from then on.
using NewColumn = std::pair<std::size_t, std::int32_t>;

struct StreamBatch {
  Table table;
  std::span<const std::uint8_t> is_categorical;  // by column
  std::span<const std::int64_t> places;          // in a row of outputs, of each class so far
  std::size_t outputs = 2;  // in a row: class probabilities, or a mean and a variance
  std::span<const double> targets{};
  std::span<const double> weights{};         // empty if all are 1
  std::span<const NewColumn> new_columns{};  // the last ones of the table
};

class StreamModel {
 public:
  StreamModel(StreamKind kind, const StreamSettings& settings);
  explicit StreamModel(Reader reader);

  [[nodiscard]] const StreamSettings& settings() const { return settings_; }
  [[nodiscard]] std::size_t classes() const { return classes_; }
  [[nodiscard]] double rows() const { return weight_unit_.rows(); }

  // `out` is rows by outputs.
  void predict(Job& job, const StreamBatch& batch, double* out) const;

  // Refuses a bad batch before it changes anything. Unless `out` is null, it gets what was
  // predicted for each row just before it was learned.
  void learn(Job& job, const StreamBatch& batch, double* out);

  [[nodiscard]] std::vector<std::int64_t> leaves() const;
  [[nodiscard]] std::size_t bytes() const;
  [[nodiscard]] std::int64_t drifts() const;
  [[nodiscard]] Tree to_batch_tree(const Task& task, std::span<const std::int32_t> places) const;
  [[nodiscard]] Writer write();

 private:
  template <class Work>
  void by_blocks(Job& job, const StreamBatch& batch, std::size_t begin, std::size_t end,
                 double* out, const Work& work) const;
  void learn_rows(Job& job, const StreamBatch& batch, std::span<const WeightUnit::Counted> weights,
                  std::size_t begin, std::size_t end, double* out);
  void add_column(std::int32_t max_features);
  [[nodiscard]] std::size_t width(const StreamBatch& batch) const {
    return settings_.classifies() ? batch.places.size() : 2;
  }
  void start(StreamKind kind);
  void check(Job& job, const StreamBatch& batch) const;
  [[nodiscard]] bool keeps_history() const { return trees_.index() == 2; }

  StreamSettings settings_;
  std::uint32_t classes_ = 0;
  History history_;
  WeightUnit weight_unit_;
  std::variant<std::vector<HoeffdingTree>, std::vector<AdaptiveTree>, std::vector<MondrianTree>>
      trees_;
  bool is_broken_ = false;
};

}  // namespace hornbeam
