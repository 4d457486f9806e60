#include "stream/adaptive_tree.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/logarithm.hpp"

namespace hornbeam {
namespace {

constexpr double rows_between_tests = 16;
constexpr std::size_t buckets_of_a_size = 5;

// By inversion, with one draw.
double draw_poisson(Random& random, double mean) {
  double count = 0;
  double chance = std::exp(-mean);
  double rest = random.unit() - chance;
  while (rest > 0 && chance > 0) {
    chance *= mean / ++count;
    rest -= chance;
  }
  return count;
}

}  // namespace

void DriftDetector::compress() {
  for (std::size_t end = buckets_.size(); end > buckets_of_a_size;) {
    const std::size_t oldest = end - buckets_of_a_size - 1;
    if (buckets_[oldest].rows != buckets_[end - 1].rows) return;
    buckets_[oldest].rows *= 2;
    buckets_[oldest].errors += buckets_[oldest + 1].errors;
    buckets_.erase(buckets_.begin() + oldest + 1);
    end = oldest + 1;
  }
}

bool DriftDetector::add(bool is_error, double delta) {
  newest_.errors += is_error ? 1 : 0;
  if (++newest_.rows < rows_between_tests) return false;
  buckets_.push_back(std::exchange(newest_, {}));
  compress();
  Bucket all;
  for (const Bucket& bucket : buckets_) all = {all.rows + bucket.rows, all.errors + bucket.errors};
  const double variance = all.errors / all.rows * (1 - (all.errors / all.rows));
  const double strictness = natural_logarithm(2 * natural_logarithm(all.rows) / delta);
  Bucket old;
  for (std::size_t i = 0; i + 1 < buckets_.size(); ++i) {
    old = {old.rows + buckets_[i].rows, old.errors + buckets_[i].errors};
    const double rise =
        ((all.errors - old.errors) / (all.rows - old.rows)) - (old.errors / old.rows);
    const double spread = strictness * all.rows / (old.rows * (all.rows - old.rows));
    const double excess = std::abs(rise) - (2 * spread / 3);
    if (excess <= 0 || excess * excess <= 2 * spread * variance) continue;
    buckets_.erase(buckets_.begin(), buckets_.begin() + i + 1);
    return rise > 0;
  }
  return false;
}

template <class LeafType>
void BasicAdaptiveTree<LeafType>::weigh_vote(const Context& context, double* out) const {
  const double accuracy = (right_ + 1) / (tested_ + 2);
  for (std::size_t k = 0; k < context.width; ++k) out[k] *= accuracy;
}

template <class LeafType>
void BasicAdaptiveTree<LeafType>::learn(const Context& context, const ExampleOf<Row>& example,
                                        double* out) {
  const StreamSettings& settings = context.settings;
  ExampleOf<Row> drawn = example;
  drawn.weight *= draw_poisson(random_, settings.poisson_mean);
  if (drawn.weight > 0) {
    for (Member& tree : background_) tree.learn(context, drawn, out);
    tree_.learn(context, drawn, out);
  } else {
    tree_.predict(context, example.values, out);
  }
  const bool is_error =
      std::cmp_not_equal(std::max_element(out, out + context.width) - out, example.label());
  weigh_vote(context, out);
  tested_ += 1;
  right_ += is_error ? 0 : 1;

  const auto new_tree = [&] { return Member(settings, Random(random_.next())); };
  if (settings.warning_delta > 0 && warning_.add(is_error, settings.warning_delta)) {
    background_ = {new_tree()};
    warning_ = {};
  }
  if (settings.drift_delta > 0 && drift_.add(is_error, settings.drift_delta)) {
    tree_ = background_.empty() ? new_tree() : std::move(background_[0]);
    background_.clear();
    warning_ = drift_ = {};
    tested_ = right_ = 0;
    ++drifts_;
  }
}

template <class LeafType>
void BasicAdaptiveTree<LeafType>::check(const Context& context) {
  tree_.check(context);
  for (Member& tree : background_) tree.check(context);
}

template class BasicAdaptiveTree<Leaf>;
template class BasicAdaptiveTree<SparseLeaf>;

}  // namespace hornbeam
