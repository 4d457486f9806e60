#include "boosting/numeric_features.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/parallel.hpp"
#include "core/random.hpp"
#include "data/sorter.hpp"
#include "data/thresholds.hpp"

namespace hornbeam::boosting {
namespace {

// Edges come from a quarter of the rows, within these limits. The least gives 128 rows to a bin.
constexpr std::int64_t min_sample = 32'768;
constexpr std::int64_t max_sample = 200'000;

// Neighbouring columns are sampled together, as they may share cache lines.
constexpr std::size_t columns_per_task = 8;
constexpr std::size_t rows_per_gather = 256;

constexpr double cells_per_thread = 30'000;

// Listing a column's entries pays if no more than one row in this many has one.
constexpr std::int64_t rows_per_entry = 8;

// Chooses a feature's edges from a sample of its values.
class EdgeFinder {
 public:
  // `rows` may be more than `values`, the others being 0. Returns false if no split is possible.
  bool find(Job& job, const BinningInput& input, std::span<const double> values, std::int64_t rows,
            bool are_floats, Feature& feature) {
    const std::int64_t missing = are_floats ? count_values(job, values, rows, floats_)
                                            : count_values(job, values, rows, doubles_);
    const bool is_sampled = rows < std::ssize(input.training_rows);
    const std::int64_t commonest =
        counts_.empty() ? rows : std::ranges::max(counts_, {}, &ValueCount::count).count;
    if (!is_sampled && rows - std::max(commonest, missing) < input.min_samples_leaf) return false;
    std::vector<double> edges = choose_edges(counts_, input.max_bins);
    if (is_sampled && !counts_.empty() && std::ssize(edges) + 3 <= input.max_bins) fence(edges);
    feature.edges = BinEdges(std::move(edges));
    feature.bins = feature.edges.bins();
    feature.zero_bin = feature.edges.bin_of(0);
    feature.is_mostly_zeros = (rows - zeros_) * rows_per_entry <= rows;
    return true;
  }

 private:
  // Returns the number of missing values.
  template <class Real>
  std::int64_t count_values(Job& job, std::span<const double> values, std::int64_t rows,
                            Buffer<Real>& buffer) {
    Real* kept = buffer.reserve(values.size() + 1);
    std::size_t size = 0;
    for (const double value : values) {
      kept[size] = static_cast<Real>(value);
      size += value != 0 ? 1 : 0;
    }
    zeros_ = rows - static_cast<std::int64_t>(size);
    const auto sorted = sorter_.sort<Real>(job, {kept, size});
    const std::size_t present =
        std::ranges::partition_point(
            sorted, [&](const auto& item) { return !std::isnan(kept[item.index]); }) -
        sorted.begin();
    counts_.resize(present + 1);
    std::size_t distinct = 0;
    double last = NAN;
    // No branch: each value's entry is overwritten until it holds the end of its run.
    for (std::size_t i = 0; i < present; ++i) {
      const double value = kept[sorted[i].index];
      distinct += value != last ? 1 : 0;
      counts_[distinct - 1] = {last = value, static_cast<std::int64_t>(i) + 1};
    }
    counts_.resize(distinct);
    for (std::size_t i = distinct; i > 1; --i) counts_[i - 1].count -= counts_[i - 2].count;
    if (zeros_ > 0)
      counts_.insert(std::ranges::lower_bound(counts_, 0, {}, &ValueCount::value), {0, zeros_});
    return static_cast<std::int64_t>(size - present);
  }

  // Sets apart values beyond those sampled, such as the ones of a rare flag.
  void fence(std::vector<double>& edges) const {
    const double low = counts_.front().value;
    const double high = counts_.back().value;
    if (exceeds_floats(low, high)) return;
    const double below = is_float(low) ? std::nextafter(static_cast<float>(low), -INFINITY)
                                       : std::nextafter(low, -INFINITY);
    if (std::isfinite(below)) edges.insert(edges.begin(), below);
    edges.push_back(high);
  }

  Sorter sorter_;
  Buffer<float> floats_;
  Buffer<double> doubles_;
  std::vector<ValueCount> counts_;
  std::int64_t zeros_ = 0;
};

// One row from each of equal runs. The bins need no seed of the user's.
std::vector<std::int32_t> sample_rows(std::span<const std::int32_t> rows) {
  const std::int64_t count = std::ssize(rows);
  const std::int64_t size = std::min(count, std::clamp(count / 4, min_sample, max_sample));
  std::vector<std::int32_t> sample(size);
  Random random;
  for (std::int64_t i = 0; i < size; ++i) {
    const std::int64_t first = i * count / size;
    sample[i] = rows[first + random.below(((i + 1) * count / size) - first)];
  }
  return sample;
}

void drop_unsplittable(std::vector<Feature>& features) {
  std::erase_if(features, [](const Feature& feature) { return feature.bins == 0; });
}

std::vector<Feature> find_dense_edges(Job& job, const BinningInput& input,
                                      std::span<const std::int32_t> columns) {
  const std::vector<std::int32_t> sample = sample_rows(input.training_rows);
  const std::size_t size = sample.size();
  std::vector<Feature> features(columns.size());
  const int threads = job.threads_for(static_cast<double>(size * columns.size()), cells_per_thread);
  const std::size_t width =
      std::clamp<std::size_t>(columns.size() / (2 * threads), 1, columns_per_task);
  std::vector<EdgeFinder> finders(threads);
  std::vector<Buffer<double>> buffers(threads);
  parallel_for(
      job, (columns.size() + width - 1) / width, threads, [&](std::size_t task, int worker) {
        const auto group =
            columns.subspan(task * width).first(std::min(width, columns.size() - (task * width)));
        double* values = buffers[worker].reserve(width * size);
        for (std::size_t first = 0; first < size; first += rows_per_gather) {
          for (std::size_t j = 0; j < group.size(); ++j) {
            const Block& block = input.tables[0].block_of(group[j]);
            block.visit([&, column = group[j] - block.first_column](auto cells) {
              for (std::size_t i = first; i < std::min(size, first + rows_per_gather); ++i)
                values[(j * size) + i] = static_cast<double>(cells(sample[i], column));
            });
          }
        }
        for (std::size_t j = 0; j < group.size(); ++j) {
          Feature& feature = features[(task * width) + j];
          feature.column = group[j];
          finders[worker].find(job, input, {values + (j * size), size}, std::ssize(sample),
                               fits_float(input.tables[0].block_of(group[j]).dtype), feature);
        }
      });
  drop_unsplittable(features);
  return features;
}

void bin_dense_rows(Job& job, const BinningInput& input, std::vector<Feature>& features) {
  for (Feature& feature : features) feature.by_row.reserve(input.rows);
  std::int64_t offset = 0;
  for (const Table& table : input.tables) {
    const int threads =
        job.threads_for(static_cast<double>(table.rows * std::ssize(features)), cells_per_thread);
    // Runs of blocks keep threads out of each other's cache lines.
    constexpr std::int64_t run = 4 * BinEdges::max_rows;
    parallel_for(job, (table.rows + run - 1) / run, threads, [&](std::int64_t task, int) {
      const std::int64_t end = std::min(table.rows, (task + 1) * run);
      for (std::int64_t first = task * run; first < end; first += BinEdges::max_rows) {
        const auto rows =
            static_cast<std::int32_t>(std::min<std::int64_t>(BinEdges::max_rows, end - first));
        for (const Feature& feature : features) {
          const Block& block = table.block_of(feature.column);
          feature.edges.bin(block, feature.column - block.first_column, first, rows, feature.bins,
                            &feature.by_row[offset + first]);
        }
      }
    });
    offset += table.rows;
  }
}

struct SparseColumns {
  std::vector<std::int64_t> starts;
  Buffer<std::int32_t> rows;
  Buffer<double> values;
};

SparseColumns by_columns(Job& job, std::span<const Table> tables) {
  SparseColumns columns;
  columns.starts.resize(tables[0].columns + 2);
  for (const Table& table : tables) {
    for (const std::int32_t column : table.sparse.indices.first(table.sparse.starts.back()))
      ++columns.starts[column + 2];
  }
  std::partial_sum(columns.starts.begin(), columns.starts.end(), columns.starts.begin());
  columns.rows.reserve(columns.starts.back());
  columns.values.reserve(columns.starts.back());
  std::int32_t number = 0;
  for (const Table& table : tables) {
    for (std::int64_t row = 0; row < table.rows; ++row, ++number) {
      if (row % 4096 == 0) job.checkpoint();
      for (std::int64_t i = table.sparse.starts[row]; i < table.sparse.starts[row + 1]; ++i) {
        const std::int64_t place = columns.starts[table.sparse.indices[i] + 1]++;
        columns.rows[place] = number;
        columns.values[place] = table.sparse.values[i];
      }
    }
  }
  return columns;
}

void bin_entries(std::span<const std::int32_t> rows, const double* values, std::int32_t all_rows,
                 Feature& feature) {
  if (!feature.is_mostly_zeros)
    std::fill_n(feature.by_row.reserve(all_rows), all_rows, feature.zero_bin);
  const Block block{
      reinterpret_cast<const std::byte*>(values), Dtype::f64, sizeof(double), 0, 0, 1};
  std::array<std::uint8_t, BinEdges::max_rows> bins;
  for (std::int64_t first = 0; first < std::ssize(rows); first += BinEdges::max_rows) {
    const auto count = static_cast<std::int32_t>(
        std::min<std::int64_t>(std::ssize(bins), std::ssize(rows) - first));
    feature.edges.bin(block, 0, first, count, feature.bins, bins.data());
    for (std::int32_t i = 0; i < count; ++i) {
      if (!feature.is_mostly_zeros) {
        feature.by_row[rows[first + i]] = bins[i];
      } else if (bins[i] != feature.zero_bin) {
        feature.entry_rows.push_back(rows[first + i]);
        feature.entry_bins.push_back(bins[i]);
      }
    }
  }
}

std::vector<Feature> bin_sparse_columns(Job& job, const BinningInput& input) {
  const SparseColumns columns = by_columns(job, input.tables);
  std::vector<Feature> features;
  for (std::int32_t j = 0; j < input.tables[0].columns; ++j) {
    if (columns.starts[j + 1] - columns.starts[j] >= input.min_samples_leaf)
      features.emplace_back().column = j;
  }
  const int threads = job.threads_for(static_cast<double>(columns.starts.back()), cells_per_thread);
  std::vector<EdgeFinder> finders(threads);
  parallel_for(job, features.size(), threads, [&](std::size_t index, int worker) {
    Feature& feature = features[index];
    const std::int64_t first = columns.starts[feature.column];
    const std::span rows(&columns.rows[first], columns.starts[feature.column + 1] - first);
    std::vector<double> taught;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (input.is_excluded[rows[i]] == 0) taught.push_back(columns.values[first + i]);
    }
    if (finders[worker].find(job, input, taught, std::ssize(input.training_rows), false, feature))
      bin_entries(rows, &columns.values[first], input.rows, feature);
  });
  drop_unsplittable(features);
  return features;
}

}  // namespace

std::vector<Feature> bin_numeric_columns(Job& job, const BinningInput& input,
                                         std::span<const std::int32_t> columns) {
  if (input.tables[0].is_sparse()) return bin_sparse_columns(job, input);
  std::vector<Feature> features = find_dense_edges(job, input, columns);
  bin_dense_rows(job, input, features);
  return features;
}

}  // namespace hornbeam::boosting
