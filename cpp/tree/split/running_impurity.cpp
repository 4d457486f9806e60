#include "tree/split/running_impurity.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>
#include <vector>

#include "core/buffer.hpp"
#include "kernels/logarithm.hpp"

namespace hornbeam {
namespace {

// Each class below is a running total with:
//   start(rows, backwards), which are about to be added in that order;
//   add(row, weight)
//   score(weight) and centre(weight), of the rows so far, given their weight.

template <Criterion Rule>
class ClassTotals {
 public:
  explicit ClassTotals(const NodeTargets& node) : node_(node), outputs_(node.task.outputs) {}

  void start(SortedRows /*rows*/, bool /*backwards*/) {
    weights_.assign(node_.classes.size(), 0);
    if constexpr (Rule == Criterion::entropy) terms_.assign(node_.classes.size(), 0);
    if constexpr (Rule == Criterion::misclassification) largest_.assign(outputs_, 0);
    changed_.clear();
    sum_ = 0;
    correct_ = 0;
  }

  void add(std::size_t row, double weight) {
    const std::int32_t* labels = node_.labels.data() + (row * outputs_);
    double gained = 0;
    for (std::int32_t output = 0; output < outputs_; ++output) {
      const std::int32_t label = labels[output];
      const double before = weights_[label];
      weights_[label] = before + weight;
      gained += before + before + weight;
      if constexpr (Rule == Criterion::entropy) {
        if (weights_.size() > few_classes) changed_.push_back(label);
      } else if constexpr (Rule == Criterion::misclassification) {
        correct_ += std::max(0.0, before + weight - largest_[output]);
        largest_[output] = std::max(largest_[output], before + weight);
      }
    }
    if constexpr (Rule != Criterion::entropy) sum_ += gained * weight;
  }

  double score(double weight) {
    if constexpr (Rule == Criterion::gini) return sum_ / weight;
    // A trace of Gini decides between the many splits that change no majority.
    if constexpr (Rule == Criterion::misclassification) return correct_ + (1e-9 * sum_ / weight);
    if (changed_.empty() || changed_.size() >= weights_.size()) {
      sum_ = 0;
      for (std::size_t k = 0; k < weights_.size(); ++k)
        sum_ += terms_[k] = times_logarithm(weights_[k]);
    } else {
      for (const std::int32_t label : changed_) {
        const double term = times_logarithm(weights_[label]);
        sum_ += term - std::exchange(terms_[label], term);
      }
    }
    changed_.clear();
    return sum_ - (outputs_ * times_logarithm(weight));
  }

  [[nodiscard]] double centre(double weight) const {
    return node_.classes[0] == 1 ? weights_[0] / weight : 1 - (weights_[0] / weight);
  }

 private:
  // With more, only the entropy's terms that changed are taken again.
  static constexpr std::size_t few_classes = 3;

  const NodeTargets& node_;
  std::int32_t outputs_;
  std::vector<double> weights_;  // by class
  std::vector<double> terms_;    // by class
  std::vector<double> largest_;  // by output
  std::vector<std::int32_t> changed_;
  double sum_ = 0;  // of the squared weights, or of the terms
  double correct_ = 0;
};

template <Criterion Rule>
class MeanTotals {
 public:
  explicit MeanTotals(const NodeTargets& node) : node_(node), sums_(node.stride) {}

  void start(SortedRows /*rows*/, bool /*backwards*/) { std::ranges::fill(sums_, 0); }

  void add(std::size_t row, double weight) {
    const double* __restrict values = node_.values.data() + (row * sums_.size());
    double* __restrict sums = sums_.data();
    for (std::size_t first = 0; first < sums_.size(); first += group) {
      for (std::size_t k = 0; k < group; ++k) sums[first + k] += weight * values[first + k];
    }
  }

  [[nodiscard]] double score(double weight) const {
    if constexpr (Rule == Criterion::poisson) {
      double total = 0;
      for (std::int32_t output = 0; output < node_.task.outputs; ++output) {
        // A mean of 0 would make every other count infinitely unlikely.
        if (sums_[output] <= 0) return -std::numeric_limits<double>::infinity();
        total += sums_[output] * natural_logarithm(sums_[output] / weight);
      }
      return total;
    }
    std::array<double, group> squares{};
    for (std::size_t first = 0; first < sums_.size(); first += group) {
      for (std::size_t k = 0; k < group; ++k) squares[k] += sums_[first + k] * sums_[first + k];
    }
    return ((squares[0] + squares[2]) + (squares[1] + squares[3])) / weight;
  }

  [[nodiscard]] double centre(double weight) const {
    return node_.centres[0] + (sums_[0] / weight * node_.scale);
  }

 private:
  static constexpr std::size_t group = NodeTargets::output_group;

  const NodeTargets& node_;
  std::vector<double> sums_;
};

// One output's running median. All rows are linked in order of target and then unlinked, last to
// come first, so that each finds its old neighbours when it is added: no heap is needed.
class RunningMedian {
 public:
  void start(const NodeTargets& node, std::int32_t output, SortedRows rows, bool backwards) {
    WorkMeter meter(node.context);
    const std::int32_t size = node.size();
    links_.resize(size + 2);
    place_of_.resize(size);
    for (std::int32_t place = 1; place <= size; ++place) {
      meter.count(1);
      const std::int32_t row = node.sorted[output][place - 1];
      place_of_[row] = place;
      links_[place] = {place - 1, place + 1, node.weights[row],
                       node.values[(row * node.stride) + output]};
    }
    for (std::int32_t i = 0; i < size; ++i) {
      meter.count(1);
      median_ = place_of_[rows[backwards ? i : size - 1 - i].index];  // ends as the first to come
      const Link& link = links_[median_];
      links_[link.lower].higher = link.higher;
      links_[link.higher].lower = link.lower;
    }
    end_ = size + 1;
    weight_ = sum_ = lower_weight_ = lower_sum_ = 0;
  }

  void add(std::size_t row) {
    const std::int32_t place = place_of_[row];
    const Link link = links_[place];
    links_[link.lower].higher = place;
    links_[link.higher].lower = place;
    weight_ += link.weight;
    sum_ += link.weight * link.value;
    shift(link, place < median_ ? 1 : 0);
  }

  double cost() {
    while (2 * lower_weight_ >= weight_ && links_[median_].lower > 0) {
      median_ = links_[median_].lower;
      shift(links_[median_], -1);
    }
    while (2 * (lower_weight_ + links_[median_].weight) < weight_ &&
           links_[median_].higher < end_) {
      shift(links_[median_], 1);
      median_ = links_[median_].higher;
    }
    return sum_ - (2 * lower_sum_) - (links_[median_].value * (weight_ - (2 * lower_weight_)));
  }

  // After `cost`.
  [[nodiscard]] double median() const {
    const Link& link = links_[median_];
    const bool halves = 2 * (lower_weight_ + link.weight) == weight_ && link.higher < end_;
    return halves ? (link.value + links_[link.higher].value) / 2 : link.value;
  }

 private:
  struct Link {
    std::int32_t lower;
    std::int32_t higher;
    double weight;
    double value;
  };

  void shift(const Link& link, double sign) {
    lower_weight_ += sign * link.weight;
    lower_sum_ += sign * link.weight * link.value;
  }

  std::vector<Link> links_;  // by place, with a sentinel at each end
  std::vector<std::int32_t> place_of_;
  std::int32_t median_ = 0;
  std::int32_t end_ = 0;
  double weight_ = 0;
  double sum_ = 0;
  double lower_weight_ = 0;  // of the rows before the median
  double lower_sum_ = 0;
};

// Needs all of the node's rows.
class MedianTotals {
 public:
  explicit MedianTotals(const NodeTargets& node) : node_(node), outputs_(node.task.outputs) {}

  void start(SortedRows rows, bool backwards) {
    for (std::int32_t k = 0; k < node_.task.outputs; ++k)
      outputs_[k].start(node_, k, rows, backwards);
  }

  void add(std::size_t row, double /*weight*/) {
    for (RunningMedian& output : outputs_) output.add(row);
  }

  double score(double /*weight*/) {
    double cost = 0;
    for (RunningMedian& output : outputs_) cost += output.cost();
    return -cost;
  }

  [[nodiscard]] double centre(double /*weight*/) const {
    return node_.centres[0] + (outputs_[0].median() * node_.scale);
  }

 private:
  const NodeTargets& node_;
  std::vector<RunningMedian> outputs_;
};

// Each side is summed from its own end, so no sum is a difference of larger ones.
template <class Totals>
class RunningImpurityOf final : public RunningImpurity {
 public:
  explicit RunningImpurityOf(const NodeTargets& node)
      : node_(node), totals_(node), meter_(node.context) {}

  [[gnu::flatten]] Scan scan(SortedRows rows, bool centred) override {
    ScannedSplit* const first = splits_.reserve(rows.size());
    ScannedSplit* split = first;
    const auto size = static_cast<std::int32_t>(rows.size());
    start(rows, false);
    for (std::int32_t i = 1; i < size; ++i) {
      add(rows[i - 1]);
      if (rows[i].prefix == rows[i - 1].prefix) continue;
      split->left_rows = i;
      (split++)->left = read(centred);
    }
    add(rows.back());
    const Scan result{{first, split}, read(false)};
    start(rows, true);
    for (std::int32_t i = size; split != first;) {
      --split;
      while (i > split->left_rows) add(rows[--i]);
      split->right = read(centred);
    }
    return result;
  }

  Side measure(SortedRows rows) override {
    start(rows, false);
    for (const Sorter::Item& item : rows) add(item);
    return read(false);
  }

 private:
  void start(SortedRows rows, bool backwards) {
    totals_.start(rows, backwards);
    weight_ = 0;
  }

  void add(const Sorter::Item& item) {
    meter_.count(node_.task.outputs);
    const double weight = node_.weights[item.index];
    weight_ += weight;
    totals_.add(item.index, weight);
  }

  Side read(bool centred) {
    const double score = totals_.score(weight_);
    return {weight_, score, centred ? totals_.centre(weight_) : 0};
  }

  const NodeTargets& node_;
  Totals totals_;
  WorkMeter meter_;
  double weight_ = 0;
  Buffer<ScannedSplit> splits_;
};

template <class Totals>
std::unique_ptr<RunningImpurity> running(const NodeTargets& targets) {
  return std::make_unique<RunningImpurityOf<Totals>>(targets);
}

}  // namespace

std::unique_ptr<RunningImpurity> make_running_impurity(const NodeTargets& targets) {
  using enum Criterion;
  switch (targets.task.criterion) {
    case gini: return running<ClassTotals<gini>>(targets);
    case entropy: return running<ClassTotals<entropy>>(targets);
    case misclassification: return running<ClassTotals<misclassification>>(targets);
    case squared_error: return running<MeanTotals<squared_error>>(targets);
    case poisson: return running<MeanTotals<poisson>>(targets);
    case absolute_error: break;
  }
  return running<MedianTotals>(targets);
}

}  // namespace hornbeam
