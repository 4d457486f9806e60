// A node's statistics, summed by category. One pass over the rows fills it. Any number of orders of
// the categories can then be scored without reading the rows again.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "tree/split/category_order.hpp"
#include "tree/split/node_sums.hpp"

namespace hornbeam {

template <class Sum>
class CategoryTable {
 public:
  explicit CategoryTable(const BuildContext& context);

  // With many classes and many categories, a table would be far larger than the node.
  static bool suits(const NodeSums<Sum>& node, KeyRange range);

  // `categories` has one for each row, and may be overwritten.
  void load(const NodeSums<Sum>& node, Key* categories, KeyRange range);

  [[nodiscard]] std::span<const Key> present() const { return {present_.data(), count_}; }

  // How many of the node's responses (see category_order.hpp) are worth trying.
  [[nodiscard]] std::int32_t responses() const;

  // Orders the categories by the mean of a response, and fills `table` with the splits of that
  // order. The key of a split is the place of its last category.
  void order_by_mean(std::int32_t response, const SplitTable<Sum>& table);

  // In the last order, of present()[index].
  [[nodiscard]] Key place_of(std::int32_t index) const { return places_[index]; }

 private:
  std::int32_t number_present(Key* categories);
  void sum_rows(const Key* keys, Key low, std::int32_t width);
  void drop_absent();
  void rate_classes();
  [[nodiscard]] Sum* line(std::int32_t statistic) const {
    return sums_.data() + (statistic * stride_);
  }

  const BuildContext& context_;
  const NodeSums<Sum>* node_ = nullptr;
  std::vector<Key> number_of_;  // by category; -1 outside `number_present`
  Buffer<Key> present_;
  std::size_t count_ = 0;
  Buffer<Sum> sums_;  // by statistic and category present
  std::ptrdiff_t stride_ = 0;
  Buffer<double> weights_;  // by category present, as are the next two
  Buffer<double> means_;
  Buffer<Key> places_;
  std::vector<double> merits_;  // by class; minus infinity once it has been the response
  MeanSorter sorter_;
};

}  // namespace hornbeam
