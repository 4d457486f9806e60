// The form of a binary tree that predicts: 8-byte nodes with adjacent children (see
// walk_types.hpp).
//
// A split that does not fit in 8 bytes (no float32 separates its values, or its children are too
// far away) is a *wide* node: a stop whose payload indexes a side table.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "core/table.hpp"
#include "kernels/walk_types.hpp"
#include "tree/model/tree.hpp"

namespace hornbeam {

// How a link is divided. Slot 0 of a row's codes is for stops, and column c is in slot c + 1. The
// bit above the slot is set if missing values go left: it selects a second copy of the row, which
// exists only when values are missing, and in which they are lowest rather than highest.
struct LinkLayout {
  explicit LinkLayout(std::int32_t columns)
      : distance_shift(std::bit_width(static_cast<std::uint32_t>(columns)) + 1),
        missing_left(1U << (distance_shift - 1)) {}

  static constexpr std::uint32_t leaf_link = 0;
  [[nodiscard]] std::uint32_t wide_link() const { return missing_left; }

  std::uint32_t distance_shift;
  std::uint32_t missing_left;
};

struct WideNode {
  double threshold;
  std::int32_t column;
  std::uint32_t distance;
  bool missing_left;
  std::span<const std::int32_t> categories;
};

// The top of a tree, down to the splits that few training rows reached.
struct Crown {
  Tree splits;                          // without values for its leaves
  std::vector<const PackedNode*> ends;  // by leaf, from the left: where the whole tree goes on
  double steps = 0;                     // that a training row took in it, on average
  std::int32_t steps_below = 0;         // the same below it, of those that went on, rounded up
};

// A leaf's payload is its index for regression. For classification it is its class if it is pure,
// and otherwise the number of classes plus its index among the mixed leaves.
class PackedTree {
 public:
  PackedTree(Tree tree, const Task& task);
  PackedTree(const PackedTree&) = delete;
  PackedTree& operator=(const PackedTree&) = delete;

  [[nodiscard]] Tree unpack() const;

  // Its splits had more than `least_fraction` of the rows, or as much more as `max_ends` needs.
  [[nodiscard]] Crown crown(double least_fraction, std::size_t max_ends) const;

  // One step from a split on a number, by the row's own value in the table.
  [[nodiscard]] const PackedNode* child_of(const PackedNode* node, const Table& table,
                                           std::int64_t row) const;

  [[nodiscard]] const PackedNode* root() const { return nodes_.data(); }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] const WideNode& wide(const PackedNode* stop) const {
    return wide_[stop->threshold];
  }
  [[nodiscard]] bool has_wide_nodes() const { return !wide_.empty(); }
  // Whether a good part of a usual row's steps need a CategorySet.
  [[nodiscard]] bool has_many_sets() const { return has_many_sets_; }
  [[nodiscard]] const Leaves& leaves() const { return rest_.leaves; }

  // The depth at which a training row met its leaf, on average and rounded up.
  [[nodiscard]] std::int32_t usual_depth() const {
    return static_cast<std::int32_t>(std::ceil(mean_depth_));
  }

  // By payload, a leaf's mean or all its class probabilities. Null if that would be mostly zeros.
  [[nodiscard]] const double* dense_values() const {
    if (!leaves().means.empty()) return leaves().means.data();
    return dense_probabilities_.empty() ? nullptr : dense_probabilities_.data();
  }

  // Mixed leaf i has the entries from mixed_starts()[i] to mixed_starts()[i + 1].
  [[nodiscard]] const std::uint32_t* mixed_starts() const { return mixed_starts_.data(); }

  // By payload, a leaf's heaviest class. Empty if every leaf is pure.
  [[nodiscard]] std::span<const std::uint16_t> majorities() const { return majorities_; }

  // Each packed node's place in preorder. Built on first use.
  [[nodiscard]] const std::vector<std::int32_t>& preorder_numbers() const;

 private:
  void make_dense_probabilities(std::size_t classes);
  void find_majorities(std::int32_t classes);
  PackedNode pack_split(const WideNode& split, std::uint32_t place, std::int32_t categories);
  Code pack_categories(const WideNode& split, std::uint32_t place, std::int32_t categories);
  [[nodiscard]] WideNode unpack_split(const PackedNode& node) const;

  template <class Visit>
  void in_preorder(const Visit& visit) const;

  LinkLayout layout_;
  std::size_t size_;
  std::vector<PackedNode> nodes_;  // followed by their category sets
  std::vector<WideNode> wide_;
  Tree rest_;  // all but the columns, thresholds and sides for missing values
  std::vector<bool> tests_categories_;  // by split; empty if none does
  std::vector<std::uint16_t> majorities_;
  std::vector<std::uint32_t> mixed_starts_;
  std::vector<double> dense_probabilities_;
  double mean_depth_ = 0;
  bool has_many_sets_ = false;
  mutable std::once_flag numbered_;
  mutable std::vector<std::int32_t> preorder_numbers_;
};

}  // namespace hornbeam
