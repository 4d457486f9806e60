// The sample weight that counts as one row.
//
// Grace periods, the Hoeffding bound and smoothing all count rows. Weights of a size that counts
// could have are taken as they are. Far smaller ones would never split a leaf and far larger ones
// would split it on every row, so those are measured in a unit that follows their typical size.
// When the unit changes, what the trees hold is converted too, so ratios of weights are kept.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>

#include "stream/archive.hpp"

namespace hornbeam {

class WeightUnit {
 public:
  // Counted weights stay within these, so that no sum underflows or overflows.
  static constexpr double min_weight = 1e-50;
  static constexpr double max_weight = 1e50;

  struct Counted {
    double weight = 0;
    double conversion = 1;  // by which to multiply all earlier weights first
  };

  [[nodiscard]] double rows() const { return rows_; }

  // Takes in rows of weight 1 at once, unless some weight has been another.
  bool add_unweighted(std::size_t rows) {
    if (mean_ != 1 || exponent_ != 0 || unit_ != 1) return false;
    rows_ += static_cast<double>(rows);
    return true;
  }

  Counted add(double weight) {
    if (weight == 0) return {};
    const bool is_first = ++rows_ == 1;
    mean_ = is_first ? weight : mean_ + ((weight - mean_) / rows_);
    exponent_ += (std::ilogb(weight) - exponent_) / rows_;
    // Of the arithmetic and the geometric mean, the nearer to 1: a few extreme weights move only
    // one of them.
    const double geometric = is_first ? weight : std::ldexp(1.0, static_cast<int>(exponent_));
    const double typical = mean_ < 1 ? mean_ : std::max(geometric, 1.0);
    const bool is_count = typical >= 1 && typical <= max_count / 2;
    const double ratio = typical / unit_;
    const bool is_stale =
        unit_ == 1 ? ratio < 0.5 || ratio > max_count : is_count || ratio < 0.5 || ratio > 2;
    const double before = is_stale ? std::exchange(unit_, is_count ? 1 : typical) : unit_;
    return {std::clamp(weight / unit_, min_weight, max_weight),
            std::min(before / unit_, max_weight)};
  }

  void check() const {
    require_intact(rows_ >= 0 && mean_ > 0 && std::isfinite(mean_) && unit_ > 0 &&
                   std::isfinite(unit_) && exponent_ >= -1075 && exponent_ < 1024);
  }

  template <class Archive>
  void store(Archive& archive) {
    archive(rows_, mean_, exponent_, unit_);
  }

 private:
  static constexpr double max_count = 16;

  double rows_ = 0;  // of positive weight
  double mean_ = 1;
  double exponent_ = 0;  // the mean binary one
  double unit_ = 1;
};

}  // namespace hornbeam
