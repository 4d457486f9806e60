// A network's shape: perhaps a *backbone* that reads images or sequences, or embeds a table's
// columns, and then dense layers.
//
// A backbone's weights are dense layers too (a convolution's over a patch, a cell's over its state
// and a step), so they are stored and updated like any others.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "kernels/dense_types.hpp"

namespace hornbeam {

// A Boltzmann machine's "backbone" is only the biases of its visible units.
enum class Backbone : std::uint8_t { none, convolution, rnn, lstm, boltzmann, embedding };

struct ImageShape {
  std::int32_t height;
  std::int32_t width;
  std::int32_t channels;

  [[nodiscard]] std::int64_t size() const { return std::int64_t{height} * width * channels; }
};

struct Architecture {
  std::vector<std::int32_t> sizes;  // of the dense layers' input, each hidden layer and the output
  Activation activation;
  Output output;
  Backbone backbone = Backbone::none;
  // Of a convolution: height, width, kernel size, and the channels of the image and of each block.
  // Of a cell: the features of a step. Of an embedding: the units of each column.
  std::vector<std::int32_t> backbone_shape{};
  // Above 0, the scores are a Gaussian mixture's: see mixture.hpp.
  std::int32_t components = 0;

  [[nodiscard]] bool is_recurrent() const {
    return backbone == Backbone::rnn || backbone == Backbone::lstm;
  }
  [[nodiscard]] std::int32_t kernel_size() const { return backbone_shape[2]; }
  [[nodiscard]] std::int32_t targets() const {
    return components == 0 ? sizes.back() : ((sizes.back() / components) - 1) / 2;
  }

  // The input of each convolution, and then the last one's pooled output.
  [[nodiscard]] std::vector<ImageShape> images() const;

  // Of X: of a row, or of a sequence's step.
  [[nodiscard]] std::int64_t columns() const;

  // Each layer's inputs and outputs, the backbone's first. Throws if the architecture is invalid.
  [[nodiscard]] std::vector<std::pair<std::int32_t, std::int32_t>> layer_shapes() const;
};

}  // namespace hornbeam
