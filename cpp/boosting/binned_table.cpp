#include "boosting/binned_table.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>
#include <limits>
#include <numeric>

#include "boosting/categorical_features.hpp"
#include "core/parallel.hpp"
#include "core/require.hpp"
#include "kernels/padded.hpp"

namespace hornbeam::boosting {
namespace {

constexpr double cells_per_thread = 100'000;
constexpr std::int32_t rows_per_task = 2048;

// A row of the sparse tile costs about as much as this many bytes of a dense one, before any entry.
constexpr std::size_t sparse_row_cost = 16;

// The features behind one byte of a dense tile, and that byte for each row.
struct Bundle {
  std::vector<Feature*> features;
  const std::uint8_t* by_row;
  std::vector<std::uint8_t> merged{};  // where there are several
  std::int32_t size = 0;
};

std::vector<Feature> bin_columns(Job& job, const BinningInput& input,
                                 std::span<const std::int32_t> categories,
                                 const Objective& objective) {
  std::vector<std::int32_t> numeric;
  // Those with few categories come first, as the statistics of the rest refer to them.
  std::array<std::vector<std::int32_t>, 2> categorical;
  for (std::int32_t j = 0; j < input.tables[0].columns; ++j) {
    if (categories.empty() || categories[j] == 0) {
      numeric.push_back(j);
    } else {
      categorical[needs_statistic(categories[j], std::ssize(input.training_rows)) ? 1 : 0]
          .push_back(j);
    }
  }
  std::vector<Feature> features = bin_numeric_columns(job, input, numeric);
  for (const std::vector<std::int32_t>& columns : categorical) {
    std::vector<std::vector<Feature>> found(columns.size());
    const int threads =
        job.threads_for(static_cast<double>(input.rows) * std::ssize(found), cells_per_thread);
    parallel_for(job, found.size(), threads, [&](std::size_t i, int /*worker*/) {
      found[i] = bin_categorical_column(job, input, objective, columns[i], categories[columns[i]],
                                        features);
    });
    for (std::vector<Feature>& some : found) std::ranges::move(some, std::back_inserter(features));
  }
  for (Feature& feature : features)
    feature.size = static_cast<std::int32_t>(round_up(feature.bins + 1, histogram_step));
  return features;
}

void list_entries(Feature& feature, std::int32_t rows) {
  const std::uint8_t* bins = feature.by_row.data();
  const std::uint8_t zero = feature.zero_bin;
  constexpr std::int32_t chunk = 16;
  std::array<std::int32_t, chunk> found{};
  for (std::int32_t first = 0; first < rows; first += chunk) {
    const std::int32_t end = std::min(first + chunk, rows);
    std::array<std::uint64_t, 2> words{};
    std::memcpy(words.data(), bins + first, end - first == chunk ? chunk : 0);
    if (end - first == chunk && words[0] == words[1] && words[0] == zero * 0x0101010101010101U)
      continue;
    std::int32_t count = 0;
    for (std::int32_t row = first; row < end; ++row) {
      found[count] = row;
      count += bins[row] != zero ? 1 : 0;
    }
    feature.entry_rows.insert(feature.entry_rows.end(), found.begin(), found.begin() + count);
  }
  feature.entry_bins.resize(feature.entry_rows.size());
  std::ranges::transform(feature.entry_rows, feature.entry_bins.begin(),
                         [&](std::int32_t row) { return bins[row]; });
}

// Puts each feature in the first bundle that it fits. Returns none if the sparse tile is cheaper.
std::vector<Bundle> bundle_exclusive(Job& job, std::span<Feature* const> features,
                                     std::int32_t rows) {
  std::vector<Bundle> bundles;
  for (Feature* feature : features) {
    job.checkpoint();
    // A row without an entry is in the first feature's bin of zero.
    auto bundle = std::ranges::find_if(bundles, [&](const Bundle& other) {
      return other.size + feature->size <= max_value_bins + 1 &&
             std::ranges::all_of(feature->entry_rows,
                                 [&, free = other.features[0]->zero_bin](std::int32_t row) {
                                   return other.merged[row] == free;
                                 });
    });
    if (bundle == bundles.end()) {
      if (bundles.size() == sparse_row_cost) return {};
      bundle = bundles.insert(bundle, {{}, nullptr, std::vector(rows, feature->zero_bin)});
      bundle->by_row = bundle->merged.data();
    }
    for (std::size_t i = 0; i < feature->entry_rows.size(); ++i)
      bundle->merged[feature->entry_rows[i]] = bundle->size + feature->entry_bins[i];
    bundle->features.push_back(feature);
    bundle->size += feature->size;
  }
  return bundles;
}

// Moves features into the table, tile by tile.
class Tiler {
 public:
  explicit Tiler(BinnedTable& table) : table_(table) {}

  // Only bundles of the same output share a tile.
  void add_dense(Job& job, std::span<const Bundle> bundles) {
    const auto output_of = [](const Bundle& bundle) { return bundle.features[0]->output; };
    std::vector<std::span<const Bundle>> by_tile;
    while (!bundles.empty()) {
      const std::int32_t output = output_of(bundles[0]);
      const std::size_t alike =
          std::ranges::upper_bound(bundles, output, {}, output_of) - bundles.begin();
      const std::size_t width = alike / ((alike + Tile::max_width - 1) / Tile::max_width);
      Tile& tile = start_tile();
      for (const Bundle& bundle : bundles.first(width))
        add_features(tile, bundle.features, tile.width++ * Tile::packed_stride);
      tile.bins.reserve(width * table_.rows);
      if (output <= 0) table_.cells_per_row += tile.width;
      by_tile.push_back(bundles.first(width));
      bundles = bundles.subspan(width);
    }
    interleave(job, by_tile);
  }

  void add_sparse(Job& job, std::span<Feature* const> features) {
    Tile& tile = start_tile();
    add_features(tile, features, 0);
    require(table_.features.back().tile_offset < std::numeric_limits<std::int32_t>::max(),
            "X has too many columns and bins for histogram boosting.");
    const auto added = std::span(table_.features).subspan(tile.first);
    tile.starts.resize(table_.rows + 2);
    for (const Feature& feature : added) {
      for (const std::int32_t row : feature.entry_rows) ++tile.starts[row + 2];
    }
    std::partial_sum(tile.starts.begin(), tile.starts.end(), tile.starts.begin());
    tile.entries.reserve(tile.starts.back());
    for (const Feature& feature : added) {
      job.checkpoint();
      for (std::size_t i = 0; i < feature.entry_rows.size(); ++i)
        tile.entries[tile.starts[feature.entry_rows[i] + 1]++] =
            feature.tile_offset + feature.entry_bins[i];
    }
    table_.cells_per_row +=
        sparse_row_cost + (static_cast<double>(tile.starts.back()) / table_.rows);
  }

 private:
  Tile& start_tile() {
    Tile& tile = table_.tiles.emplace_back();
    tile.first = tile.end = static_cast<std::int32_t>(table_.features.size());
    return tile;
  }

  void add_features(Tile& tile, std::span<Feature* const> features, std::int64_t tile_offset) {
    for (Feature* feature : features) {
      feature->offset = std::exchange(table_.total_bins, table_.total_bins + feature->size);
      feature->tile_offset = std::exchange(tile_offset, tile_offset + feature->size);
      table_.features.push_back(std::move(*feature));
      ++tile.end;
    }
  }

  void interleave(Job& job, std::span<const std::span<const Bundle>> by_tile) const {
    const std::int64_t rows = table_.rows;
    const int threads = job.threads_for(table_.rows * table_.cells_per_row, cells_per_thread);
    parallel_for(job, (rows + rows_per_task - 1) / rows_per_task, threads,
                 [&](std::int64_t task, int /*worker*/) {
                   const std::int64_t end = std::min(rows, (task + 1) * rows_per_task);
                   for (std::size_t index = 0; index < by_tile.size(); ++index) {
                     const std::int64_t width = std::ssize(by_tile[index]);
                     for (std::int64_t j = 0; j < width; ++j) {
                       const std::uint8_t* from = by_tile[index][j].by_row;
                       std::uint8_t* to = table_.tiles[index].bins.data() + j;
#pragma GCC unroll 4
                       for (std::int64_t row = task * rows_per_task; row < end; ++row)
                         to[row * width] = from[row];
                     }
                   }
                 });
  }

  BinnedTable& table_;
};

}  // namespace

BinnedTable::BinnedTable(Job& job, std::span<const Table> tables,
                         std::span<const std::int32_t> categories, const Objective& objective,
                         std::int32_t max_bins, std::int32_t min_samples_leaf)
    : rows(objective.rows()), columns(tables[0].columns) {
  std::vector<Feature> found = bin_columns(job,
                                           {tables, rows, objective.training_rows(),
                                            objective.is_excluded(), max_bins, min_samples_leaf},
                                           categories, objective);
  std::ranges::stable_sort(
      found, {}, [](const Feature& feature) { return std::pair(feature.output, feature.column); });
  std::vector<Feature*> mostly_zeros;
  std::vector<Bundle> bundles;
  for (Feature& feature : found) {
    if (feature.is_mostly_zeros) {
      mostly_zeros.push_back(&feature);
    } else {
      bundles.push_back({{&feature}, feature.by_row.data()});
    }
  }
  const int threads =
      job.threads_for(static_cast<double>(rows) * std::ssize(mostly_zeros), cells_per_thread);
  if (!tables[0].is_sparse())
    parallel_for(job, mostly_zeros.size(), threads,
                 [&](std::size_t i, int /*worker*/) { list_entries(*mostly_zeros[i], rows); });
  std::vector<Bundle> exclusive = bundle_exclusive(job, mostly_zeros, rows);
  if (!exclusive.empty()) mostly_zeros.clear();
  const auto shared_end = std::ranges::find_if(bundles, [](const Bundle& bundle) {
    return bundle.features[0]->output != Feature::every_output;
  });
  bundles.insert(shared_end, std::make_move_iterator(exclusive.begin()),
                 std::make_move_iterator(exclusive.end()));
  Tiler tiler(*this);
  tiler.add_dense(job, bundles);
  if (!mostly_zeros.empty()) tiler.add_sparse(job, mostly_zeros);
}

}  // namespace hornbeam::boosting
