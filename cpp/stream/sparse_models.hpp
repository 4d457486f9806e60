// What a SparseLeaf can predict by, besides its constant. Both models measure a value against the
// column's other values that are not 0. So a row's zeros need no visit, and neither a column's unit
// nor the offset of a column without zeros matters.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "stream/example.hpp"

namespace hornbeam {

// A value that is not 0, with its column's number in the leaf. Both models skip NaN.
struct SlotValue {
  std::size_t slot;
  double value;
};

// Naive Bayes. In each class a column occurs at a Poisson rate, and its values follow Student's t
// distribution, which unlike a Gaussian is not swayed by one large count.
class SparseBayes {
 public:
  void add_column();
  void widen(std::size_t classes);
  void scale_weights(double factor);
  // Becomes `parent` with other weights of the classes, less the columns that are then left with
  // under one row. Returns the parent's slots that it kept.
  std::vector<std::size_t> inherit(const SparseBayes& parent, std::span<const double> before,
                                   std::span<const double> after);

  void learn(std::span<const SlotValue> values, const Target& target);
  // Gives logarithms, less a constant. `weights` are by class.
  void predict(std::span<const SlotValue> values, std::span<const double> weights,
               double* out) const;

  // Vectors double as they grow.
  [[nodiscard]] std::size_t bytes() const {
    return 2 * (pooled_.size() + by_class_.size()) * sizeof(Moments);
  }
  [[nodiscard]] bool has_shape(std::size_t columns, std::size_t classes) const {
    return pooled_.size() == columns && occurrences_.size() == classes &&
           by_class_.size() == columns * classes;
  }

  template <class Archive>
  void store(Archive& archive) {
    archive(pooled_, by_class_, occurrences_);
  }

 private:
  std::vector<Moments> pooled_;      // by slot
  std::vector<Moments> by_class_;    // by slot and class
  std::vector<double> occurrences_;  // by class: the weight of all its values
};

// Normalised least mean squares, in which a column's steps shrink as its values add up. Children
// inherit it.
class SparseLinear {
 public:
  void start(double intercept) { intercept_ = intercept; }
  void add_column() { terms_.emplace_back(); }
  void scale_weights(double factor);

  void learn(std::span<const SlotValue> values, const Target& target);
  [[nodiscard]] double predict(std::span<const SlotValue> values) const;

  [[nodiscard]] std::size_t bytes() const { return 2 * terms_.size() * sizeof(Term); }
  [[nodiscard]] bool has_shape(std::size_t columns) const { return terms_.size() == columns; }

  template <class Archive>
  void store(Archive& archive) {
    archive(terms_, intercept_, weight_);
  }

 private:
  struct Term {
    Moments moments;
    double by_size = 0;
    double by_standard_score = 0;

    template <class Archive>
    void store(Archive& archive) {
      archive(moments, by_size, by_standard_score);
    }
  };

  std::vector<Term> terms_;  // by slot
  double intercept_ = 0;
  double weight_ = 0;  // of its rows
};

}  // namespace hornbeam
