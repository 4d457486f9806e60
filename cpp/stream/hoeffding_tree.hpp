// A tree that splits a leaf once the Hoeffding bound says that its best column is the best, or that
// the best are as good as each other (Domingos and Hulten 2000).
//
// At its memory cap it rests the leaves that promise least, and from time to time picks again.
// Once its nodes alone take half the cap, it splits no more.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/random.hpp"
#include "stream/leaf.hpp"
#include "stream/sparse_leaf.hpp"
#include "tree/model/tree.hpp"

namespace hornbeam {

template <class LeafType>
class BasicHoeffdingTree {
 public:
  using Row = typename LeafType::Row;

  BasicHoeffdingTree() = default;
  BasicHoeffdingTree(const StreamSettings& settings, Random random);

  void predict(const Context& context, const Row& values, double* out) const {
    leaves_[nodes_[find(values)].child].predict(context, values, out);
  }

  // Writes what it predicted for the example beforehand.
  void learn(const Context& context, const ExampleOf<Row>& example, double* out);

  // The last column of the settings is new, and was missing in all rows so far.
  void add_column(const StreamSettings& settings);
  void scale_weights(const StreamSettings& settings, double factor) {
    for (LeafType& leaf : leaves_) leaf.scale_weights(settings, factor);
  }

  [[nodiscard]] std::size_t leaves() const { return leaves_.size(); }
  [[nodiscard]] std::size_t bytes() const { return node_bytes() + leaf_bytes_; }

  // With constant leaves. Class k becomes the task's `places[k]`.
  [[nodiscard]] Tree to_batch_tree(const Task& task, std::span<const std::int32_t> places) const;

  void check(const Context& context);

  template <class Archive>
  void store(Archive& archive) {
    archive(random_, nodes_, leaves_, has_resting_, rows_since_review_);
  }

 private:
  struct Node {
    StreamTest test;         // which has no column at a leaf
    std::int32_t child = 0;  // the left one, which the right follows; or the leaf

    template <class Archive>
    void store(Archive& archive) {
      archive(test, child);
    }
  };

  [[nodiscard]] std::size_t find(const Row& values) const {
    const Node* node = nodes_.data();
    while (node->test.column >= 0) {
      const StreamTest& test = node->test;
      const bool left =
          goes_left(values[test.column], test.threshold, test.missing_left, test.categories);
      node = &nodes_[node->child + (left ? 0 : 1)];
    }
    return node - nodes_.data();
  }

  // Vectors double as they grow.
  [[nodiscard]] std::size_t node_bytes() const {
    return (2 * ((nodes_.size() * sizeof(Node)) + (leaves_.size() * sizeof(LeafType)))) +
           category_bytes_;
  }
  void try_split(const Context& context, std::size_t node);
  void review(const StreamSettings& settings);

  Random random_;
  std::vector<Node> nodes_;
  std::vector<LeafType> leaves_;
  bool has_resting_ = false;
  std::int64_t rows_since_review_ = 0;

  std::size_t leaf_bytes_ = 0;
  std::size_t category_bytes_ = 0;
};

using HoeffdingTree = BasicHoeffdingTree<Leaf>;
using SparseHoeffdingTree = BasicHoeffdingTree<SparseLeaf>;

}  // namespace hornbeam
