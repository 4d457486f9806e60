#include "linear/predict.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <type_traits>

#include "core/finite.hpp"
#include "core/require.hpp"
#include "dense/row_chunks.hpp"
#include "kernels/padded.hpp"

namespace hornbeam {
namespace {

constexpr double cost_per_thread = 3e6;      // multiply-adds
constexpr double row_cost_per_thread = 5e5;  // a lone row waits for memory, not for arithmetic
constexpr double read_cost = 8;
constexpr double sparse_cost = 4;

// Up to this many rows go one by one, each in a single lane.
constexpr std::int32_t max_untransposed_rows = 2;

// So many outputs fill the lanes themselves, and the rows need not be transposed.
constexpr std::int32_t many_outputs = 32;
constexpr std::int32_t copied_chunk_rows = 24;  // then, for whole register tiles

// One thread's room for the scores of a chunk of rows. Every route for one shape of model makes the
// same chain of operations, so a row's scores do not depend on its batch.
template <class Real>
class Scorer {
 public:
  // `by_column` is null, or the coefficients transposed.
  Scorer(const LinearMap<Real>& map, const Features& features, const Padded<Real>* by_column,
         std::int32_t capacity)
      : weights_(map.coefficients),
        features_(features),
        by_column_(by_column),
        is_transposed_(capacity > max_untransposed_rows && by_column == nullptr),
        intercepts_(1, weights_.rows) {
    for (std::int32_t k = 0; k < weights_.rows; ++k)
      intercepts_.row(0)[k] = map.intercepts[map.intercepts.size() > 1 ? k : 0];
    if (is_one_dot(map) || (features.is_sparse() && weights_.rows == 1)) {
      scores_ = Padded<Real>(capacity, 1, 1);
      return;
    }
    const std::int32_t room = is_transposed_ ? whole_lines(capacity) : capacity;
    scores_ = Padded<Real>(room, weights_.rows);
    if (features.is_sparse()) return;
    rows_ = Padded<Real>(room, weights_.columns);
    tile_ = Padded<Real>(whole_lines(weights_.rows), room, whole_lines(room));
    if (is_transposed_) panel_ = Padded<Real>(whole_lines(weights_.columns), room, room);
  }

  static bool is_one_dot(const LinearMap<Real>& map) {
    return std::is_same_v<Real, double> && map.coefficients.rows == 1;
  }

  // `threads` may share a lone row's outputs.
  Matrix<Real> score(Job& job, int threads, RowList picked) {
    const Matrix<Real> scores = some_rows(scores_.view(), 0, std::ssize(picked));
    if (features_.is_sparse()) {
      multiply_sparse(features_.sparse_rows(picked), scores);
      // A value that is not finite spoils its row's scores, which are far fewer to look through.
      if (!all_finite<Real>(scores.data, scores.rows * scores.stride))
        features_.refuse_non_finite(picked);
    } else if (rows_.view().data != nullptr) {
      features_.read(picked, rows_.row(0), rows_.view().stride);
      if (transposes_weights()) {
        multiply_by_blocks(job, threads, scores);
      } else {
        multiply_dense(scores);
      }
    } else if constexpr (std::is_same_v<Real, double>) {
      features_.dot(picked, weights_.data, *intercepts_.row(0), scores.data, scratch_);
    }
    return scores;
  }

 private:
  static constexpr std::int32_t line = line_size<Real>;
  static constexpr std::int32_t block_outputs = panel_size<Real>;
  static constexpr std::int32_t block_columns = 64;

  [[nodiscard]] bool transposes_weights() const {
    return !is_transposed_ && by_column_ == nullptr && weights_.rows >= many_outputs &&
           weights_.columns >= block_columns;
  }

  // A row or two would leave most lanes idle. So the outputs take the lanes, and each block of
  // weights is transposed as it is needed. The last block of each kind overlaps the one before.
  void multiply_by_blocks(Job& job, int threads, const Matrix<Real>& scores) const {
    const std::int32_t whole = weights_.rows / line * line;
    parallel_for(job, (whole + block_outputs - 1) / block_outputs, threads,
                 [&](std::size_t task, int) {
                   const std::int32_t first = static_cast<std::int32_t>(task) * block_outputs;
                   multiply_block(first, std::min(block_outputs, whole - first), scores);
                 });
    if (whole < weights_.rows) multiply_block(weights_.rows - line, line, scores);
  }

  void multiply_block(std::int32_t first, std::int32_t outputs, const Matrix<Real>& scores) const {
    const Matrix<Real> sums = some_columns(scores, first, outputs);
    alignas(64) std::array<Real, std::size_t{block_columns} * block_outputs> block;
    for (std::int32_t next = 0; next < weights_.columns; next += block_columns) {
      const std::int32_t column = std::min(next, weights_.columns - block_columns);
      dense_.transpose(some_columns(some_rows(weights_, first, outputs), column, block_columns),
                       block.data(), block_outputs);
      dense_.multiply({{rows_.row(0) + next, rows_.view().stride, 1},
                       {block.data() + ((next - column) * block_outputs), block_outputs,
                        block_columns - (next - column), outputs},
                       next == 0 ? intercepts_.row(0) + first : sums.data,
                       next == 0 ? 0 : sums.stride,
                       sums});
    }
  }

  static std::int32_t whole_lines(std::int32_t size) {
    return static_cast<std::int32_t>(round_up(size, line_size<Real>));
  }

  void multiply_sparse(const SparseRows& rows, const Matrix<Real>& scores) const {
    if (by_column_ != nullptr)
      return dense_.multiply_sparse(rows, constant(by_column_->view()), intercepts_.row(0), scores);
    for (std::int32_t k = 0; k < weights_.rows; ++k) {
      dense_.multiply_sparse(rows, {weights_.data + (k * weights_.stride), 1, weights_.columns, 1},
                             intercepts_.row(0) + k, some_columns(scores, k, 1));
    }
  }

  void multiply_dense(const Matrix<Real>& scores) const {
    if (by_column_ != nullptr) {
      return dense_.multiply({as_factor(constant(rows_.view())), constant(by_column_->view()),
                              intercepts_.row(0), 0, scores});
    }
    const Matrix<Real> tile{tile_.row(0), tile_.view().stride, weights_.rows,
                            is_transposed_ ? scores.rows : 1};
    // The sums start from the intercepts, as they do above.
    for (std::int32_t k = 0; is_transposed_ && k < tile.rows; ++k)
      std::fill_n(tile_.row(k), tile.columns, intercepts_.row(0)[k]);
    if (is_transposed_) {
      const std::ptrdiff_t stride = panel_.view().stride;
      dense_.transpose(constant(some_rows(rows_.view(), 0, scores.rows)), panel_.row(0), stride);
      dense_.multiply({as_factor(weights_),
                       {panel_.row(0), stride, weights_.columns, scores.rows},
                       tile.data,
                       tile.stride,
                       tile});
      return dense_.transpose(constant(tile), scores.data, scores.stride);
    }
    for (std::int32_t i = 0; i < scores.rows; ++i) {
      dense_.multiply({as_factor(weights_),
                       {rows_.row(i), 1, weights_.columns, 1},
                       intercepts_.row(0),
                       1,
                       tile});
      for (std::int32_t k = 0; k < weights_.rows; ++k) scores_.row(i)[k] = *tile_.row(k);
    }
  }

  const DenseKernels<Real>& dense_ = kernels().dense<Real>();
  Matrix<const Real> weights_;
  const Features& features_;
  const Padded<Real>* by_column_;
  bool is_transposed_;
  Padded<Real> intercepts_;
  Padded<Real> rows_;
  Padded<Real> panel_;  // the rows, transposed
  Padded<Real> tile_;   // outputs by rows
  Padded<Real> scores_;
  Padded<double> scratch_;
};

}  // namespace

template <class Real>
void predict(Job& job, const LinearMap<Real>& map, const Features& features, RowList picked,
             const Predictions& predictions) {
  const Matrix<const Real>& weights = map.coefficients;
  require(weights.columns == features.columns() && weights.rows > 0 &&
              (map.intercepts.size() == 1 || std::ssize(map.intercepts) == weights.rows) &&
              !features.has_sequences(),
          "coef_ and intercept_ do not match each other or the columns of X.");
  const RowChunks chunks(features, picked);
  const double cells = static_cast<double>(chunks.rows()) * (features.row_size() + read_cost);

  // Many rows repay a copy in which a column's coefficients are adjacent.
  Padded<Real> by_column;
  const bool is_copied =
      features.is_sparse()
          ? weights.rows > 1 && cells > weights.columns
          : weights.rows >= many_outputs && chunks.rows() > 4 * std::int64_t{weights.columns};
  if (is_copied) by_column = Padded<Real>(weights.columns, weights.rows);
  for (std::ptrdiff_t j = 0; is_copied && j < weights.columns; ++j) {
    for (std::ptrdiff_t k = 0; k < weights.rows; ++k)
      by_column.row(j)[k] = weights.data[(k * weights.stride) + j];
  }

  const double cost = cells * (weights.rows + read_cost) * (features.is_sparse() ? sparse_cost : 1);
  const auto row_size = static_cast<std::int32_t>(features.row_size());
  const std::int32_t most = Scorer<Real>::is_one_dot(map)
                                ? std::clamp(16'384 / row_size, 8, 1024) / 8 * 8
                            : is_copied && !features.is_sparse() ? copied_chunk_rows
                                                                 : panel_size<Real>;
  const int row_threads = chunks.rows() == 1 ? job.threads_for(cost, row_cost_per_thread) : 1;
  chunks.run(
      job, job.threads_for(cost, cost_per_thread), most,
      [&](std::int32_t capacity) {
        return std::make_unique<Scorer<Real>>(map, features, is_copied ? &by_column : nullptr,
                                              capacity);
      },
      [&](Scorer<Real>& scorer, RowList rows, std::int64_t first) {
        predictions.write(scorer.score(job, row_threads, rows), first);
      });
}

void predict(Job& /*job*/, const FloatMap& map, const Features& features, RowList picked,
             const Predictions& predictions) {
  require(features.is_one_row_of_floats() && !features.has_sequences() && picked.empty() &&
              std::ssize(map.coefficients) == features.columns(),
          "coef_ and intercept_ do not match each other or the columns of X.");
  const Padded<double> score(1, 1, 1);
  *score.row(0) = features.dot_one_row(map.coefficients.data(), map.intercept);
  predictions.write(score.view(), 0);
}

template void predict(Job&, const LinearMap<float>&, const Features&, RowList, const Predictions&);
template void predict(Job&, const LinearMap<double>&, const Features&, RowList, const Predictions&);

}  // namespace hornbeam
