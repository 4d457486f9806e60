// Some rows on their way forward and backward through a network.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "dense/features.hpp"
#include "kernels/padded.hpp"
#include "network/backbone_pass.hpp"
#include "network/embedding.hpp"
#include "network/network.hpp"
#include "network/paired_matrix.hpp"

namespace hornbeam {

// What a network learns from. Labels, targets and weights go by row of the features.
struct Examples {
  const Features& features;
  std::span<const std::int32_t> labels;  // a class index; with one output, its target
  std::span<const double> targets;       // used if there are no labels: rows by outputs
  std::span<const double> weights;       // empty if all are 1

  // If given, a row has one target, for this output alone: see action_loss.hpp.
  std::span<const std::int32_t> actions{};

  [[nodiscard]] double weight(std::int32_t row) const { return weights.empty() ? 1 : weights[row]; }
  [[nodiscard]] double total_weight(RowList rows) const;

  // Throws unless these examples, and the rows picked from them, suit the architecture.
  void check(const Architecture& architecture, RowList picked) const;
};

// A *part* is a run of the batch's rows. Parts that start at multiples of `part_unit` share no
// memory, so each can have its own thread.
template <class Real>
class Batch {
 public:
  static constexpr std::int32_t part_unit = line_size<Real>;

  struct Part {
    std::int32_t first;
    RowList rows;
  };

  Batch(const Network<Real>& network, const Features& features, std::int32_t capacity, bool learns);

  // Rows that keep a batch's values in the second-level cache, and amortise reading the weights.
  static std::int32_t cached_rows(const Network<Real>& network, const Features& features);

  // Multiply-adds for one row's forward pass.
  static double row_cost(const Network<Real>& network, const Features& features);

  // Returns the scores, from which the output function gives predictions.
  Matrix<Real> predict(Job& job, const Part& part);

  // All the way forward and back. Each row's weight is divided by `total_weight`.
  void learn(Job& job, const Part& part, const Examples& examples, double total_weight,
             const TransposedWeights<Real>& transposes, Dropout dropout);

  // These two follow `learn` on all of the batch's rows.
  [[nodiscard]] double loss(std::size_t rows) const;
  void gradient(std::size_t layer, const ParameterBlock& block, RowList rows, bool add,
                Real* out) const;

 private:
  // With a backbone, a part goes a *chunk* of `part_unit` rows at a time, each with its own
  // gradient.
  template <class Visit>
  void by_chunks(const Part& part, const Visit& visit);
  void forward(Job& job, const Part& part, BackbonePass<Real>* backbone, Dropout dropout);
  void forward_in_slices(const Part& part, const Matrix<Real>& out);
  void backward(Job& job, const Part& part, BackbonePass<Real>* backbone,
                const TransposedWeights<Real>& transposes, Dropout dropout);
  void differentiate(const Part& part, const Examples& examples, double total_weight);
  [[nodiscard]] LayerInput<Real> input_of(std::size_t layer, const Part& part) const;
  void load_targets(const Part& part, const Examples& examples, double total_weight);

  const Network<Real>& network_;
  const Features& features_;
  bool learns_;
  bool is_sliced_;
  std::span<const DenseLayer<Real>> layers_;  // the dense ones
  std::vector<Padded<Real>> values_;          // their input, then each one's output
  std::vector<Padded<Real>> deltas_;          // likewise, but the scores' replace the scores
  std::vector<Padded<Real>> sums_;  // each hidden layer's, before an activation that needs them
  std::vector<PairedMatrix<Real>> paired_inputs_;  // by layer
  std::vector<PairedMatrix<Real>> paired_deltas_;  // of its outputs
  std::unique_ptr<EmbeddingPass<Real>> embedding_;
  std::vector<std::unique_ptr<BackbonePass<Real>>> backbones_;  // by the first chunk of a part
  Padded<Real> backbone_gradients_;                             // by chunk
  Padded<Real> targets_;
  Padded<Real> weights_;
  Padded<Real> losses_;
};

}  // namespace hornbeam
