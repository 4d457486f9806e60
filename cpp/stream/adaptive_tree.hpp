// One member of the adaptive random forest (Gomes et al. 2017).
//
// It learns each row with a Poisson weight, and watches its own errors. At a warning it starts a
// *background* tree, which takes over at a drift. Its vote counts as much as its accuracy.
#pragma once

#include <cstdint>
#include <vector>

#include "stream/hoeffding_tree.hpp"

namespace hornbeam {

// ADWIN (Bifet and Gavaldà 2007) for errors of 0 and 1. Its window is a list of buckets, a few of
// each power of two in size, and it drops the older part when that part's mean differs.
class DriftDetector {
 public:
  // Returns whether the error rate has risen.
  bool add(bool is_error, double delta);

  template <class Archive>
  void store(Archive& archive) {
    archive(buckets_, newest_);
  }

 private:
  struct Bucket {
    double rows = 0;
    double errors = 0;

    template <class Archive>
    void store(Archive& archive) {
      archive(rows, errors);
    }
  };

  void compress();

  std::vector<Bucket> buckets_;  // oldest first
  Bucket newest_;
};

template <class LeafType>
class BasicAdaptiveTree {
 public:
  using Member = BasicHoeffdingTree<LeafType>;
  using Row = typename LeafType::Row;

  BasicAdaptiveTree() = default;
  BasicAdaptiveTree(const StreamSettings& settings, Random random)
      : random_(random), tree_(settings, Random(random_.next())) {}

  void predict(const Context& context, const Row& values, double* out) const {
    tree_.predict(context, values, out);
    weigh_vote(context, out);
  }
  void learn(const Context& context, const ExampleOf<Row>& example, double* out);

  void add_column(const StreamSettings& settings) {
    tree_.add_column(settings);
    for (Member& tree : background_) tree.add_column(settings);
  }
  void scale_weights(const StreamSettings& settings, double factor) {
    tree_.scale_weights(settings, factor);
    for (Member& tree : background_) tree.scale_weights(settings, factor);
  }

  [[nodiscard]] std::size_t leaves() const { return tree_.leaves(); }
  [[nodiscard]] std::size_t bytes() const {
    return tree_.bytes() + (background_.empty() ? 0 : background_[0].bytes());
  }
  [[nodiscard]] std::int64_t drifts() const { return drifts_; }

  void check(const Context& context);

  template <class Archive>
  void store(Archive& archive) {
    archive(random_, tree_, background_, warning_, drift_, tested_, right_, drifts_);
  }

 private:
  void weigh_vote(const Context& context, double* out) const;

  Random random_;
  Member tree_;
  std::vector<Member> background_;  // one or none
  DriftDetector warning_;
  DriftDetector drift_;
  double tested_ = 0;  // rows since the tree took over
  double right_ = 0;
  std::int64_t drifts_ = 0;
};

using AdaptiveTree = BasicAdaptiveTree<Leaf>;
using SparseAdaptiveTree = BasicAdaptiveTree<SparseLeaf>;

}  // namespace hornbeam
