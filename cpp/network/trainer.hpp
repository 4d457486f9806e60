// The one training loop.
//
// A small batch takes two parallel passes. The first shares out its rows, each thread going all
// the way forward and back. The second shares out the parameter blocks, each thread computing a
// block's gradient and applying it at once. A large batch is cut into shards instead, whose
// gradients are added in order. The route depends only on the shapes, and neither one's arithmetic
// depends on the number of threads.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/job.hpp"
#include "network/batch.hpp"
#include "network/contrastive_divergence.hpp"
#include "network/network.hpp"

namespace hornbeam {

struct Epoch {
  Update update;  // its penalties are divided by each batch's weight
  std::int32_t batch_size;
  bool shuffle;
  double dropout;
  std::uint64_t seed;
  double max_gradient = 0;        // the length to which a step's gradient is clipped; 0 for none
  std::span<double> particles{};  // a Boltzmann machine's
  bool bfloat16 = false;  // whether large products round their factors, where that is faster
  std::span<const double> schedule{};     // what multiplies the rate of each step; empty for 1
  std::span<const double> layer_rates{};  // likewise for each layer's weights, and its biases
};

template <class Real>
class Trainer {
 public:
  // The network and all that the examples refer to must outlive this. Rows must not weigh 0.
  Trainer(Network<Real>& network, const Examples& examples, RowList rows);

  // Replaces the rows with other valid ones, as a replay buffer does before each step.
  void set_rows(RowList rows) { rows_.assign(rows.begin(), rows.end()); }

  // Takes a step for each batch. Returns the mean over rows of their batch's penalised loss.
  double run(Job& job, const Epoch& epoch);

  // Sets the parameters, and returns the weighted mean loss over all rows, without any penalty.
  // Its gradient is added to `gradient`. Both are in the plain order.
  double evaluate(Job& job, std::span<const double> parameters, double* gradient);

 private:
  struct LayerBlock {
    std::size_t layer;
    ParameterBlock block;
  };

  [[nodiscard]] std::vector<LayerBlock> all_blocks(std::ptrdiff_t dense_bytes,
                                                   std::ptrdiff_t sparse_bytes) const;
  void refresh_transposes(Job& job);
  void use_precision(bool bfloat16);  // the blocks and batches depend on it
  double small_step(Job& job, RowList rows, double weight, const Update& update, Dropout dropout);
  double large_step(Job& job, RowList rows, double weight, const Update& update, Dropout dropout);
  double sum_shards(Job& job, RowList rows, double weight, Dropout dropout);
  void boltzmann_step(Job& job, ContrastiveDivergence<Real>& sampler, RowList rows,
                      const Update& update, Random random);

  // The same as `update_blocks`, after any clipping.
  template <class GradientOf>
  double apply(Job& job, int threads, const Update& update, const GradientOf& gradient_of);

  // Updates every block from gradient_of(block, worker), and returns the penalty.
  template <class GradientOf>
  double update_blocks(Job& job, int threads, const Update& update, const GradientOf& gradient_of);

  Network<Real>& network_;
  Examples examples_;
  std::vector<std::int32_t> rows_;
  std::vector<std::int32_t> order_;
  double row_cost_;
  TransposedWeights<Real> transposes_;
  std::vector<LayerBlock> blocks_;
  std::vector<LayerBlock> whole_blocks_;
  std::vector<double> penalties_;  // by block
  bool has_transposes_ = false;
  bool in_bfloat16_ = false;
  double max_gradient_ = 0;
  std::span<const double> layer_rates_;
  Buffer<Real> whole_gradient_;

  std::unique_ptr<Batch<Real>> shared_batch_;
  std::size_t shared_capacity_ = 0;
  std::vector<Buffer<Real>> block_gradients_;  // by worker

  std::vector<std::unique_ptr<Batch<Real>>> worker_batches_;  // by worker
  std::vector<Buffer<Real>> shard_gradients_;
};

}  // namespace hornbeam
