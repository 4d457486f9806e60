// Whether a wide stream has enough zeros for sparse leaves, whatever container holds it.
//
// One row says too little, and a whole batch would make the model depend on the batches. So the
// stream starts with sparse leaves and keeps its first rows. If those prove too dense, it starts
// again with dense leaves and learns them anew.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "stream/archive.hpp"
#include "stream/stream_batch.hpp"

namespace hornbeam {

class FirstRows {
 public:
  [[nodiscard]] std::size_t size() const { return targets_.size(); }

  // Keeps the batch's rows until it has enough, or a column is added, or they are too dense.
  void take(const StreamBatch& batch, std::int32_t columns);
  [[nodiscard]] bool are_enough() const { return size() == max_rows; }
  // If they `end_early`, no later rows can make up for long ones.
  [[nodiscard]] bool are_dense(std::int32_t columns, bool end_early = false) const;

  // With the classes and the first `columns` columns of `like`.
  [[nodiscard]] StreamBatch as_batch(const StreamBatch& like, std::int32_t columns) const;

  void write(Writer& writer) const;
  void read(Reader& reader, const StreamSettings& settings, std::size_t classes);

 private:
  static constexpr std::size_t max_rows = 64;

  CompressedRows rows_;
  std::vector<double> targets_;
  std::vector<double> weights_;
};

}  // namespace hornbeam
