#include "bayes/naive_bayes.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/buffer.hpp"
#include "core/parallel.hpp"
#include "core/require.hpp"

namespace hornbeam {
namespace {

constexpr double cells_per_thread = 50'000;
constexpr std::int32_t tile_rows = 128;
constexpr std::int32_t max_tile_columns = 32;
constexpr std::int32_t max_strip_columns = 512;

// Copies a tile of the table as doubles, row by row if `ByRow` and otherwise column by column.
template <bool ByRow>
void read_tile(const Table& table, std::int64_t first_row, std::int32_t rows,
               std::int32_t first_column, std::int32_t columns, double* out) {
  if (table.is_sparse()) {
    const auto& [starts, indices, values] = table.sparse;
    std::fill_n(out, columns * (ByRow ? rows : tile_rows), 0.0);
    for (std::int32_t i = 0; i < rows; ++i) {
      const auto end = indices.begin() + starts[first_row + i + 1];
      auto at = std::lower_bound(indices.begin() + starts[first_row + i], end, first_column);
      for (; at != end && *at >= first_column && *at < first_column + columns; ++at) {
        const std::int32_t j = *at - first_column;
        out[ByRow ? (i * columns) + j : (j * tile_rows) + i] = values[at - indices.begin()];
      }
    }
    return;
  }
  for (std::int32_t j = 0; j < columns;) {
    const Block& block = table.block_of(first_column + j);
    const std::int32_t count = std::min(block.columns, columns);
    block.visit([&](auto cells) {
      cells.data = cells.address(first_row, first_column + j - block.first_column);
      if (ByRow && cells.column_stride == sizeof(cells(0, 0))) {
        cells.column_stride = sizeof(cells(0, 0));  // a constant, so that the compiler vectorises
        for (std::int32_t i = 0; i < rows; ++i) {
          for (std::int32_t k = 0; k < count; ++k)
            out[(i * columns) + j + k] = static_cast<double>(cells(i, k));
        }
        return;
      }
      for (std::int32_t k = 0; k < count; ++k) {
        for (std::int32_t i = 0; i < rows; ++i) {
          out[ByRow ? (i * columns) + j + k : ((j + k) * tile_rows) + i] =
              static_cast<double>(cells(i, k));
        }
      }
    });
    j += count;
  }
}

// A plain comparison, which the compiler can turn into a vector mask.
bool is_present(double value) { return value == value; }  // NOLINT(misc-redundant-expression)

// One class's sums over some columns. They are measured from each column's first value, so that
// an offset does not swamp the squares.
class Strip {
 public:
  void add(const double* __restrict row, std::int32_t columns, double weight) {
    if (!has_origins_) find_origins(row, columns);
    const double* __restrict origins = sums_.data();
    double* __restrict totals = sums_.data() + columns;
    double* __restrict firsts = totals + columns;
    double* __restrict seconds = firsts + columns;
    for (std::int32_t j = 0; j < columns; ++j) {
      const double difference = row[j] - origins[j];
      const double shifted = is_present(row[j]) ? difference : 0;
      totals[j] += is_present(row[j]) ? weight : 0;
      firsts[j] += weight * shifted;
      seconds[j] += weight * shifted * shifted;
    }
  }

  void write(ClassMoments& moments, std::size_t first) const {
    const std::size_t columns = sums_.size() / 4;
    for (std::size_t j = 0; j < columns; ++j) {
      const double total = sums_[columns + j];
      if (total == 0) continue;
      const double shift = sums_[(2 * columns) + j] / total;
      moments.weights[first + j] = total;
      moments.means[first + j] = sums_[j] + shift;
      moments.squares[first + j] =
          std::max(sums_[(3 * columns) + j] - (shift * shift * total), 0.0);
    }
  }

 private:
  void find_origins(const double* row, std::int32_t columns) {
    sums_.resize(std::size_t{4} * columns);
    has_origins_ = true;
    for (std::int32_t j = 0; j < columns; ++j) {
      if (sums_[columns + j] == 0) sums_[j] = row[j];
      has_origins_ &= is_present(sums_[j]);
    }
  }

  std::vector<double> sums_;  // the origins, weights, differences and their squares
  bool has_origins_ = false;
};

// The Gaussian log densities at `at` in the model's arrays: of one class, or of adjacent ones.
template <class Value>
struct Gaussian {
  Value peak;
  Value mean;
  Value factor;

  Gaussian(const Likelihoods& model, std::size_t at) {
    std::memcpy(&peak, &model.peaks[at], sizeof(Value));
    std::memcpy(&mean, &model.means[at], sizeof(Value));
    std::memcpy(&factor, &model.factors[at], sizeof(Value));
  }

  Value operator()(double value) const {
    const Value deviation = (value - mean) * factor;
    return peak - (deviation * deviation);
  }
};

// Adds some columns of one row to the totals of class k, or of the two from k on.
template <class Value>
void add_gaussians(const Likelihoods& model, std::span<const double> values,
                   std::size_t first_column, std::size_t k, double* totals) {
  Value sum;
  std::memcpy(&sum, totals + k, sizeof(sum));
  std::size_t at = (first_column * model.classes) + k;
  for (const double value : values) {
    if (is_present(value)) sum += Gaussian<Value>(model, at)(value);
    at += model.classes;
  }
  std::memcpy(totals + k, &sum, sizeof(sum));
}

// Adds a categorical column to `out`, which is rows by classes.
void add_categories(const double* values, std::int32_t rows, std::int32_t categories,
                    const double* log_probabilities, std::size_t classes, double* __restrict out) {
  for (std::int32_t i = 0; i < rows; ++i, out += classes) {
    const std::int32_t category = category_of(values[i], categories);
    if (category == categories) continue;
    const double* __restrict logs = log_probabilities + (category * classes);
    for (std::size_t k = 0; k < classes; ++k) out[k] += logs[k];
  }
}

// The categorical columns add up in `out`, and the Gaussian ones apart, by class and row.
void score_tile(const Table& table, const Likelihoods& model, std::int64_t first, std::int32_t rows,
                double* out) {
  const std::size_t classes = model.classes;
  std::array<double, std::size_t{tile_rows} * max_tile_columns> tile;
  std::vector<double> totals(classes * rows);
  const double* log_probabilities = model.log_probabilities.data();
  for (std::int32_t column = 0; column < table.columns; ++column) {
    if (column % max_tile_columns == 0) {
      read_tile<false>(table, first, rows, column,
                       std::min(max_tile_columns, table.columns - column), tile.data());
    }
    const double* __restrict values = tile.data() + (column % max_tile_columns * tile_rows);
    if (const std::int32_t categories = model.categories[column]; categories > 0) {
      add_categories(values, rows, categories, log_probabilities, classes, out);
      log_probabilities += categories * classes;
      continue;
    }
    for (std::size_t k = 0; k < classes; ++k) {
      double* __restrict sums = totals.data() + (k * rows);
      const Gaussian<double> gaussian(model, (column * classes) + k);
      for (std::int32_t i = 0; i < rows; ++i) {
        const double term = gaussian(values[i]);
        sums[i] += is_present(values[i]) ? term : 0;
      }
    }
  }
  for (std::size_t k = 0; k < classes; ++k) {
    for (std::int32_t i = 0; i < rows; ++i) out[(i * classes) + k] += totals[(k * rows) + i];
  }
}

// The same sums for one row, which keeps those of two classes at a time in registers.
void score_row(const Table& table, const Likelihoods& model, std::int64_t row, double* out) {
  const std::size_t classes = model.classes;
  const Buffer<double> room(table.columns);
  const std::span values(room.data(), table.columns);
  read_tile<true>(table, row, 1, 0, table.columns, values.data());
  std::span<const double> log_probabilities = model.log_probabilities;
  for (std::size_t j = 0; !log_probabilities.empty(); ++j) {
    const std::int32_t categories = model.categories[j];
    if (categories == 0) continue;
    add_categories(&values[j], 1, categories, log_probabilities.data(), classes, out);
    log_probabilities = log_probabilities.subspan(categories * classes);
    values[j] = std::numeric_limits<double>::quiet_NaN();
  }
  using Pair = double __attribute__((vector_size(16)));
  std::vector<double> totals(classes);
  for (std::size_t first = 0; first < values.size(); first += max_tile_columns) {
    const auto part =
        values.subspan(first, std::min<std::size_t>(max_tile_columns, values.size() - first));
    for (std::size_t k = 0; k + 1 < classes; k += 2)
      add_gaussians<Pair>(model, part, first, k, totals.data());
    if (classes % 2 != 0) add_gaussians<double>(model, part, first, classes - 1, totals.data());
  }
  for (std::size_t k = 0; k < classes; ++k) out[k] += totals[k];
}

}  // namespace

// Threads share out the columns, so each sum is in the order of the rows.
ClassMoments class_moments(Job& job, const Table& table, const LabelledRows& labelled) {
  labelled.check(table);
  const std::int32_t classes = labelled.classes;
  const std::vector<double> zeros(std::size_t{1} * classes * table.columns);
  ClassMoments moments{zeros, zeros, zeros};
  const int threads =
      job.threads_for(static_cast<double>(table.rows) * table.columns, cells_per_thread);
  const std::int32_t width = std::min(max_strip_columns, (table.columns + threads - 1) / threads);
  parallel_for(
      job, (table.columns + width - 1) / width, threads, [&](std::size_t task, int /*worker*/) {
        const auto first_column = static_cast<std::int32_t>(task * width);
        const std::int32_t columns = std::min(width, table.columns - first_column);
        std::vector<Strip> strips(classes);
        const std::int32_t chunk = std::max(16, 2048 / columns);
        std::vector<double> tile(chunk * columns);
        for (std::int64_t first = 0; first < table.rows; first += chunk) {
          if (first / chunk % 256 == 255) job.checkpoint();
          const auto rows =
              static_cast<std::int32_t>(std::min<std::int64_t>(chunk, table.rows - first));
          read_tile<true>(table, first, rows, first_column, columns, tile.data());
          for (std::int32_t i = 0; i < rows; ++i) {
            const double weight = labelled.weight(first + i);
            if (weight > 0)
              strips[labelled.labels[first + i]].add(tile.data() + (i * columns), columns, weight);
          }
        }
        for (std::size_t k = 0; k < strips.size(); ++k)
          strips[k].write(moments, (k * table.columns) + first_column);
      });
  if (!std::ranges::all_of(moments.means, [](double x) { return std::isfinite(x); }))
    refuse_infinities(table, 0, table.rows);
  return moments;
}

void log_likelihoods(Job& job, const Table& table, const Likelihoods& model, double* out) {
  const std::size_t classes = model.classes;
  const std::size_t size = classes * table.columns;
  std::int32_t signs = 0;
  std::size_t categories = 0;
  for (const std::int32_t count : model.categories) signs |= count;
  for (std::size_t j = 0; signs > 0 && j < model.categories.size(); ++j)
    categories += static_cast<std::size_t>(model.categories[j]);
  require(model.classes > 0 && model.peaks.size() == size && model.means.size() == size &&
              model.factors.size() == size && std::ssize(model.categories) == table.columns &&
              signs >= 0 && model.log_probabilities.size() == classes * categories,
          "The model does not match the columns of X.");
  const int threads = job.threads_for(static_cast<double>(table.rows * size), 2 * cells_per_thread);
  parallel_for(job, (table.rows + tile_rows - 1) / tile_rows, threads,
               [&](std::size_t task, int /*worker*/) {
                 const auto first = static_cast<std::int64_t>(task * tile_rows);
                 const auto rows = static_cast<std::int32_t>(
                     std::min<std::int64_t>(tile_rows, table.rows - first));
                 const std::span scores(out + (first * classes), rows * classes);
                 std::ranges::fill(scores, 0);
                 rows == 1 ? score_row(table, model, first, scores.data())
                           : score_tile(table, model, first, rows, scores.data());
                 if (!all_finite<double>(scores.data(), std::ssize(scores)))
                   refuse_infinities(table, first, rows);
               });
}

}  // namespace hornbeam
