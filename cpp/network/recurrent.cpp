// An LSTM or a plain tanh cell, whose last state goes on to the dense layers.
//
// The sequences are taken longest first, so those that still run at any step are the first few.
// Their steps lie time by time, with nothing for a sequence that has ended.

#include <algorithm>
#include <numeric>
#include <vector>

#include "kernels/padded.hpp"
#include "network/backbone_pass.hpp"

namespace hornbeam {
namespace {

// Steps whose deltas stay in the first-level cache while the gradient takes them in.
constexpr std::int32_t gradient_steps = 64;

template <class Real>
class RecurrentPass final : public BackbonePass<Real> {
 public:
  RecurrentPass(const Network<Real>& network, const Features& features, bool learns)
      : network_(network),
        layer_(network.layers()[0]),
        features_(features),
        learns_(learns),
        is_lstm_(network.architecture().backbone == Backbone::lstm),
        units_(network.architecture().sizes[0]),
        hidden_(BackbonePass<Real>::max_rows, units_),
        memory_deltas_(BackbonePass<Real>::max_rows, units_),
        zeros_(BackbonePass<Real>::max_rows, units_),
        blocks_(layer_.blocks(network.padded_size())) {}

  void forward(Job& job, RowList rows, const Matrix<Real>& out) override {
    plan(rows);
    std::fill_n(hidden_.row(0), rows.size() * hidden_.view().stride, Real{0});
    for (std::size_t time = 0; time < running_.size(); ++time) {
      if (time % 64 == 0) job.checkpoint();
      const Matrix<Real> inputs = at(inputs_, time);
      picked_.resize(inputs.rows);
      for (std::int32_t i = 0; i < inputs.rows; ++i) {
        picked_[i] = features_.sequence(rows[order_[i]]).first + static_cast<std::int32_t>(time);
        std::copy_n(hidden_.row(i), units_, inputs.data + (i * inputs.stride));
      }
      features_.read(picked_, inputs.data + units_, inputs.stride);
      const Matrix<Real> sums = at(sums_, time);
      // The first state is 0, and adds nothing.
      add_up(constant(inputs), time == 0 ? units_ : 0, sums);
      if (is_lstm_) {
        kernels().backbones<Real>().lstm_forward(lstm_step(time, at(memories_, time).data));
        continue;
      }
      kernels().dense<Real>().activate(Activation::tanh, {}, sums);
      for (std::int32_t i = 0; i < sums.rows; ++i)
        std::copy_n(sums.data + (i * sums.stride), units_, hidden_.row(i));
    }
    for (std::size_t i = 0; i < rows.size(); ++i)
      std::copy_n(hidden_.row(i), units_, out.data + (order_[i] * out.stride));
  }

  void backward(Job& job, const Matrix<const Real>& deltas,
                const TransposedWeights<Real>& transposes, Real* gradient) override {
    for (std::int32_t i = 0; i < deltas.rows; ++i)
      std::copy_n(deltas.data + (order_[i] * deltas.stride), units_, hidden_.row(i));
    std::fill_n(memory_deltas_.row(0), deltas.rows * memory_deltas_.view().stride, Real{0});
    for (std::size_t time = running_.size(); time-- > 0;) {
      if (time % 64 == 0) job.checkpoint();
      const Matrix<Real> sums = at(sums_, time);
      if (is_lstm_) {
        kernels().backbones<Real>().lstm_backward(lstm_step(time, memory_deltas_.row(0)));
      } else {
        for (std::int32_t i = 0; i < sums.rows; ++i) {
          Real* row = sums.data + (i * sums.stride);
          std::transform(row, row + units_, hidden_.row(i), row,
                         [](Real value, Real delta) { return delta * (1 - (value * value)); });
        }
      }
      if (time > 0)
        layer_.backward(nullptr, transposes.of(0), constant(sums),
                        some_rows(hidden_.view(), 0, sums.rows));
    }
    const std::ptrdiff_t steps = starts_.back() + running_.back();
    for (std::ptrdiff_t first = 0; first < steps; first += gradient_steps) {
      job.checkpoint();
      const auto part = [&](const Padded<Real>& all, std::int32_t columns) {
        return constant(some_columns(
            some_rows(all.view(), first, std::min<std::ptrdiff_t>(gradient_steps, steps - first)),
            0, columns));
      };
      for (const ParameterBlock& block : blocks_)
        layer_.gradient(block, {part(inputs_, layer_.inputs()), {}}, part(sums_, layer_.outputs()),
                        true, gradient + block.offset);
    }
  }

 private:
  // The layer's sums over the inputs from `first_input` on.
  void add_up(const Matrix<const Real>& inputs, std::int32_t first_input,
              const Matrix<Real>& sums) const {
    const Real* parameters = network_.data(Slot::values);
    const Matrix<const Real> used = some_columns(inputs, first_input, inputs.columns);
    for (std::int32_t first = 0; first < layer_.outputs(); first += panel_size<Real>) {
      layer_.multiply({as_factor(used),
                       some_rows(layer_.panel(parameters, first), first_input, used.columns),
                       parameters + layer_.bias_offset() + first, 0,
                       some_columns(sums, first, panel_size<Real>)});
    }
  }

  void plan(RowList rows) {
    const auto length = [&](std::int32_t i) { return features_.sequence(rows[i]).length; };
    order_.resize(rows.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::sort(order_, {}, [&](std::int32_t i) { return std::pair{-length(i), i}; });
    running_.clear();
    starts_.clear();
    auto count = static_cast<std::int32_t>(rows.size());
    std::int64_t steps = 0;
    for (std::int32_t time = 0; time < length(order_[0]); ++time) {
      while (length(order_[count - 1]) <= time) --count;
      running_.push_back(count);
      // With no way back, two steps' room is used in turn.
      starts_.push_back(learns_ ? steps : time % 2 * std::ssize(rows));
      steps += count;
    }
    const auto needed = static_cast<std::int32_t>(learns_ ? steps : 2 * std::ssize(rows));
    if (needed <= inputs_.view().rows) return;
    const auto stride = static_cast<std::int32_t>(hidden_.view().stride);
    sums_ = Padded<Real>(needed, layer_.outputs() + line_size<Real>);
    gates_ = Padded<Real>(is_lstm_ ? needed : 0, units_, std::ptrdiff_t{lstm_saved} * stride);
    memories_ = Padded<Real>(is_lstm_ ? needed : 0, units_);
    inputs_ = Padded<Real>(needed, layer_.inputs());
  }

  [[nodiscard]] Matrix<Real> at(const Padded<Real>& all, std::size_t time) const {
    const Matrix<Real> steps = some_rows(all.view(), starts_[time], running_[time]);
    return &all == &sums_ ? some_columns(steps, 0, layer_.outputs()) : steps;
  }

  [[nodiscard]] LstmStep<Real> lstm_step(std::size_t time, Real* after) const {
    const Real* before = time == 0 ? zeros_.row(0) : at(memories_, time - 1).data;
    return {at(sums_, time), units_, hidden_.view().stride, at(gates_, time).data,
            before,          after,  hidden_.row(0)};
  }

  const Network<Real>& network_;
  const DenseLayer<Real>& layer_;
  const Features& features_;
  bool learns_;
  bool is_lstm_;
  std::int32_t units_;

  // By sequence.
  std::vector<std::int32_t> order_;
  std::vector<std::int32_t> picked_;
  Padded<Real> hidden_;  // the state, or on the way back its deltas
  Padded<Real> memory_deltas_;
  Padded<Real> zeros_;

  // By time.
  std::vector<std::int32_t> running_;
  std::vector<std::ptrdiff_t> starts_;

  // By step.
  Padded<Real> inputs_;  // the state before it, and then its features
  Padded<Real> sums_;    // or on the way back their deltas
  Padded<Real> gates_;
  Padded<Real> memories_;

  std::vector<ParameterBlock> blocks_;
};

}  // namespace

template <class Real>
std::unique_ptr<BackbonePass<Real>> make_recurrent_pass(const Network<Real>& network,
                                                        const Features& features, bool learns) {
  return std::make_unique<RecurrentPass<Real>>(network, features, learns);
}

template std::unique_ptr<BackbonePass<float>> make_recurrent_pass(const Network<float>&,
                                                                  const Features&, bool);
template std::unique_ptr<BackbonePass<double>> make_recurrent_pass(const Network<double>&,
                                                                   const Features&, bool);

}  // namespace hornbeam
