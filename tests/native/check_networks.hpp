// The dense kernels against naive loops. Their bits depend on the processor, so there is no digest.
#pragma once

#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>
#include <stdexcept>
#include <vector>

#include "core/random.hpp"
#include "kernels/dispatch.hpp"
#include "network/trainer.hpp"

namespace hornbeam {

// The softmax loss of one row through layers of tanh units.
inline double naive_loss(std::span<const std::int32_t> sizes, const double* parameters,
                         std::vector<double> values, std::int32_t label) {
  for (std::size_t layer = 1; layer < sizes.size(); ++layer) {
    if (layer > 1) {
      for (double& value : values) value = std::tanh(value);
    }
    values.push_back(1);
    std::vector<double> next(sizes[layer]);
    for (const double value : values) {
      for (double& score : next) score += value * *parameters++;
    }
    values = next;
  }
  double total = 0;
  for (const double score : values) total += std::exp(score);
  return std::log(total) - values[label];
}

template <class Real>
void check_network(double tolerance) {
  constexpr std::int32_t rows = 23;
  constexpr std::ptrdiff_t cell = sizeof(double);
  const std::vector<std::int32_t> sizes{19, 70, 1, 33, 5};
  Random random;
  const auto draw = [&](std::size_t count) {
    std::vector<double> values(count);
    for (double& value : values) value = random.unit() - 0.5;
    return values;
  };
  Network<Real> network({sizes, Activation::tanh, Output::softmax});
  const std::vector<double> cells = draw(rows * sizes[0]);
  const std::vector<double> start = draw(network.size());
  const std::vector<double> direction = draw(network.size());
  std::vector<std::int32_t> picked(rows);
  std::iota(picked.begin(), picked.end(), 0);
  std::vector<std::int32_t> labels(rows);
  for (std::int32_t& label : labels) label = static_cast<std::int32_t>(random.below(sizes.back()));

  const auto loss_at = [&](double distance) {
    std::vector<double> moved = start;
    for (std::size_t i = 0; i < moved.size(); ++i) moved[i] += distance * direction[i];
    double total = 0;
    for (const std::int32_t row : picked) {
      const auto first = cells.begin() + (row * sizes[0]);
      total += naive_loss(sizes, moved.data(), {first, first + sizes[0]}, labels[row]);
    }
    return total / rows;
  };
  const auto* data = reinterpret_cast<const std::byte*>(cells.data());
  const Features features(
      {rows, sizes[0], {{data, Dtype::f64, sizes[0] * cell, cell, 0, sizes[0]}}}, {});
  Trainer<Real> trainer(network, {features, labels, {}, {}}, picked);
  Job job(2);
  std::vector<double> gradient(start.size());
  const double loss = trainer.evaluate(job, start, gradient.data());
  const double slope = std::inner_product(gradient.begin(), gradient.end(), direction.begin(), 0.0);
  const Epoch epoch{{Optimiser::adam, 1e-3, 0.9, 0.999, 1e-8, 0, 0}, rows, false, 0, 0};
  const double before_step = trainer.run(job, epoch);
  const bool right = std::abs(loss - loss_at(0)) < tolerance &&
                     std::abs(slope - ((loss_at(1e-5) - loss_at(-1e-5)) / 2e-5)) < tolerance &&
                     std::abs(before_step - loss) < tolerance && trainer.run(job, epoch) < loss;
  if (!right) throw std::runtime_error("a network's loss or gradient is wrong");
}

inline void check_networks() {
  for (const auto& name : instruction_sets()) {
    use_instruction_set(name);
    check_network<float>(1e-5);
    check_network<double>(1e-8);
  }
}

}  // namespace hornbeam
