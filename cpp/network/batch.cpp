#include "network/batch.hpp"

#include <algorithm>
#include <numeric>

#include "core/random.hpp"
#include "core/require.hpp"

namespace hornbeam {
namespace {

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
  const std::size_t rows = features.rows();
  const std::int32_t outputs = architecture.sizes.back();
  require(!picked.empty(), "There are no rows to learn from.");
  features.check(picked);
  require(weights.empty() || weights.size() == rows, "X and the weights differ in length.");
  require(labels.empty() ? targets.size() == rows * outputs : labels.size() == rows,
          "The targets do not match X and the network's outputs.");
  const auto unknown = [classes = std::max(outputs, 2)](std::int32_t label) {
    return label < 0 || label >= classes;
  };
  require(std::count_if(labels.begin(), labels.end(), unknown) == 0,
          "A class index is out of range.");
}

template <class Real>
Mirrors<Real>::Mirrors(const Network<Real>& network)
    : network_(network), copies_(network.layers().size()) {
  for (std::size_t index = 1; index < copies_.size(); ++index) {
    const DenseLayer<Real>& layer = network.layers()[index];
    std::fill_n(copies_[index].reserve(layer.mirror_size()), layer.mirror_size(), Real{0});
    for (const Slab& slab : layer.slabs(network.padded_size())) refresh(index, slab);
  }
}

template <class Real>
void Mirrors<Real>::refresh(std::size_t layer, const Slab& slab) {
  if (layer == 0) return;
  network_.layers()[layer].mirror(slab, network_.data(Slot::values), copies_[layer].data());
}

template <class Real>
Batch<Real>::Batch(const Network<Real>& network, const Features& features, std::int32_t capacity,
                   bool learns)
    : network_(network), features_(features) {
  const std::vector<std::int32_t>& sizes = network.architecture().sizes;
  require(features.columns() == sizes.front(), "X has the wrong number of columns.");
  const auto like_scores = [&] {
    return sizes.back() == 1 ? Padded<Real>(capacity, 1, 1) : Padded<Real>(capacity, sizes.back());
  };
  values_.reserve(sizes.size());
  values_.emplace_back(features.is_sparse() ? 0 : capacity, sizes.front());
  for (std::size_t i = 1; i + 1 < sizes.size(); ++i) {
    values_.emplace_back(capacity, sizes[i]);
    if (learns) deltas_.emplace_back(capacity, sizes[i]);
  }
  values_.push_back(like_scores());
  if (!learns) return;
  targets_ = like_scores();
  weights_ = Padded<Real>(capacity, 1, 1);
  losses_ = Padded<Real>(capacity, 1, 1);
}

template <class Real>
std::int32_t Batch<Real>::cached_rows(const Network<Real>& network, const Features& features) {
  const std::vector<std::int32_t>& sizes = network.architecture().sizes;
  const double width = std::accumulate(sizes.begin() + 1, sizes.end(), features.row_size());
  const double fitting = 0x1p17 / sizeof(Real) / width;
  return 48 * static_cast<std::int32_t>(std::clamp(fitting / 48, 2.0, 5.0));
}

template <class Real>
double Batch<Real>::row_cost(const Network<Real>& network, const Features& features) {
  // Reading a number, or applying a function to one, costs about as much as 16 multiply-adds.
  double inputs = features.row_size();
  double cost = 16 * (inputs + 16);
  for (const DenseLayer<Real>& layer : network.layers()) {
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
Matrix<Real> Batch<Real>::forward(const Part& part, Dropout dropout) {
  if (!features_.is_sparse()) {
    features_.read(part.rows, values_[0].row(part.first), values_[0].view().stride);
  }
  const auto& layers = network_.layers();
  for (std::size_t i = 0;; ++i) {
    const Matrix<Real> out = some_rows(values_[i + 1].view(), part.first, std::ssize(part.rows));
    layers[i].forward(network_.data(Slot::values), input_of(i, part), out);
    if (i + 1 == layers.size()) return out;
    kernels().dense<Real>().activate(network_.architecture().activation,
                                     for_layer(dropout, i, part.first), out);
  }
}

template <class Real>
void Batch<Real>::load_targets(const Part& part, const Examples& examples, double total_weight) {
  const auto [targets, stride, count, outputs] =
      some_rows(targets_.view(), part.first, std::ssize(part.rows));
  Real* weights = weights_.row(part.first);
  const auto equal_share = static_cast<Real>(1 / total_weight);
  if (!examples.labels.empty() && outputs > 1) std::fill_n(targets, count * stride, Real{0});
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    const std::ptrdiff_t row = part.rows[i];
    weights[i] = examples.weights.empty() ? equal_share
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
void Batch<Real>::backward(const Part& part, const Examples& examples, double total_weight,
                           const Mirrors<Real>& mirrors, Dropout dropout) {
  const DenseKernels<Real>& dense = kernels().dense<Real>();
  const Architecture& architecture = network_.architecture();
  load_targets(part, examples, total_weight);
  Matrix<Real> deltas = some_rows(values_.back().view(), part.first, std::ssize(part.rows));
  dense.differentiate(architecture.output, deltas, targets_.row(part.first),
                      weights_.row(part.first), losses_.row(part.first));
  for (std::size_t i = deltas_.size(); i > 0; --i) {
    const Matrix<Real> earlier = some_rows(deltas_[i - 1].view(), part.first, deltas.rows);
    network_.layers()[i].backward(network_.data(Slot::values), mirrors.of(i), constant(deltas),
                                  earlier);
    dense.derive(architecture.activation, for_layer(dropout, i - 1, part.first),
                 values_[i].row(part.first), earlier);
    deltas = earlier;
  }
}

template <class Real>
double Batch<Real>::loss(std::size_t rows) const {
  return std::accumulate(losses_.row(0), losses_.row(rows), 0.0);
}

template <class Real>
void Batch<Real>::gradient(std::size_t layer, const Slab& slab, RowList rows, bool add,
                           Real* out) const {
  const Padded<Real>& deltas = layer < deltas_.size() ? deltas_[layer] : values_.back();
  network_.layers()[layer].gradient(slab, input_of(layer, {0, rows}),
                                    constant(some_rows(deltas.view(), 0, std::ssize(rows))), add,
                                    out);
}

template class Mirrors<float>;
template class Mirrors<double>;
template class Batch<float>;
template class Batch<double>;

}  // namespace hornbeam
