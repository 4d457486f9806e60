#include "linear/log_loss.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <type_traits>
#include <utility>

#include "core/require.hpp"
#include "core/shards.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {
namespace {

// A chunk of rows should stay in the first-level cache, and fill whole register tiles.
constexpr std::size_t chunk_bytes = 12'288;
constexpr std::size_t min_chunk_rows = 20;
constexpr std::size_t max_chunk_rows = 240;

// In multiply-adds at the matrix kernel's speed.
constexpr double read_cost = 16;
constexpr double sparse_cost = 100;
constexpr double score_cost = 100;

// The block of a dense table whose rows follow each other without a gap, or else null.
const Block* compact_block(const Features& features) {
  if (!features.has_whole_rows()) return nullptr;
  const Block& block = features.table().blocks[0];
  const auto size = block.visit([]<class T>(Cells<T>) { return std::ptrdiff_t{sizeof(T)}; });
  return block.row_stride == size * block.columns ? &block : nullptr;
}

// Asks for some rows in parts. They then arrive from memory while other rows are multiplied,
// whereas asking for all at once would stall.
class Prefetcher {
 public:
  Prefetcher(const Block* block, RowList rows, std::ptrdiff_t parts) {
    if (block == nullptr || rows.empty()) return;
    first_ = block->data + (rows[0] * block->row_stride);
    size_ = std::ssize(rows) * block->row_stride;
    step_ = (size_ / parts) + 1;
  }

  [[gnu::always_inline]] void fetch_part() {
    for (const std::ptrdiff_t end = std::min(done_ + step_, size_); done_ < end; done_ += 64)
      __builtin_prefetch(first_ + done_, 0, 2);
  }

 private:
  const std::byte* first_ = nullptr;
  std::ptrdiff_t size_ = 0;
  std::ptrdiff_t step_ = 0;
  std::ptrdiff_t done_ = 0;
};

}  // namespace

// One pass over the rows with one model.
template <class Real>
class LogLoss::Pass {
 public:
  Pass(const LogLoss& loss, std::span<const double> model)
      : loss_(loss),
        features_(loss.features_),
        rows_(loss.examples_.rows),
        columns_(features_.columns()),
        outputs_(loss.outputs_),
        output_(outputs_ == 1 ? Output::logistic : Output::softmax),
        block_(compact_block(features_)),
        coefficients_(by_output(columns_)),
        intercepts_(1, outputs_),
        shards_(rows_.size(), row_cost(), 1.0 * columns_ * outputs_) {
    require(model.size() == (std::size_t{1} + columns_) * outputs_,
            "The coefficients do not match the columns of X.");
    std::vector<double> intercepts(model.end() - outputs_, model.end());
    for (std::ptrdiff_t j = 0; j < columns_; ++j) {
      const double factor = loss.factors_.empty() ? 1 : loss.factors_[j];
      for (std::int32_t k = 0; k < outputs_; ++k)
        coefficients_.row(j)[k] = narrow(model[(j * outputs_) + k] * factor);
    }
    for (std::ptrdiff_t j = 0; j < std::ssize(loss.centres_); ++j) {
      for (std::int32_t k = 0; k < outputs_; ++k)
        intercepts[k] -= coefficients_.row(j)[k] * loss.centres_[j];
    }
    std::ranges::transform(intercepts, intercepts_.row(0), narrow);
  }

  std::vector<double> evaluate(Job& job) const {
    std::vector<Sums> sums(shards_.count());
    for (Sums& sum : sums) {
      sum.coefficients =
          features_.is_sparse() ? by_output(columns_) : Padded<Real>(outputs_, columns_);
      sum.intercepts = {1, outputs_};
    }
    for_each_chunk(job, 1, [&](std::size_t shard, Chunk& chunk, const Scratch& scratch) {
      sums[shard].loss += differentiate(chunk, scratch);
      add_gradient(chunk, sums[shard]);
    });

    std::vector<double> total(((std::size_t{1} + columns_) * outputs_) + 1);
    double* intercepts = total.data() + (std::ptrdiff_t{columns_} * outputs_);
    for (const Sums& sum : sums) {
      const Matrix<const Real> part = constant(sum.coefficients.view());
      const auto [data, column_step, output_step] =
          features_.is_sparse() ? as_factor(part) : transposed(part);
      for (std::ptrdiff_t j = 0; j < columns_; ++j) {
        for (std::ptrdiff_t k = 0; k < outputs_; ++k)
          total[(j * outputs_) + k] += data[(j * column_step) + (k * output_step)];
      }
      for (std::int32_t k = 0; k < outputs_; ++k) intercepts[k] += sum.intercepts.row(0)[k];
      total.back() += sum.loss;
    }
    for (std::ptrdiff_t j = 0; j < std::ssize(loss_.centres_); ++j) {
      double* gradient = total.data() + (j * outputs_);
      for (std::int32_t k = 0; k < outputs_; ++k)
        gradient[k] = (gradient[k] - (loss_.centres_[j] * intercepts[k])) * loss_.factors_[j];
    }
    return total;
  }

  std::vector<double> probabilities(Job& job) const {
    std::vector<double> all(rows_.size() * outputs_);
    for_each_chunk(job, 0,
                   [&](std::size_t /*shard*/, const Chunk& chunk, const Scratch& /*unused*/) {
                     const auto [data, stride, count, width] = chunk.scores;
                     dense_.finish(output_, chunk.scores);
                     double* out = all.data() + (chunk.first * width);
                     if (stride == width) std::copy_n(data, count * stride, out);
                     for (std::ptrdiff_t i = 0; stride > width && i < count; ++i)
                       std::copy_n(data + (i * stride), width, out + (i * width));
                   });
    return all;
  }

 private:
  static constexpr std::int32_t panel = panel_size<Real>;

  // A shard's part of the result. For dense rows the coefficients are outputs by columns, which
  // leaves no lane idle if the outputs are few.
  struct alignas(64) Sums {
    Padded<Real> coefficients;
    Padded<Real> intercepts;
    double loss = 0;
  };

  struct Scratch {
    Padded<Real> rows;
    Padded<Real> scores;
    Padded<Real> targets;
    Padded<Real> weights;
    Padded<Real> losses;
  };

  struct Chunk {
    std::size_t first;
    Matrix<const Real> rows;  // if they are dense
    Matrix<Real> scores;
    Prefetcher next;
  };

  static Real narrow(double value) { return static_cast<Real>(value); }

  // The kernels take a lone column unpadded.
  [[nodiscard]] Padded<Real> by_output(std::int32_t rows) const {
    return outputs_ == 1 ? Padded<Real>(rows, 1, 1) : Padded<Real>(rows, outputs_);
  }

  [[nodiscard]] double row_cost() const {
    const auto lanes = static_cast<double>(coefficients_.view().stride);
    const double cell_cost = (features_.is_sparse() ? sparse_cost : read_cost) + (2 * lanes);
    return (features_.row_size() * cell_cost) + (score_cost * outputs_);
  }

  // Calls use(shard, chunk, scratch) with each chunk's scores. It multiplies the rows
  // `products` more times.
  template <class Use>
  void for_each_chunk(Job& job, int products, const Use& use) const {
    const std::int32_t width = features_.is_sparse() ? 0 : columns_;
    const std::size_t cached = chunk_bytes / sizeof(Real) / (width + outputs_);
    const auto size = static_cast<std::int32_t>(
        std::min(std::clamp(cached - (cached % min_chunk_rows), min_chunk_rows, max_chunk_rows),
                 rows_.size()));
    std::vector<Scratch> scratch(shards_.threads(job));
    for (Scratch& room : scratch)
      room = {{size, width}, by_output(size), by_output(size), {1, size}, {1, size}};
    const std::ptrdiff_t parts =
        round_up(columns_, panel) / panel * std::max(products + (outputs_ > 1 ? 1 : 0), 1);
    shards_.run(
        job, size, [&](std::size_t shard, int worker, std::size_t first, std::size_t count) {
          const Scratch& room = scratch[worker];
          const RowList later = rows_.subspan(first + count);
          // The hardware fetches short rows in time.
          const RowList fetched = later.first(columns_ > panel ? std::min(count, later.size()) : 0);
          Chunk chunk{first, read(first, count, room.rows), some_rows(room.scores.view(), 0, count),
                      Prefetcher(block_, fetched, parts)};
          score(chunk);
          use(shard, chunk, room);
        });
  }

  // In place if the next rows can stand in for the padding, which the kernels multiply by 0.
  Matrix<const Real> read(std::size_t first, std::size_t count, const Padded<Real>& buffer) const {
    if (features_.is_sparse()) return {};
    const bool is_in_place =
        block_ != nullptr && features_.centres().empty() && std::ssize(rows_) == features_.rows() &&
        block_->dtype == (std::is_same_v<Real, float> ? Dtype::f32 : Dtype::f64) &&
        reinterpret_cast<std::uintptr_t>(block_->data) % alignof(Real) == 0 &&
        (rows_.size() - first - count) * columns_ >= line_size<Real>;
    if (is_in_place) {
      return {reinterpret_cast<const Real*>(block_->data) + (first * columns_), columns_,
              static_cast<std::int32_t>(count), columns_};
    }
    features_.read(rows_.subspan(first, count), buffer.row(0), buffer.view().stride);
    return constant(some_rows(buffer.view(), 0, count));
  }

  [[nodiscard]] SparseRows sparse_rows(const Chunk& chunk) const {
    return features_.sparse_rows(rows_.subspan(chunk.first));
  }

  void score(Chunk& chunk) const {
    const Matrix<Real>& scores = chunk.scores;
    const Matrix<const Real> coefficients = constant(coefficients_.view());
    if (features_.is_sparse())
      return dense_.multiply_sparse(sparse_rows(chunk), coefficients, intercepts_.row(0), scores);
    if (outputs_ == 1)
      return dense_.dot_rows(chunk.rows, coefficients.data, *intercepts_.row(0), scores.data, 1);
    for (std::int32_t j = 0; j < columns_; j += panel) {
      const Matrix<const Real> part = some_columns(chunk.rows, j, panel);
      chunk.next.fetch_part();
      dense_.multiply({as_factor(part), some_rows(coefficients, j, part.columns),
                       j == 0 ? intercepts_.row(0) : scores.data, j == 0 ? 0 : scores.stride,
                       scores});
    }
  }

  // The scores become the loss's derivatives by them. Returns the loss.
  [[nodiscard]] double differentiate(const Chunk& chunk, const Scratch& scratch) const {
    const std::int32_t count = chunk.scores.rows;
    const std::int32_t* labels = loss_.examples_.labels.data() + chunk.first;
    const double* fractions = loss_.examples_.fractions.data() + chunk.first;
    const auto mark_labels = [&](Real mark) {
      for (std::int32_t i = 0; i < count; ++i) scratch.targets.row(i)[labels[i]] = mark;
    };
    std::transform(fractions, fractions + count, scratch.weights.row(0), narrow);
    if (outputs_ == 1) std::transform(labels, labels + count, scratch.targets.row(0), narrow);
    if (outputs_ > 1) mark_labels(1);
    Real* losses = scratch.losses.row(0);
    dense_.differentiate(output_, chunk.scores, scratch.targets.row(0), scratch.weights.row(0),
                         losses);
    if (outputs_ > 1) mark_labels(0);
    return std::transform_reduce(losses, losses + count, 0.0, std::plus{},
                                 [](Real loss) { return double{loss}; });
  }

  void add_gradient(Chunk& chunk, const Sums& sums) const {
    const Matrix<const Real> deltas = constant(chunk.scores);
    if (features_.is_sparse())
      dense_.scatter_sparse(sparse_rows(chunk), 0, deltas, sums.coefficients.view());
    for (std::int32_t j = 0; j < chunk.rows.columns; j += panel) {
      const Matrix<Real> out = some_columns(sums.coefficients.view(), j, panel);
      chunk.next.fetch_part();
      dense_.multiply(
          {transposed(deltas), some_columns(chunk.rows, j, panel), out.data, out.stride, out});
    }
    const Matrix<Real>& totals = sums.intercepts.view();
    if (outputs_ == 1) {
      *totals.data += std::reduce(deltas.data, deltas.data + deltas.rows);
    } else {
      const Real one = 1;
      dense_.multiply({{&one, 0, 0}, deltas, totals.data, 0, totals});
    }
  }

  const DenseKernels<Real>& dense_ = kernels().dense<Real>();
  const LogLoss& loss_;
  const Features& features_;
  RowList rows_;
  std::int32_t columns_;
  std::int32_t outputs_;
  Output output_;
  const Block* block_;
  Padded<Real> coefficients_;
  Padded<Real> intercepts_;
  Shards shards_;
};

LogLoss::LogLoss(const Features& features, Scaling scaling, Examples examples, std::int32_t outputs,
                 bool single)
    : features_(features),
      centres_(scaling.centres.begin(), scaling.centres.end()),
      factors_(scaling.factors.begin(), scaling.factors.end()),
      examples_(std::move(examples)),
      outputs_(outputs),
      single_(single) {
  const auto& [rows, labels, fractions] = examples_;
  features.check(rows);
  require(!rows.empty() && labels.size() == rows.size() && fractions.size() == rows.size(),
          "Each row needs a label and a weight.");
  require((centres_.empty() || std::ssize(centres_) == features.columns()) &&
              factors_.size() == centres_.size(),
          "X has the wrong number of columns.");
  require(outputs > 0 && outputs <= Table::max_columns, "There are too many classes.");
  const std::uint32_t last = std::max(outputs - 1, 1);
  std::uint32_t signs = 0;
  for (const std::uint32_t label : labels) signs |= label | (last - label);
  require(signs >> 31 == 0, "A label is out of range.");
}

std::vector<double> LogLoss::evaluate(Job& job, std::span<const double> model) const {
  return single_ ? Pass<float>(*this, model).evaluate(job)
                 : Pass<double>(*this, model).evaluate(job);
}

std::vector<double> LogLoss::probabilities(Job& job, std::span<const double> model) const {
  return single_ ? Pass<float>(*this, model).probabilities(job)
                 : Pass<double>(*this, model).probabilities(job);
}

}  // namespace hornbeam
