#include "network/trainer.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>

#include "core/parallel.hpp"
#include "core/random.hpp"
#include "core/require.hpp"
#include "core/shards.hpp"
#include "core/steps.hpp"
#include "simd/denormals.hpp"

namespace hornbeam {
namespace {

// Multiply-adds in a pass that repay a thread. Smaller steps stay on one, where another busy
// process cannot hold them up at a barrier.
constexpr double cost_per_thread = 4e6;

// Updating a parameter costs about as much as this many multiply-adds.
constexpr double update_cost = 32;

// Multiply-adds in a pass, and blocks in an update, between two checks for Ctrl-C.
constexpr double cost_per_checkpoint = 2e9;
constexpr std::size_t blocks_per_checkpoint = 4;

// Batches of more rows go by shards, so that memory does not grow with the batch.
constexpr std::size_t max_small_batch = 1024;

// A block's gradient stays in the first-level cache. Sparse rows are scanned once for each block,
// so theirs are larger.
constexpr std::ptrdiff_t block_bytes = 24'576;
constexpr std::ptrdiff_t sparse_block_bytes = 262'144;
// In bfloat16 the deltas are packed once for each block.
constexpr std::ptrdiff_t bfloat16_block_bytes = 4 * block_bytes;
constexpr std::ptrdiff_t whole_layer_bytes = std::ptrdiff_t{1} << 40;

Update for_step(Update update, double pace, double batch_weight, std::uint64_t step) {
  update.rate *= pace;
  update.shrinkage *= pace;
  update.l2 /= batch_weight;
  update.l1 /= batch_weight;
  if (update.optimiser == Optimiser::adam) {
    const auto count = static_cast<double>(step);
    update.rate *=
        std::sqrt(1 - std::pow(update.square_decay, count)) / (1 - std::pow(update.decay, count));
  }
  return update;
}

// Of a whole number of cache lines. An exploding gradient's overflows a float.
template <class Real>
double squared_length(const Real* values, std::ptrdiff_t size) {
  Real quick = 0;
  kernels().dense<Real>().dot_rows({values, 0, 1, static_cast<std::int32_t>(size)}, values, 0,
                                   &quick, 1);
  if (std::isfinite(quick)) return quick;
  return std::transform_reduce(values, values + size, 0.0, std::plus{},
                               [](double value) { return value * value; });
}

// Only training rounds, so that a model predicts alike on every processor.
template <class Real>
struct PrecisionScope {
  PrecisionScope(Network<Real>& trained, bool bfloat16) : network(trained) {
    network.use_bfloat16(bfloat16);
  }
  ~PrecisionScope() { network.use_bfloat16(false); }

  Network<Real>& network;
};

}  // namespace

template <class Real>
Trainer<Real>::Trainer(Network<Real>& network, const Examples& examples, RowList rows)
    : network_(network),
      examples_(examples),
      rows_(rows.begin(), rows.end()),
      row_cost_(Batch<Real>::row_cost(network, examples.features)),
      transposes_(network),
      blocks_(all_blocks(block_bytes, sparse_block_bytes)),
      whole_blocks_(all_blocks(whole_layer_bytes, whole_layer_bytes)),
      penalties_(blocks_.size()) {
  examples.check(network.architecture(), rows);
}

template <class Real>
auto Trainer<Real>::all_blocks(std::ptrdiff_t dense_bytes, std::ptrdiff_t sparse_bytes) const
    -> std::vector<LayerBlock> {
  std::vector<LayerBlock> found;
  for (std::size_t layer = 0; layer < network_.layers().size(); ++layer) {
    const bool sparse = layer == 0 && examples_.features.is_sparse();
    const std::ptrdiff_t size = (sparse ? sparse_bytes : dense_bytes) / sizeof(Real);
    const bool is_fixed = layer == 0 && network_.architecture().backbone == Backbone::embedding;
    for (const ParameterBlock& block : network_.layers()[layer].blocks(size)) {
      if (!is_fixed || block.inputs == 0) found.push_back({layer, block});
    }
  }
  return found;
}

template <class Real>
void Trainer<Real>::refresh_transposes(Job& job) {
  parallel_for(job, blocks_.size(), 1, [&](std::size_t index, int /*worker*/) {
    transposes_.refresh(blocks_[index].layer, blocks_[index].block);
  });
  has_transposes_ = true;
}

template <class Real>
void Trainer<Real>::use_precision(bool bfloat16) {
  if (std::exchange(in_bfloat16_, bfloat16) == bfloat16) return;
  blocks_ = all_blocks(bfloat16 ? bfloat16_block_bytes : block_bytes, sparse_block_bytes);
  penalties_.resize(blocks_.size());
  shared_capacity_ = 0;
  worker_batches_.clear();
}

template <class Real>
double Trainer<Real>::run(Job& job, const Epoch& epoch) {
  require(epoch.batch_size > 0, "A batch needs at least one row.");
  require(epoch.dropout >= 0 && epoch.dropout < 1, "dropout must be in [0, 1).");
  if (epoch.update.optimiser != Optimiser::plain) network_.ensure(job, Slot::means);
  if (epoch.update.optimiser == Optimiser::adam) network_.ensure(job, Slot::squares);
  if (!has_transposes_) refresh_transposes(job);
  Random random = Random(epoch.seed).branch(network_.steps);
  const std::size_t size = std::min<std::size_t>(epoch.batch_size, rows_.size());
  order_ = rows_;
  if (epoch.shuffle && size < rows_.size()) shuffle(order_, random.branch(0));
  require(epoch.schedule.empty() || epoch.schedule.size() == (rows_.size() + size - 1) / size,
          "The schedule does not match the steps.");
  require(epoch.layer_rates.empty() || epoch.layer_rates.size() == 2 * network_.layers().size(),
          "The rates do not match the layers.");
  max_gradient_ = epoch.max_gradient;
  layer_rates_ = epoch.layer_rates;
  const PrecisionScope precision(network_, epoch.bfloat16);
  use_precision(epoch.bfloat16 && has_bfloat16());
  std::optional<ContrastiveDivergence<Real>> sampler;
  if (network_.architecture().backbone == Backbone::boltzmann) {
    sampler.emplace(network_, examples_.features, epoch.particles);
    require(std::cmp_less_equal(size, sampler->capacity()),
            "A batch has more rows than particles.");
  } else if (size <= max_small_batch && size > shared_capacity_) {
    shared_batch_ = std::make_unique<Batch<Real>>(network_, examples_.features, size, true);
    shared_capacity_ = size;
  }

  const FlushDenormals flushing;
  double total = 0;
  for (std::size_t first = 0; first < order_.size(); first += size) {
    const RowList rows = RowList(order_).subspan(first, std::min(size, order_.size() - first));
    const double weight = examples_.total_weight(rows);
    const double pace = epoch.schedule.empty() ? 1 : epoch.schedule[first / size];
    const Update update = for_step(epoch.update, pace, weight, ++network_.steps);
    const Dropout dropout{epoch.dropout, static_cast<std::uint32_t>(random.next()), 0};
    double loss = 0;
    if (sampler) {
      boltzmann_step(job, *sampler, rows, update, Random(random.next()));
    } else {
      loss = size <= max_small_batch ? small_step(job, rows, weight, update, dropout)
                                     : large_step(job, rows, weight, update, dropout);
    }
    if (!std::isfinite(loss)) return loss;
    total += loss * static_cast<double>(rows.size());
    job.checkpoint();
  }
  return total / static_cast<double>(order_.size());
}

template <class Real>
double Trainer<Real>::small_step(Job& job, RowList rows, double weight, const Update& update,
                                 Dropout dropout) {
  Batch<Real>& batch = *shared_batch_;
  const double cost = static_cast<double>(rows.size()) * row_cost_;
  const std::size_t units = (rows.size() + batch.part_unit - 1) / batch.part_unit;
  const auto parts = std::min<std::size_t>(job.threads_for(cost, cost_per_thread), units);
  const std::size_t chunk =
      batch.part_unit *
      (1 + static_cast<std::size_t>(cost_per_checkpoint / row_cost_ / batch.part_unit));
  parallel_for(job, parts, static_cast<int>(parts), [&](std::size_t index, int /*worker*/) {
    const FlushDenormals flushing;
    const std::size_t begin = units * index / parts * batch.part_unit;
    const std::size_t end = std::min(units * (index + 1) / parts * batch.part_unit, rows.size());
    for (std::size_t first = begin; first < end; first += chunk) {
      if (first > begin) job.checkpoint();
      const typename Batch<Real>::Part part{static_cast<std::int32_t>(first),
                                            rows.subspan(first, std::min(chunk, end - first))};
      batch.learn(job, part, examples_, weight, transposes_, dropout);
    }
  });

  const int threads = job.threads_for(
      cost + (update_cost * static_cast<double>(network_.padded_size())), cost_per_thread);
  if (std::ssize(block_gradients_) < threads) block_gradients_.resize(threads);
  return batch.loss(rows.size()) +
         apply(job, threads, update, [&](const LayerBlock& where, int worker) {
           Real* gradient = block_gradients_[worker].reserve(where.block.size);
           batch.gradient(where.layer, where.block, rows, false, gradient);
           return gradient;
         });
}

template <class Real>
double Trainer<Real>::large_step(Job& job, RowList rows, double weight, const Update& update,
                                 Dropout dropout) {
  const double loss = sum_shards(job, rows, weight, dropout);
  const double cost =
      update_cost * static_cast<double>(network_.padded_size() * shard_gradients_.size());
  const int threads = job.threads_for(cost, cost_per_thread);
  return loss + apply(job, threads, update, [&](const LayerBlock& where, int /*worker*/) {
           Real* total = shard_gradients_[0].data() + where.block.offset;
           for (std::size_t shard = 1; shard < shard_gradients_.size(); ++shard) {
             const Real* part = shard_gradients_[shard].data() + where.block.offset;
             std::transform(total, total + where.block.size, part, total, std::plus{});
           }
           return total;
         });
}

template <class Real>
void Trainer<Real>::boltzmann_step(Job& job, ContrastiveDivergence<Real>& sampler, RowList rows,
                                   const Update& update, Random random) {
  sampler.run(job, rows, transposes_, random);
  Real* gradient = whole_gradient_.reserve(network_.padded_size());
  // On this thread: the next step reads all the weights, which another's cache would then hold.
  update_blocks(job, 1, update, [&](const LayerBlock& where, int /*worker*/) {
    sampler.gradient(where.layer, where.block, gradient);
    return gradient;
  });
}

template <class Real>
template <class GradientOf>
double Trainer<Real>::apply(Job& job, int threads, const Update& update,
                            const GradientOf& gradient_of) {
  if (max_gradient_ == 0) return update_blocks(job, threads, update, gradient_of);
  Real* whole = whole_gradient_.reserve(network_.padded_size());
  std::vector<double> squares(blocks_.size());
  parallel_for(job, blocks_.size(), threads, [&](std::size_t index, int worker) {
    const FlushDenormals flushing;
    const ParameterBlock& block = blocks_[index].block;
    const Real* gradient = gradient_of(blocks_[index], worker);
    std::copy_n(gradient, block.size, whole + block.offset);
    squares[index] = squared_length(gradient, block.size);
  });
  const double length = std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0));
  const auto factor = static_cast<Real>(length > max_gradient_ ? max_gradient_ / length : 1);
  return update_blocks(job, threads, update, [&](const LayerBlock& where, int /*worker*/) {
    Real* gradient = whole + where.block.offset;
    if (factor != 1)
      std::transform(gradient, gradient + where.block.size, gradient,
                     [factor](Real value) { return value * factor; });
    return gradient;
  });
}

template <class Real>
template <class GradientOf>
double Trainer<Real>::update_blocks(Job& job, int threads, const Update& update,
                                    const GradientOf& gradient_of) {
  const auto update_block = [&](std::size_t index, int worker) {
    const auto& [layer, block] = blocks_[index];
    Update rule = update;
    if (block.inputs == 0) rule.l2 = rule.l1 = rule.shrinkage = 0;
    if (!layer_rates_.empty()) rule.rate *= layer_rates_[(2 * layer) + (block.inputs == 0 ? 1 : 0)];
    const auto at = [&, offset = block.offset](Slot slot) {
      return network_.data(slot) != nullptr ? network_.data(slot) + offset : nullptr;
    };
    penalties_[index] = kernels().dense<Real>().update(
        rule, gradient_of(blocks_[index], worker),
        {at(Slot::values), at(Slot::means), at(Slot::squares), block.size});
    transposes_.refresh(layer, block);
  };
  if (threads == 1) {
    for (std::size_t index = 0; index < blocks_.size(); ++index) {
      update_block(index, 0);
      if (index % blocks_per_checkpoint == blocks_per_checkpoint - 1) job.checkpoint();
    }
  } else {
    parallel_for(job, blocks_.size(), threads, [&](std::size_t index, int worker) {
      const FlushDenormals flushing;
      update_block(index, worker);
    });
  }
  return std::accumulate(penalties_.begin(), penalties_.end(), 0.0);
}

template <class Real>
double Trainer<Real>::sum_shards(Job& job, RowList rows, double weight, Dropout dropout) {
  const std::ptrdiff_t size = network_.padded_size();
  const Shards shards(rows.size(), 3 * row_cost_, static_cast<double>(size));
  const auto chunk_size =
      std::min<std::size_t>(Batch<Real>::cached_rows(network_, examples_.features), rows_.size());
  shard_gradients_.resize(shards.count());
  worker_batches_.resize(std::max<std::size_t>(worker_batches_.size(), shards.threads(job)));
  struct alignas(64) Progress {
    double loss = 0;
    bool started = false;
  };
  std::vector<Progress> progress(shards.count());
  shards.run(
      job, chunk_size, [&](std::size_t shard, int worker, std::size_t first, std::size_t count) {
        const FlushDenormals flushing;
        auto& batch = worker_batches_[worker];
        if (!batch)
          batch = std::make_unique<Batch<Real>>(network_, examples_.features, chunk_size, true);
        const typename Batch<Real>::Part part{0, rows.subspan(first, count)};
        const Dropout shifted{dropout.rate, dropout.seed, static_cast<std::uint32_t>(first)};
        batch->learn(job, part, examples_, weight, transposes_, shifted);
        progress[shard].loss += batch->loss(count);
        Real* gradient = shard_gradients_[shard].reserve(size);
        if (!std::exchange(progress[shard].started, true)) fill_zeros(job, gradient, size);
        for (const auto& [layer, block] : whole_blocks_) {
          batch->gradient(layer, block, part.rows, true, gradient + block.offset);
          if (row_cost_ * static_cast<double>(count) > cost_per_checkpoint) job.checkpoint();
        }
      });
  double loss = 0;
  for (const Progress& shard : progress) loss += shard.loss;
  return loss;
}

template <class Real>
double Trainer<Real>::evaluate(Job& job, std::span<const double> parameters, double* gradient) {
  require(network_.architecture().backbone != Backbone::boltzmann,
          "A Boltzmann machine's loss is not known.");
  network_.set(job, Slot::values, parameters);
  use_precision(false);
  refresh_transposes(job);
  const double loss = sum_shards(job, rows_, examples_.total_weight(rows_), {});
  for (const Buffer<Real>& part : shard_gradients_) network_.add_plain(job, part.data(), gradient);
  return loss;
}

template class Trainer<float>;
template class Trainer<double>;

}  // namespace hornbeam
