#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/job.hpp"
#include "core/random.hpp"

namespace hornbeam {

// A tree's seed gives one stream for its rows and another for its columns.
inline Random row_stream(std::uint32_t seed) { return Random(seed).branch(0); }
inline Random column_stream(std::uint32_t seed) { return Random(seed).branch(1); }

// Says how often each row counts in a tree. With a bootstrap, weights are the odds of being drawn
// and the tree sees only counts. Without one, the tree sees every row whose weight is not 0.
class Sampler {
 public:
  // `weights` is empty or has one per row. No `draws` means no bootstrap.
  Sampler(std::int32_t rows, std::span<const double> weights, std::int32_t draws);

  [[nodiscard]] std::int32_t rows() const { return rows_; }

  // The weights that trees see, by row; empty when the counts say it all.
  [[nodiscard]] std::span<const double> real_weights() const { return real_weights_; }

  void count(Job& job, std::uint32_t seed, std::int32_t* counts) const;

 private:
  // Walker's alias method: pick a row uniformly, then keep it or take its alias.
  struct Odds {
    double keep;
    std::int32_t alias;
  };

  void build_odds(std::span<const double> weights, double total);

  std::int32_t rows_;
  std::int32_t draws_;
  std::vector<Odds> odds_;
  std::vector<std::int32_t> fixed_counts_;
  std::vector<double> real_weights_;
};

}  // namespace hornbeam
