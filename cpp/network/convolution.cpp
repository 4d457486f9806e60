// Blocks of convolution, ReLU and max pooling.
//
// An image lies pixel by pixel inside a border of zeros, so that a convolution keeps its size. One
// row of a patch is then a run of numbers, and the next pixel's starts `channels` later: the matrix
// kernel reads the patches where they lie. That also computes the pixels that wrap around the
// border, which are ignored.

#include <algorithm>
#include <vector>

#include "kernels/padded.hpp"
#include "network/backbone_pass.hpp"

namespace hornbeam {
namespace {

// Pixels whose sums stay in the first-level cache between a patch's rows. Whole tiles.
constexpr std::int32_t strip_pixels = 60;

template <class Real>
class ConvolutionBlock {
 public:
  ConvolutionBlock(const DenseLayer<Real>& layer, ImageShape shape, std::int32_t kernel,
                   std::int32_t capacity)
      : layer_(layer),
        shape_(shape),
        kernel_(kernel),
        pitch_(shape.width + kernel - 1),
        images_(capacity,
                ((shape.height + kernel - 1) * pitch_ * shape.channels) + line_size<Real>),
        image_deltas_(1, images_.view().columns),
        pixels_(((shape.height - 1) * pitch_) + shape.width, layer.outputs()),
        choices_(capacity,
                 (shape.height + 1) / 2 * ((shape.width + 1) / 2) * pixels_.view().stride),
        patches_(strip_pixels, layer.inputs()) {}

  // Where an image's pixels, or their deltas, start inside the border; and how far apart rows lie.
  [[nodiscard]] Real* input(std::int32_t image) const { return images_.row(image) + inset(); }
  [[nodiscard]] Real* input_deltas() const { return image_deltas_.row(0) + inset(); }
  [[nodiscard]] std::ptrdiff_t row_pitch() const {
    return std::ptrdiff_t{pitch_} * shape_.channels;
  }

  void forward(const Real* parameters, std::int32_t image, Real* cells, std::ptrdiff_t cell_pitch) {
    for_each_run(image, [&](const Real* patches, std::int32_t run, std::int32_t first,
                            const Matrix<Real>& sums) {
      const Matrix<const Real> weights =
          some_rows(layer_.panel(parameters, first), run * run_size(), run_size());
      layer_.multiply({{patches, shape_.channels, 1},
                       weights,
                       run == 0 ? parameters + layer_.bias_offset() + first : sums.data,
                       run == 0 ? 0 : sums.stride,
                       sums});
    });
    kernels().backbones<Real>().pool(pooling(image, cells, cell_pitch));
  }

  // Without `transposed_weights`, the input gets no deltas.
  void backward(std::int32_t image, Real* cell_deltas, std::ptrdiff_t cell_pitch,
                const Real* transposed_weights, Real* gradient) {
    const DenseKernels<Real>& dense = kernels().dense<Real>();
    kernels().backbones<Real>().unpool(pooling(image, cell_deltas, cell_pitch));
    for (std::ptrdiff_t y = 1; y < shape_.height; ++y)
      std::fill(pixels_.row((y * pitch_) - kernel_ + 1), pixels_.row(y * pitch_), Real{0});
    for_each_run(image, [&](const Real* patches, std::int32_t run, std::int32_t first,
                            const Matrix<Real>& deltas) {
      const Matrix<Real> out =
          some_rows(layer_.panel(gradient, first), run * run_size(), run_size());
      layer_.multiply({{patches, 1, shape_.channels}, constant(deltas), out.data, out.stride, out});
    });
    constexpr Real one = 1;
    Real* biases = gradient + layer_.bias_offset();
    dense.multiply(
        {{&one, 0, 0}, constant(pixels_.view()), biases, 0, {biases, 0, 1, layer_.outputs()}});
    if (transposed_weights == nullptr) return;
    std::fill_n(image_deltas_.row(0), image_deltas_.view().columns, Real{0});
    for (std::int32_t start = 0; start < pixels_.view().rows; start += strip_pixels) {
      const Matrix<Real> patches =
          some_rows(patches_.view(), 0, std::min(strip_pixels, pixels_.view().rows - start));
      layer_.backward(nullptr, transposed_weights,
                      constant(some_rows(pixels_.view(), start, patches.rows)), patches);
      kernels().backbones<Real>().add_patches(
          constant(patches), kernel_,
          image_deltas_.row(0) + (std::ptrdiff_t{start} * shape_.channels), shape_.channels,
          row_pitch());
    }
  }

 private:
  [[nodiscard]] std::int32_t run_size() const { return kernel_ * shape_.channels; }
  [[nodiscard]] std::ptrdiff_t inset() const {
    return (kernel_ - 1) / 2 * (row_pitch() + shape_.channels);
  }
  [[nodiscard]] Pooling<Real> pooling(std::int32_t image, Real* cells,
                                      std::ptrdiff_t cell_pitch) const {
    return {pixels_.view(),      pitch_, shape_.height, shape_.width,
            choices_.row(image), cells,  cell_pitch};
  }

  // Calls use(patches, run, first channel, pixels) for each strip, panel and row of the kernel.
  template <class Use>
  void for_each_run(std::int32_t image, const Use& use) const {
    for (std::int32_t start = 0; start < pixels_.view().rows; start += strip_pixels) {
      const Matrix<Real> strip =
          some_rows(pixels_.view(), start, std::min(strip_pixels, pixels_.view().rows - start));
      const Real* patches = images_.row(image) + (std::ptrdiff_t{start} * shape_.channels);
      for (std::int32_t first = 0; first < layer_.outputs(); first += panel_size<Real>) {
        for (std::int32_t run = 0; run < kernel_; ++run)
          use(patches + (run * row_pitch()), run, first,
              some_columns(strip, first, panel_size<Real>));
      }
    }
  }

  const DenseLayer<Real>& layer_;
  ImageShape shape_;
  std::int32_t kernel_;
  std::int32_t pitch_;  // the pixels in a row, with its border
  Padded<Real> images_;
  Padded<Real> image_deltas_;
  Padded<Real> pixels_;  // one image's sums, or their deltas
  Padded<Real> choices_;
  Padded<Real> patches_;
};

template <class Real>
class ConvolutionPass final : public BackbonePass<Real> {
 public:
  ConvolutionPass(const Network<Real>& network, const Features& features, std::int32_t capacity)
      : network_(network),
        features_(features),
        shapes_(network.architecture().images()),
        flat_(1, features.columns()),
        last_cells_(1, static_cast<std::int32_t>(shapes_.back().size()) + line_size<Real>) {
    for (std::size_t i = 0; i + 1 < shapes_.size(); ++i)
      blocks_.emplace_back(network.layers()[i], shapes_[i], network.architecture().kernel_size(),
                           capacity);
  }

  void forward(Job& job, RowList rows, const Matrix<Real>& out) override {
    const std::ptrdiff_t width = shapes_[0].width * shapes_[0].channels;
    for (std::int32_t image = 0; image < std::ssize(rows); ++image) {
      job.checkpoint();
      features_.read(rows.subspan(image, 1), flat_.row(0), flat_.view().stride);
      for (std::ptrdiff_t y = 0; y < shapes_[0].height; ++y)
        std::copy_n(flat_.row(0) + (y * width), width,
                    blocks_[0].input(image) + (y * blocks_[0].row_pitch()));
      for (std::size_t i = 0; i < blocks_.size(); ++i) {
        Real* cells = i + 1 < blocks_.size() ? blocks_[i + 1].input(image) : last_cells_.row(0);
        blocks_[i].forward(network_.data(Slot::values), image, cells, pitch_after(i));
      }
      std::copy_n(last_cells_.row(0), out.columns, out.data + (image * out.stride));
    }
  }

  void backward(Job& job, const Matrix<const Real>& deltas,
                const TransposedWeights<Real>& transposes, Real* gradient) override {
    for (std::int32_t image = 0; image < deltas.rows; ++image) {
      job.checkpoint();
      std::copy_n(deltas.data + (image * deltas.stride), deltas.columns, last_cells_.row(0));
      for (std::size_t i = blocks_.size(); i-- > 0;) {
        Real* cells = i + 1 < blocks_.size() ? blocks_[i + 1].input_deltas() : last_cells_.row(0);
        blocks_[i].backward(image, cells, pitch_after(i), i > 0 ? transposes.of(i) : nullptr,
                            gradient);
      }
    }
  }

 private:
  [[nodiscard]] std::ptrdiff_t pitch_after(std::size_t block) const {
    return block + 1 < blocks_.size() ? blocks_[block + 1].row_pitch()
                                      : shapes_.back().width * shapes_.back().channels;
  }

  const Network<Real>& network_;
  const Features& features_;
  std::vector<ImageShape> shapes_;
  std::vector<ConvolutionBlock<Real>> blocks_;
  Padded<Real> flat_;
  Padded<Real> last_cells_;
};

}  // namespace

template <class Real>
std::unique_ptr<BackbonePass<Real>> make_convolution_pass(const Network<Real>& network,
                                                          const Features& features,
                                                          std::int32_t capacity) {
  return std::make_unique<ConvolutionPass<Real>>(network, features, capacity);
}

template std::unique_ptr<BackbonePass<float>> make_convolution_pass(const Network<float>&,
                                                                    const Features&, std::int32_t);
template std::unique_ptr<BackbonePass<double>> make_convolution_pass(const Network<double>&,
                                                                     const Features&, std::int32_t);

}  // namespace hornbeam
