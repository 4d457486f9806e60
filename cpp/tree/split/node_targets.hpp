// A node's weights and targets, copied next to each other in the form that a scan reads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "data/sorter.hpp"
#include "tree/split/context.hpp"

namespace hornbeam {

class NodeTargets {
 public:
  // Rows of `values` are padded to this, so that loops over outputs need no tail.
  static constexpr std::int32_t output_group = 4;

  explicit NodeTargets(const BuildContext& build_context);

  // `weights` must be filled first, with one for each position.
  void load(const std::int32_t* positions);

  // Writes the task's width of class fractions, means or medians, and returns the impurity of
  // `values` or `labels` times the weight, added over the outputs. Entropy is in nats.
  double summarise(double* node_values) const;

  // What one unit of that cost is in the user's terms, as a mean over the outputs.
  [[nodiscard]] double in_user_units(double cost) const;
  // The square root of that, which is finite and above 0 for targets of any size.
  [[nodiscard]] double root_in_user_units(double cost) const;

  [[nodiscard]] std::int32_t size() const { return static_cast<std::int32_t>(weights.size()); }

  const BuildContext& context;
  const Task& task;
  std::vector<double> weights;
  double weight = 0;

  // Classification. Classes are numbered afresh, so that absent ones cost nothing.
  std::vector<std::int32_t> labels;     // by row and output
  std::vector<std::int32_t> classes;    // by new number: the training set's
  std::vector<std::int32_t> output_of;  // by new number

  // Regression. A target is its output's centre plus `scale` times its value, which is at most 2.
  std::vector<double> values;  // by row, `stride` apart
  std::size_t stride;
  std::vector<double> centres;
  double scale = 1;

  // Absolute error. By output, the rows in order of target.
  std::vector<std::vector<std::int32_t>> sorted;

 private:
  void load_labels();
  void load_values();
  [[nodiscard]] double target(std::int32_t row, std::int32_t output) const {
    return data_.targets_at(positions_[row])[output];
  }
  double summarise_classes(double* fractions) const;
  double summarise_mean(std::int32_t output, double& mean) const;
  double summarise_median(std::int32_t output, double& median) const;

  const TrainingSet& data_;
  mutable WorkMeter meter_;
  Sorter sorter_;
  std::vector<double> output_values_;
  const std::int32_t* positions_ = nullptr;
  std::vector<std::int32_t> number_of_;  // by class, or -1
};

}  // namespace hornbeam
