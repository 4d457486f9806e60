#include "svm/kernel_columns.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/parallel.hpp"
#include "simd/denormals.hpp"

namespace hornbeam {
namespace {

// Costs are in multiply-adds. Turning a product into a kernel value costs about this many.
constexpr double function_cost = 24;
constexpr double cost_per_thread = 1e6;
constexpr double min_cached_cost = 160;

// Past this, the rows of a working set that are never used cost more than its squares do.
constexpr std::size_t max_copied_columns = 1024;

// Rows that meet a panel while it is in cache, and between checks for Ctrl-C.
constexpr std::size_t max_batch = std::size_t{12} * tile_rows;

// Calls visit(first of the rows, tile) for each tile of the rows by `size` columns.
template <class Real, class Visit>
void for_each_tile(const TileSums<Real>& sums, RowList rows, std::int32_t size,
                   const Visit& visit) {
  const auto count = static_cast<std::int32_t>(rows.size());
  for (std::int32_t row = 0; row < count; row += tile_rows)
    visit(row, sums.tile(std::min(tile_rows, count - row), size));
}

}  // namespace

template <class Real>
KernelColumns<Real>::KernelColumns(Job& job, int threads, const Features& features,
                                   const KernelFunction& function)
    : job_(job),
      features_(features),
      function_(function),
      width_(Panel<Real>::width_for(features)),
      workers_(threads) {}

template <class Real>
bool KernelColumns<Real>::repays_cache() const {
  const double cost =
      features_.row_size() * sizeof(Real) / sizeof(float) * (features_.is_sparse() ? 4 : 1);
  return function_.kind != KernelKind::precomputed && cost >= min_cached_cost;
}

template <class Real>
template <class Body>
void KernelColumns<Real>::for_each_panel(std::size_t rows, const Body& body) {
  const double row_size = function_.kind == KernelKind::precomputed ? 64 : features_.row_size();
  const double cost = static_cast<double>(rows * columns_.size()) * (row_size + function_cost);
  const int threads =
      std::min(static_cast<int>(workers_.size()), job_.threads_for(cost, cost_per_thread));
  const std::size_t panels = (columns_.size() + width_ - 1) / width_;
  // Neighbours go to one thread: they write to adjacent memory.
  const std::size_t run = std::clamp<std::size_t>(
      static_cast<std::size_t>(1e7 * panels / (cost + 1)), 1, (panels / (8 * threads)) + 1);
  parallel_for(job_, (panels + run - 1) / run, threads, [&](std::size_t task, int worker) {
    const FlushDenormals flushing;
    const std::size_t end = std::min((task + 1) * run * width_, columns_.size());
    for (std::size_t first = task * run * width_; first < end; first += width_) {
      body(workers_[worker], first, static_cast<std::int32_t>(std::min(width_, end - first)));
    }
  });
}

template <class Real>
const KernelPanel<Real>& KernelColumns<Real>::panel_at(Worker& worker, std::size_t first,
                                                       std::size_t size) {
  if (!features_.is_sparse()) return panels_[first / width_];
  worker.panel.load(function_, features_, columns_.subspan(first, size), worker.scratch);
  return worker.panel;
}

template <class Real>
void KernelColumns<Real>::assign(RowList columns, double cache_bytes) {
  columns_ = columns;
  if (!features_.is_sparse()) {
    panels_.resize((columns.size() + width_ - 1) / width_);
    for_each_panel(32, [&](Worker& worker, std::size_t first, std::int32_t size) {
      panels_[first / width_].load(function_, features_, columns.subspan(first, size),
                                   worker.scratch);
    });
  }
  for (const std::int32_t row : owners_) slot_of_[row] = -1;
  owners_.clear();
  last_used_.clear();
  stride_ = round_up(std::ssize(columns), line_size<Real>);
  const double fitting =
      repays_cache() ? cache_bytes / static_cast<double>(stride_ * sizeof(Real) + 1) : 0;
  capacity_ = fitting < tile_rows
                  ? 0
                  : static_cast<std::size_t>(std::min<double>(fitting, stride_ + tile_rows));
  if (capacity_ == 0) return;
  if (cache_.capacity() < capacity_ * stride_) cache_ = Buffer<Real>(capacity_ * stride_);
  slot_of_.resize(features_.rows(), -1);
  // With more columns than rows, nearly every row becomes a support vector.
  if (suits_copies() && !features_.is_sparse() && std::ssize(columns) <= features_.columns())
    cache_all();
}

// The matrix is symmetric to the last bit, so only the tiles from the diagonal on are computed.
template <class Real>
void KernelColumns<Real>::cache_all() {
  find_slots(columns_);  // in order, as the cache is empty
  const auto size = static_cast<std::int32_t>(columns_.size());
  const Matrix<Real> square{cache_.data(), static_cast<std::ptrdiff_t>(stride_), size, size};
  for_each_panel(columns_.size() / 2, [&](Worker& worker, std::size_t first, std::int32_t count) {
    worker.scratch.load(features_, columns_.subspan(first, count));
    const Matrix<Real> rows = some_rows(square, first, count);
    for (std::size_t other = first; other < columns_.size(); other += width_) {
      job_.checkpoint();
      const KernelPanel<Real>& panel = panels_[other / width_];
      panel.fill(worker.scratch, 0,
                 some_columns(rows, static_cast<std::int32_t>(other), panel.size()));
    }
    for (std::size_t j = first + count; j < columns_.size(); ++j) {
      for (std::size_t i = first; i < first + count; ++i)
        square.data[(j * stride_) + i] = square.data[(i * stride_) + j];
    }
  });
}

template <class Real>
void KernelColumns<Real>::fill_square(const Matrix<Real>& square) {
  load_rows(block_, function_, features_, columns_);
  for_each_panel(columns_.size(), [&](Worker& worker, std::size_t first, std::int32_t size) {
    const KernelPanel<Real>& panel = panel_at(worker, first, size);
    for (std::int32_t row = 0; row < block_.size(); row += tile_rows) {
      const Matrix<Real> rows = some_rows(square, row, std::min(tile_rows, block_.size() - row));
      panel.fill(block_, row, some_columns(rows, static_cast<std::int32_t>(first), size));
    }
  });
}

template <class Real>
bool KernelColumns<Real>::suits_copies() const {
  return columns_.size() <= std::min(capacity_, max_copied_columns);
}

template <class Real>
void KernelColumns<Real>::copy_square(std::span<const std::int32_t> places,
                                      const Matrix<Real>& square) {
  std::vector<std::int32_t> rows;
  for (const std::int32_t place : places) rows.push_back(columns_[place]);
  cache_rows(rows, [](Worker& /*worker*/, std::size_t /*first*/, std::int32_t /*size*/) {});
  for (std::size_t i = 0; i < rows.size(); ++i) {
    std::ranges::transform(
        places, square.data + (i * square.stride),
        [values = cached(rows[i])](std::int32_t place) { return values[place]; });
  }
}

template <class Real>
void KernelColumns<Real>::add_rows(RowList rows, std::span<const double> weights, double* totals) {
  weights_.assign(weights.begin(), weights.end());
  const std::size_t batch =
      capacity_ == 0 ? max_batch : std::min(max_batch, capacity_ / tile_rows * tile_rows);
  for (std::size_t first = 0; first < rows.size(); first += batch) {
    add_batch(rows.subspan(first, std::min(batch, rows.size() - first)), weights_.data() + first,
              totals);
  }
}

// Lists the rows that the cache lacks, and gives them the slots that were used longest ago.
template <class Real>
void KernelColumns<Real>::find_slots(RowList rows) {
  misses_.clear();
  ++clock_;
  for (const std::int32_t row : rows) {
    if (slot_of_[row] >= 0) {
      last_used_[slot_of_[row]] = clock_;
      continue;
    }
    misses_.push_back(row);
  }
  const std::size_t fresh = std::min(misses_.size(), capacity_ - owners_.size());
  std::vector<std::int32_t> slots(misses_.size() > fresh ? owners_.size() : 0);
  std::iota(slots.begin(), slots.end(), 0);
  std::ranges::nth_element(slots, slots.begin() + (misses_.size() - fresh), {},
                           [&](std::int32_t slot) { return last_used_[slot]; });
  for (std::size_t i = 0; i < misses_.size(); ++i) {
    if (i < fresh) {
      slot_of_[misses_[i]] = static_cast<std::int32_t>(owners_.size());
      owners_.push_back(misses_[i]);
      last_used_.push_back(clock_);
      continue;
    }
    const std::int32_t slot = slot_of_[misses_[i]] = slots[i - fresh];
    slot_of_[std::exchange(owners_[slot], misses_[i])] = -1;
    last_used_[slot] = clock_;
  }
}

template <class Real>
template <class Then>
void KernelColumns<Real>::cache_rows(RowList rows, const Then& then) {
  find_slots(rows);
  if (!misses_.empty()) load_rows(block_, function_, features_, misses_);
  for_each_panel(misses_.size() + (rows.size() / 8), [&](Worker& worker, std::size_t first,
                                                         std::int32_t size) {
    const KernelPanel<Real>* panel = misses_.empty() ? nullptr : &panel_at(worker, first, size);
    for_each_tile(worker.sums, misses_, size, [&](std::int32_t row, const Matrix<Real>& tile) {
      panel->fill(block_, row, tile);
      for (std::int32_t i = 0; i < tile.rows; ++i)
        std::copy_n(tile.data + (i * tile.stride), size, cached(misses_[row + i]) + first);
    });
    then(worker, first, size);
  });
}

template <class Real>
void KernelColumns<Real>::add_batch(RowList rows, const Real* weights, double* totals) {
  const bool is_cached = capacity_ > 0;
  const auto add = [&](Worker& worker, std::size_t first, std::int32_t size) {
    const KernelPanel<Real>* panel = is_cached ? nullptr : &panel_at(worker, first, size);
    for_each_tile(worker.sums, rows, size, [&](std::int32_t row, const Matrix<Real>& tile) {
      if (!is_cached) panel->fill(block_, row, tile);
      for (std::int32_t i = 0; is_cached && i < tile.rows; ++i)
        std::copy_n(cached(rows[row + i]) + first, size, tile.data + (i * tile.stride));
      worker.sums.add({weights + row, 0, 1}, tile,
                      [&](std::int32_t /*output*/) { return totals + first; });
    });
  };
  if (is_cached) return cache_rows(rows, add);
  load_rows(block_, function_, features_, rows);
  for_each_panel(rows.size(), add);
}

template class KernelColumns<float>;
template class KernelColumns<double>;

}  // namespace hornbeam
