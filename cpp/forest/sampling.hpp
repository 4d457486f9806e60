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

// Says how often each row counts in a tree. Where rows are drawn, weights are their odds and the
// tree sees only counts. Otherwise the tree sees every row whose weight is not 0.
class Sampler {
 public:
  // `weights` is empty or has one per row, and must outlive this. With no `draws`, none are drawn.
  Sampler(std::int32_t rows, std::span<const double> weights, std::int32_t draws,
          bool replace = true);

  [[nodiscard]] std::int32_t rows() const { return rows_; }
  [[nodiscard]] std::int32_t draws() const { return draws_; }

  // The weights that trees see, by row; empty when the counts say it all.
  [[nodiscard]] std::span<const double> real_weights() const {
    return draws_ > 0 || whole_ ? std::span<const double>() : weights_;
  }

  void count(Job& job, std::uint32_t seed, std::int32_t* counts) const;

  // Writes the rows that are drawn, in no particular order.
  void draw(Job& job, std::uint32_t seed, std::int32_t* drawn) const;

 private:
  // Walker's alias method: pick a row uniformly, then keep it or take its alias.
  struct Odds {
    double keep;
    std::int32_t alias;
  };

  void build_odds(double total);
  std::int32_t draw_one(Random& random, std::int32_t rows) const;
  template <class Take>
  void for_each_draw(Job& job, Random random, const Take& take) const;
  template <class Take>
  void draw_distinct(Random random, const Take& take) const;

  std::int32_t rows_;
  std::int32_t draws_;
  bool replace_;
  std::span<const double> weights_;  // empty if they make no difference
  bool whole_ = true;
  std::vector<Odds> odds_;
};

}  // namespace hornbeam
