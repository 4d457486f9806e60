// Turns a categorical column into orderings of a node's rows, to be split as ranks are.
//
// Categories are ordered by the mean of a *response*: the target, or whether a row is of some
// class. For regression and for two classes that one ordering holds the best split (Breiman et al.
// 1984). With more classes or outputs, a few responses are tried. Missing counts as a category.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "core/random.hpp"
#include "data/sorter.hpp"
#include "tree/split/context.hpp"

namespace hornbeam {

// Means within a billionth of their range count as equal, and keep their order.
class MeanSorter {
 public:
  // The result lasts until the next call.
  std::span<const Sorter::Item> sort(Job& job, std::span<const double> means);

 private:
  Buffer<Key> rounded_;
  Sorter sorter_;
};

// Works row by row, for the searches and the nodes that a CategoryTable cannot serve.
class CategoryOrder {
 public:
  explicit CategoryOrder(const BuildContext& context);

  void load(const Rows& rows, Random random);
  [[nodiscard]] std::int32_t responses() const { return responses_; }

  // `categories` has one for each row.
  void sum_rows(const Key* categories, KeyRange range, std::int32_t response);

  // These give each category of the last `sum_rows` a key, and return the keys' range.
  KeyRange order_by_mean();
  KeyRange order_at_random(Random random);

  void write_keys(const Key* categories, Key* keys) const;

  [[nodiscard]] std::span<const Key> present() const { return {present_.data(), count_}; }
  [[nodiscard]] Key key_of(Key category) const { return key_of_[category]; }

 private:
  struct alignas(16) Sums {
    double weight;
    double amount;
  };

  void load_classes(const Rows& rows, Random random);
  void load_targets(const Rows& rows);
  template <class Response>
  void add_response(Response response);

  const BuildContext& context_;
  std::int32_t size_ = 0;
  std::int32_t responses_ = 0;
  Buffer<double> weights_;  // by row
  Buffer<Sums> rows_;       // by response and row
  std::vector<std::pair<double, std::int32_t>> class_weights_;

  std::vector<Sums> sums_;   // by category; zero outside the last `sum_rows`
  std::vector<Key> key_of_;  // by category
  Buffer<Key> present_;
  std::size_t count_ = 0;
  Buffer<double> means_;
  MeanSorter sorter_;
};

}  // namespace hornbeam
