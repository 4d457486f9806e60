#include "network/batch.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/random.hpp"
#include "core/require.hpp"
#include "network/action_loss.hpp"
#include "network/mixture.hpp"

namespace hornbeam {
namespace {

// To predict, a wide table is read so many columns at a time, which are used while still in cache.
constexpr std::int32_t slice_columns = 512;

Dropout for_layer(Dropout dropout, std::size_t layer, std::int32_t first_row) {
  if (dropout.rate == 0) return dropout;
  return {dropout.rate, static_cast<std::uint32_t>(Random(dropout.seed).branch(layer).next()),
          dropout.first_row + first_row};
}

}  // namespace

double Examples::total_weight(RowList rows) const {
  if (weights.empty()) return static_cast<double>(rows.size());
  double total = 0;
  for (const std::int32_t row : rows) total += weights[row];
  return total;
}

void Examples::check(const Architecture& architecture, RowList picked) const {
  const std::size_t rows = features.examples();
  const std::int32_t outputs = architecture.targets();
  require(!picked.empty(), "There are no rows to learn from.");
  features.check(picked);
  require(weights.empty() || weights.size() == rows, "X and the weights differ in length.");
  if (architecture.backbone == Backbone::boltzmann) return;
  if (!actions.empty()) {
    return require(actions.size() == rows && targets.size() == rows && weights.empty(),
                   "Each row needs an action and a target, and takes no weight.");
  }
  require(labels.empty() || architecture.components == 0, "A mixture takes no labels.");
  require(labels.empty() ? targets.size() == rows * outputs : labels.size() == rows,
          "The targets do not match X and the network's outputs.");
  const auto unknown = [classes = std::max(outputs, 2)](std::int32_t label) {
    return label < 0 || label >= classes;
  };
  require(std::count_if(labels.begin(), labels.end(), unknown) == 0,
          "A class index is out of range.");
}

template <class Real>
Batch<Real>::Batch(const Network<Real>& network, const Features& features, std::int32_t capacity,
                   bool learns)
    : network_(network),
      features_(features),
      learns_(learns),
      is_sliced_(!learns && network.backbone_layers() == 0 && network.layers()[0].outputs() > 1 &&
                 features.columns() > 4 * slice_columns && features.has_whole_rows()),
      layers_(std::span(network.layers()).subspan(network.backbone_layers())) {
  const Architecture& architecture = network.architecture();
  const std::vector<std::int32_t>& sizes = architecture.sizes;
  const bool has_backbone =
      architecture.backbone == Backbone::convolution || architecture.is_recurrent();
  require(features.columns() == architecture.columns(), "X has the wrong number of columns.");
  const bool takes_sparse = !has_backbone && architecture.backbone != Backbone::embedding;
  require(features.has_sequences() == architecture.is_recurrent() &&
              (takes_sparse || !features.is_sparse()),
          "X is not of the kind that the network reads.");
  const std::int32_t chunks = (capacity + part_unit - 1) / part_unit;
  if (has_backbone) backbones_.resize(chunks);
  if (has_backbone && learns) {
    const std::ptrdiff_t size = network.layers()[network.backbone_layers() - 1].end();
    backbone_gradients_ = Padded<Real>(chunks, 0, size);
  }
  if (architecture.backbone == Backbone::embedding)
    embedding_ = std::make_unique<EmbeddingPass<Real>>(network, features, capacity);
  deltas_.emplace_back(network.backbone_layers() > 0 && learns ? capacity : 0, sizes.front());
  const auto like_scores = [&] {
    return sizes.back() == 1 && architecture.backbone != Backbone::boltzmann
               ? Padded<Real>(capacity, 1, 1)
               : Padded<Real>(capacity, sizes.back());
  };
  values_.reserve(sizes.size());
  values_.emplace_back(features.is_sparse() ? 0 : capacity,
                       is_sliced_ ? slice_columns : sizes.front());
  for (std::size_t i = 1; i + 1 < sizes.size(); ++i) {
    values_.emplace_back(capacity, sizes[i]);
    if (learns) deltas_.emplace_back(capacity, sizes[i]);
    if (learns && derives_from_input(architecture.activation))
      sums_.emplace_back(capacity, sizes[i]);
  }
  values_.push_back(like_scores());
  paired_inputs_.resize(layers_.size());
  if (!learns) return;
  paired_deltas_.resize(layers_.size());
  for (std::size_t i = features.is_sparse() ? 1 : 0; i < layers_.size(); ++i) {
    if (!layers_[i].wants_pairs()) continue;
    paired_inputs_[i] = {capacity, sizes[i]};
    paired_deltas_[i] = {capacity, sizes[i + 1]};
  }
  targets_ = like_scores();
  weights_ = Padded<Real>(capacity, 1, 1);
  losses_ = Padded<Real>(capacity, 1, 1);
}

template <class Real>
std::int32_t Batch<Real>::cached_rows(const Network<Real>& network, const Features& features) {
  const std::vector<std::int32_t>& sizes = network.architecture().sizes;
  const double width = std::accumulate(sizes.begin() + 1, sizes.end(), features.row_size());
  const double fitting = 0x1p17 / sizeof(Real) / width;
  // A wide table under a narrow layer has few weights to amortise.
  if (fitting < 96 && sizes[1] < 48 && network.backbone_layers() == 0)
    return static_cast<std::int32_t>(std::max({fitting, 2.0 * sizes[1], 6.0}));
  return 48 * static_cast<std::int32_t>(std::clamp(fitting / 48, 2.0, 5.0));
}

template <class Real>
double Batch<Real>::row_cost(const Network<Real>& network, const Features& features) {
  // Reading a number, or applying a function to one, costs about as much as 16 multiply-adds.
  const Architecture& architecture = network.architecture();
  double inputs = features.row_size();
  double cost = 16 * (inputs + 16);
  for (std::size_t i = 0; i < network.backbone_layers(); ++i) {
    const DenseLayer<Real>& layer = network.layers()[i];
    double uses = features.mean_length();
    if (architecture.backbone == Backbone::convolution)
      uses = 1.0 * architecture.images()[i].height * architecture.images()[i].width;
    cost += uses * (layer.inputs() + 16) * static_cast<double>(round_up(layer.outputs(), 8));
    inputs = architecture.sizes.front();
  }
  for (const DenseLayer<Real>& layer :
       std::span(network.layers()).subspan(network.backbone_layers())) {
    cost += (inputs + 16) * static_cast<double>(round_up(layer.outputs(), 8));
    inputs = layer.outputs();
  }
  return cost;
}

template <class Real>
LayerInput<Real> Batch<Real>::input_of(std::size_t layer, const Part& part) const {
  if (layer == 0 && features_.is_sparse()) return {{}, features_.sparse_rows(part.rows)};
  return {constant(some_rows(values_[layer].view(), part.first, std::ssize(part.rows))), {}};
}

template <class Real>
template <class Visit>
void Batch<Real>::by_chunks(const Part& part, const Visit& visit) {
  if (backbones_.empty()) return visit(part, nullptr);
  auto& backbone = backbones_[part.first / part_unit];
  if (!backbone) {
    backbone = network_.architecture().is_recurrent()
                   ? make_recurrent_pass(network_, features_, learns_)
                   : make_convolution_pass(network_, features_,
                                           std::min(part_unit, values_[0].view().rows));
  }
  for (std::int32_t done = 0; done < std::ssize(part.rows); done += part_unit) {
    const std::size_t size = std::min<std::size_t>(part_unit, part.rows.size() - done);
    visit(Part{part.first + done, part.rows.subspan(done, size)}, backbone.get());
  }
}

template <class Real>
Matrix<Real> Batch<Real>::predict(Job& job, const Part& part) {
  by_chunks(part, [&](const Part& chunk, BackbonePass<Real>* backbone) {
    forward(job, chunk, backbone, {});
  });
  return some_rows(values_.back().view(), part.first, std::ssize(part.rows));
}

template <class Real>
void Batch<Real>::learn(Job& job, const Part& part, const Examples& examples, double total_weight,
                        const TransposedWeights<Real>& transposes, Dropout dropout) {
  by_chunks(part, [&](const Part& chunk, BackbonePass<Real>* backbone) {
    forward(job, chunk, backbone, dropout);
    differentiate(chunk, examples, total_weight);
    backward(job, chunk, backbone, transposes, dropout);
  });
}

template <class Real>
void Batch<Real>::forward(Job& job, const Part& part, BackbonePass<Real>* backbone,
                          Dropout dropout) {
  const DenseKernels<Real>& dense = kernels().dense<Real>();
  const auto values_of = [&](std::size_t i) {
    return some_rows(values_[i].view(), part.first, std::ssize(part.rows));
  };
  if (backbone != nullptr) {
    backbone->forward(job, part.rows, values_of(0));
    if (dropout.rate > 0)
      dense.activate(Activation::identity, for_layer(dropout, layers_.size(), part.first),
                     values_of(0));
  } else if (embedding_) {
    embedding_->forward(part.first, part.rows, values_of(0));
  } else if (!features_.is_sparse() && !is_sliced_) {
    features_.read(part.rows, values_[0].row(part.first), values_[0].view().stride);
  }
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    if (i == 0 && is_sliced_) {
      forward_in_slices(part, values_of(1));
    } else {
      LayerInput<Real> in = input_of(i, part);
      in.paired = paired_inputs_[i].pair_columns(in.dense, part.first);
      paired_inputs_[i].pair_rows(in.dense, part.first);
      layers_[i].forward(network_.data(Slot::values), in, values_of(i + 1));
    }
    if (i + 1 == layers_.size()) return;
    if (!sums_.empty())
      std::copy_n(values_of(i + 1).data, part.rows.size() * values_of(i + 1).stride,
                  sums_[i].row(part.first));
    dense.activate(network_.architecture().activation, for_layer(dropout, i, part.first),
                   values_of(i + 1));
  }
}

template <class Real>
void Batch<Real>::forward_in_slices(const Part& part, const Matrix<Real>& out) {
  Matrix<Real> slice = some_rows(values_[0].view(), part.first, out.rows);
  for (std::int32_t first = 0; first < features_.columns(); first += slice_columns) {
    slice.columns = std::min(slice_columns, features_.columns() - first);
    features_.read_slice(part.rows, first, slice);
    layers_[0].forward(network_.data(Slot::values), {constant(slice), {}, {}, first}, out);
  }
}

template <class Real>
void Batch<Real>::load_targets(const Part& part, const Examples& examples, double total_weight) {
  const std::int32_t outputs = network_.architecture().targets();
  const auto [targets, stride, count, scores] =
      some_rows(targets_.view(), part.first, std::ssize(part.rows));
  Real* weights = weights_.row(part.first);
  const auto equal_weight = static_cast<Real>(1 / total_weight);
  if (!examples.labels.empty() && outputs > 1) std::fill_n(targets, count * stride, Real{0});
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    const std::ptrdiff_t row = part.rows[i];
    weights[i] = examples.weights.empty() ? equal_weight
                                          : static_cast<Real>(examples.weights[row] / total_weight);
    if (examples.labels.empty()) {
      std::copy_n(examples.targets.data() + (row * outputs), outputs, targets + (i * stride));
    } else if (outputs == 1) {
      targets[i] = static_cast<Real>(examples.labels[row]);
    } else {
      targets[(i * stride) + examples.labels[row]] = 1;
    }
  }
}

template <class Real>
void Batch<Real>::differentiate(const Part& part, const Examples& examples, double total_weight) {
  const Architecture& architecture = network_.architecture();
  const Matrix<Real> scores = some_rows(values_.back().view(), part.first, std::ssize(part.rows));
  if (!examples.actions.empty()) {
    return differentiate_actions(scores, part.rows, examples.actions, examples.targets,
                                 1 / total_weight, losses_.row(part.first));
  }
  load_targets(part, examples, total_weight);
  const Real* targets = targets_.row(part.first);
  const Real* weights = weights_.row(part.first);
  Real* losses = losses_.row(part.first);
  if (architecture.components > 0)
    return differentiate_mixture(architecture.components, scores, targets, weights, losses);
  kernels().dense<Real>().differentiate(architecture.output, scores, targets, weights, losses);
}

template <class Real>
void Batch<Real>::backward(Job& job, const Part& part, BackbonePass<Real>* backbone,
                           const TransposedWeights<Real>& transposes, Dropout dropout) {
  Matrix<Real> deltas = some_rows(values_.back().view(), part.first, std::ssize(part.rows));
  for (std::size_t i = layers_.size(); i-- > 0;) {
    paired_deltas_[i].pair_rows(constant(deltas), part.first);
    if (i == 0 && network_.backbone_layers() == 0) return;
    const Matrix<Real> earlier = some_rows(deltas_[i].view(), part.first, deltas.rows);
    layers_[i].backward(network_.data(Slot::values), transposes.of(network_.backbone_layers() + i),
                        constant(deltas), earlier,
                        paired_deltas_[i].pair_columns(constant(deltas), part.first));
    if (i == 0 && embedding_) return embedding_->backward(part.first, earlier);
    const Padded<Real>& known = i > 0 && !sums_.empty() ? sums_[i - 1] : values_[i];
    kernels().dense<Real>().derive(
        i > 0 ? network_.architecture().activation : Activation::identity,
        for_layer(dropout, i > 0 ? i - 1 : layers_.size(), part.first), known.row(part.first),
        earlier);
    deltas = earlier;
  }
  if (backbone == nullptr) return;
  Real* gradient = backbone_gradients_.row(part.first / part_unit);
  std::fill_n(gradient, backbone_gradients_.view().stride, Real{0});
  backbone->backward(job, constant(deltas), transposes, gradient);
}

template <class Real>
double Batch<Real>::loss(std::size_t rows) const {
  return std::accumulate(losses_.row(0), losses_.row(rows), 0.0);
}

template <class Real>
void Batch<Real>::gradient(std::size_t layer, const ParameterBlock& block, RowList rows, bool add,
                           Real* out) const {
  if (layer == 0 && embedding_)
    return network_.layers()[0].gradient(
        block, {}, constant(some_rows(deltas_[0].view(), 0, std::ssize(rows))), add, out);
  if (layer < network_.backbone_layers()) {
    if (!add) std::fill_n(out, block.size, Real{0});
    for (std::size_t chunk = 0; chunk * part_unit < rows.size(); ++chunk) {
      const Real* partial = backbone_gradients_.row(chunk) + block.offset;
      std::transform(out, out + block.size, partial, out, std::plus{});
    }
    return;
  }
  const std::size_t index = layer - network_.backbone_layers();
  const Padded<Real>& deltas = index + 1 < deltas_.size() ? deltas_[index + 1] : values_.back();
  LayerInput<Real> in = input_of(index, {0, rows});
  in.paired = paired_inputs_[index].paired_rows(std::ssize(rows));
  layers_[index].gradient(block, in, constant(some_rows(deltas.view(), 0, std::ssize(rows))), add,
                          out, paired_deltas_[index].paired_rows(std::ssize(rows)));
}

template class Batch<float>;
template class Batch<double>;

}  // namespace hornbeam
