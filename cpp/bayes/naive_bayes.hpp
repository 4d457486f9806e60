// Naive Bayes' passes over Gaussian and categorical columns. Missing values are skipped.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "bayes/counts.hpp"
#include "core/job.hpp"
#include "core/table.hpp"

namespace hornbeam {

// By class and column.
struct ClassMoments {
  std::vector<double> weights;
  std::vector<double> means;
  std::vector<double> squares;  // weighted, from the mean
};

// Refuses infinities.
ClassMoments class_moments(Job& job, const Table& table, const LabelledRows& labelled);

// Each array is by column and class, but the last.
struct Likelihoods {
  std::int32_t classes;
  std::span<const double> peaks;  // a Gaussian's log density at its mean
  std::span<const double> means;
  std::span<const double> factors;            // that at x is peak - (factor * (x - mean))^2
  std::span<const std::int32_t> categories;   // by column, 0 if it is Gaussian
  std::span<const double> log_probabilities;  // by categorical column, category and class
};

// Fills `out`, rows by classes, with the sums of the columns' log likelihoods.
void log_likelihoods(Job& job, const Table& table, const Likelihoods& model, double* out);

}  // namespace hornbeam
