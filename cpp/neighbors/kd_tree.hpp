// Exact nearest neighbours in few dimensions, under the powers 1, 2 and infinity.
//
// A complete binary tree, in heap order, halves its rows at the median of their widest column. A
// *key* is a distance before its root is taken. A node is skipped if the key of its box, and then
// its lowest index, could not displace a neighbour: equal distances go to the lower index.
#pragma once

#include <cstdint>
#include <vector>

#include "core/job.hpp"
#include "dense/features.hpp"

namespace hornbeam {

class KdTree {
 public:
  KdTree(Job& job, const Features& rows, double power);

  // Fills both arrays, queries by `count`, nearest first. Returns false, with them unfinished, if
  // a value here or in the tree is too large or too small to square.
  bool find(Job& job, const Features& queries, std::int32_t count, double* distances,
            std::int64_t* indices) const;

 private:
  template <class Norm>
  class Search;

  struct Node {
    double threshold = 0;
    std::int32_t column = 0;
    std::int32_t lowest_index = 0;
  };

  [[nodiscard]] std::size_t start_of(std::size_t place, std::size_t level_size) const {
    return indices_.size() * place / level_size;
  }
  void divide(std::size_t place, std::size_t level_size, const std::vector<double>& values);
  [[nodiscard]] std::vector<std::int32_t> order_by_leaf(Job& job, const Features& queries,
                                                        int threads) const;

  std::size_t columns_;
  double power_;
  bool is_in_range_ = true;
  std::size_t leaves_ = 1;
  std::vector<std::int32_t> indices_;  // of the rows, leaf by leaf
  std::vector<Node> nodes_;            // the root is 1
  std::vector<double> boxes_;          // by node and column: the least and the greatest value
  std::vector<double> values_;         // by leaf, column and row; padded with infinity
};

}  // namespace hornbeam
