// The kernel matrix's columns for a list of rows, with a cache of its most recently used rows.
//
// A sum is the same chain of operations whether its kernel values come from the cache or not, so
// neither the cache's size nor the number of threads changes it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "svm/kernel_panel.hpp"

namespace hornbeam {

template <class Real>
class KernelColumns {
 public:
  KernelColumns(Job& job, int threads, const Features& features, const KernelFunction& function);

  // Whether a kernel value costs more to compute than to fetch from memory.
  [[nodiscard]] bool repays_cache() const;

  // `columns` must last until the next call. The cache forgets the earlier ones.
  void assign(RowList columns, double cache_bytes = 0);

  // Fills `square` with the values among the columns' own rows.
  void fill_square(const Matrix<Real>& square);

  // Whether `copy_square` is open, and costs less than computing each square afresh.
  [[nodiscard]] bool suits_copies() const;
  // The same values as `fill_square` gives for some of the columns, by way of their whole rows.
  void copy_square(std::span<const std::int32_t> places, const Matrix<Real>& square);

  // Adds each row's kernel values, times its weight, to `totals`.
  void add_rows(RowList rows, std::span<const double> weights, double* totals);

 private:
  struct Worker {
    RowBlock<Real> scratch;
    KernelPanel<Real> panel;  // for a sparse table, whose panels are too large to keep
    TileSums<Real> sums;
  };

  // Calls body(worker, first column, size) for each panel, which is to meet `rows` rows.
  template <class Body>
  void for_each_panel(std::size_t rows, const Body& body);
  const KernelPanel<Real>& panel_at(Worker& worker, std::size_t first, std::size_t size);
  void add_batch(RowList rows, const Real* weights, double* totals);
  void cache_all();
  void find_slots(RowList rows);
  // Calls then(worker, first column, size) while each panel's new values are still near.
  template <class Then>
  void cache_rows(RowList rows, const Then& then);
  [[nodiscard]] Real* cached(std::int32_t row) const {
    return cache_.data() + (slot_of_[row] * stride_);
  }

  Job& job_;
  const Features& features_;
  KernelFunction function_;
  std::size_t width_;
  std::vector<Worker> workers_;
  RowList columns_;
  std::vector<KernelPanel<Real>> panels_;
  RowBlock<Real> block_;
  std::vector<Real> weights_;

  Buffer<Real> cache_;
  std::size_t capacity_ = 0;  // in rows
  std::size_t stride_ = 0;
  std::vector<std::int32_t> slot_of_;  // by row of the table, or -1
  std::vector<std::int32_t> owners_;   // by slot
  std::vector<std::int64_t> last_used_;
  std::int64_t clock_ = 0;
  std::vector<std::int32_t> misses_;
};

}  // namespace hornbeam
