// A Mondrian tree (Lakshminarayanan, Roy and Teh 2014 and 2016), with an infinite lifetime.
//
// A node has the *box* around its rows and the *time* of its split, which follows its parent's
// after an exponential wait whose rate is the box's total width. A row outside a box may put a new
// split above it, so the tree has the distribution of one grown on all its rows at once. A leaf
// whose rows share a class, or are too few, is *paused*: it lists its rows, and is grown when that
// ends.
//
// Widths are fractions of each column's range without its outliers. When the ranges have changed
// much, the tree is grown again, so that no column's unit matters.
//
// Every future value of a column with a *trend*, such as a timestamp, is far from the data. So a
// mean or a probability is predicted at the nearest value that the column has had.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "core/random.hpp"
#include "stream/example.hpp"

namespace hornbeam {

class MondrianTree {
 public:
  MondrianTree() = default;
  MondrianTree(const StreamSettings& settings, Random random)
      : random_(random), factors_(settings.columns) {}

  // Class probabilities; or the mean and the variance.
  void predict(const Context& context, const double* values, double* out) const;

  // Learns the next row of the history, which has these values. It first predicts the row into
  // `out` if it `is_tested`, or if the calibration samples it.
  void learn(const Context& context, const double* values, double* out, bool is_tested);

  [[nodiscard]] std::size_t rows() const { return next_row_.size(); }
  [[nodiscard]] std::size_t leaves() const { return (nodes_.size() + 1) / 2; }
  [[nodiscard]] std::size_t bytes() const {
    return (nodes_.size() * sizeof(Node)) + ((boxes_.size() + sums_.size()) * sizeof(double)) +
           (next_row_.size() * sizeof(std::int32_t));
  }

  void check(const Context& context);

  template <class Archive>
  void store(Archive& archive) {
    archive(random_, factors_, next_review_, root_, statistics_, nodes_, boxes_, sums_, next_row_);
  }

 private:
  static constexpr std::int32_t none = -1;

  // An infinite lifetime would leave a leaf's probabilities unsmoothed, and often 0.
  static constexpr double leaf_discount = 0.5;

  struct Node {
    double time = std::numeric_limits<double>::infinity();
    double threshold = 0;
    double discount = leaf_discount;  // how much of its parent's class probabilities it takes over
    std::int32_t column = none;
    std::int32_t left = none;   // at a leaf, its first row
    std::int32_t right = none;  // at a leaf, how many rows it has
    std::int32_t parent = none;

    [[nodiscard]] std::int32_t child(const double* values) const {
      return values[column] <= threshold ? left : right;
    }

    template <class Archive>
    void store(Archive& archive) {
      archive(time, threshold, discount, column, left, right, parent);
    }
  };

  [[nodiscard]] std::size_t columns() const { return factors_.size(); }
  [[nodiscard]] const double* row_of(const Context& context, std::int32_t row) const {
    return &context.history.values[row * columns()];
  }
  [[nodiscard]] double start_of(const Node& node) const {
    return node.parent == none ? 0 : nodes_[node.parent].time;
  }
  double* box_of(std::int32_t node) { return &boxes_[2 * columns() * node]; }
  double* sums_of(std::int32_t node) { return &sums_[stride_ * node]; }

  // How far the values lie outside a node's box, over all columns.
  [[nodiscard]] double excess(const Context& context, std::int32_t node,
                              const double* values) const;

  [[nodiscard]] bool is_paused(const Context& context, std::int32_t leaf, std::int32_t extra_row);
  void widen(std::int32_t statistics);
  std::int32_t add_node(std::int32_t parent);
  void set_discount(std::int32_t node);
  void stretch(std::int32_t node, const double* values);
  void add_target(const Context& context, std::int32_t node, std::int32_t row);
  void add_to_leaf(const Context& context, std::int32_t leaf, std::int32_t row);
  void split_above(const Context& context, std::int32_t node, std::int32_t row, double time,
                   double outside);
  void grow(const Context& context, std::int32_t top, std::vector<std::int32_t> rows);
  void extend(const Context& context, std::int32_t row);
  void review_scales(const Context& context);
  void find_trends(const Context& context);

  void prefetch(std::int32_t node) const;
  void predict_probabilities(const Context& context, const double* values, double* out) const;
  void predict_moments(const Context& context, const double* values, double* out) const;

  Random random_;
  std::vector<double> factors_;      // by column: 1 / its range, or 0
  std::vector<std::size_t> trends_;  // the columns that had one at the last review
  std::int64_t next_review_ = 0;
  std::int32_t root_ = 0;
  std::int32_t statistics_ = 0;
  std::size_t stride_ = 0;  // of sums_, with room for more classes
  std::vector<Node> nodes_;
  std::vector<double> boxes_;  // by node: the least values, and then the greatest
  // By node: the target's Moments, or the rows of each class.
  std::vector<double> sums_;
  std::vector<std::int32_t> next_row_;  // by row: the next in its leaf
};

}  // namespace hornbeam
