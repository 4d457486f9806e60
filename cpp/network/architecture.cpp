#include "network/architecture.hpp"

#include <algorithm>
#include <numeric>

#include "core/require.hpp"
#include "core/table.hpp"

namespace hornbeam {
namespace {

constexpr std::int32_t max_kernel_size = 63;

bool is_size(double size) { return size > 0 && size <= Table::max_columns; }

void add_convolutions(const Architecture& architecture,
                      std::vector<std::pair<std::int32_t, std::int32_t>>& shapes) {
  require(architecture.backbone_shape.size() >= 5 && architecture.kernel_size() <= max_kernel_size,
          "A convolutional network needs a block, and a kernel size of at most 63.");
  const std::vector<ImageShape> images = architecture.images();
  const std::int32_t kernel = architecture.kernel_size();
  for (std::size_t i = 0; i + 1 < images.size(); ++i) {
    const auto [height, width, channels] = images[i];
    const double pixels = (1.0 * height + kernel) * (1.0 * width + kernel);
    require(is_size(1.0 * kernel * kernel * channels) &&
                pixels * std::max({channels, images[i + 1].channels, 16}) < 0x1p30,
            "An image, times its channels in any block, takes under 2^30 numbers.");
    shapes.emplace_back(kernel * kernel * channels, images[i + 1].channels);
  }
  require(images.back().size() == architecture.sizes.front(),
          "The blocks do not match the dense layers.");
}

}  // namespace

std::vector<ImageShape> Architecture::images() const {
  std::vector<ImageShape> found{{backbone_shape[0], backbone_shape[1], backbone_shape[3]}};
  for (std::size_t i = 4; i < backbone_shape.size(); ++i)
    found.push_back(
        {(found.back().height + 1) / 2, (found.back().width + 1) / 2, backbone_shape[i]});
  return found;
}

std::int64_t Architecture::columns() const {
  if (backbone == Backbone::convolution) return images().front().size();
  if (backbone == Backbone::embedding) return std::ssize(backbone_shape);
  return is_recurrent() ? backbone_shape[0] : sizes.front();
}

std::vector<std::pair<std::int32_t, std::int32_t>> Architecture::layer_shapes() const {
  require(sizes.size() >= 2, "A network needs an input and an output.");
  require(std::ranges::all_of(sizes, is_size) && std::ranges::all_of(backbone_shape, is_size),
          "A layer needs 1 to 16,777,216 units.");
  require(output != Output::softmax || sizes.back() > 1, "Softmax needs at least two outputs.");
  require(components == 0 || (components > 0 && output == Output::linear && targets() > 0 &&
                              components * ((2 * targets()) + 1) == sizes.back()),
          "The outputs do not match the mixture.");
  std::vector<std::pair<std::int32_t, std::int32_t>> shapes;
  if (backbone == Backbone::convolution) {
    add_convolutions(*this, shapes);
  } else if (is_recurrent()) {
    require(backbone_shape.size() == 1, "A cell needs the size of a step.");
    shapes.emplace_back(sizes[0] + backbone_shape[0],
                        sizes[0] * (backbone == Backbone::lstm ? 4 : 1));
  } else if (backbone == Backbone::boltzmann) {
    require(sizes.size() == 2, "A Boltzmann machine has one layer.");
    shapes.emplace_back(0, sizes[0]);
  } else if (backbone == Backbone::embedding) {
    require(std::accumulate(backbone_shape.begin(), backbone_shape.end(), 0.0) == sizes[0],
            "The embedding does not match the dense layers.");
    shapes.emplace_back(4, sizes[0]);
  }
  for (std::size_t i = 1; i < sizes.size(); ++i) shapes.emplace_back(sizes[i - 1], sizes[i]);
  return shapes;
}

}  // namespace hornbeam
