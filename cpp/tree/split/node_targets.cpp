#include "tree/split/node_targets.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "kernels/padded.hpp"
#include "tree/model/impurity.hpp"

namespace hornbeam {

NodeTargets::NodeTargets(const BuildContext& build_context)
    : context(build_context),
      task(context.task),
      stride(round_up(task.outputs, output_group)),
      centres(task.outputs),
      sorted(task.criterion == Criterion::absolute_error ? task.outputs : 0),
      data_(context.data),
      meter_(context),
      number_of_(task.classes, -1) {}

void NodeTargets::load(const std::int32_t* positions) {
  positions_ = positions;
  weight = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (task.classes > 0) {
    load_labels();
  } else {
    load_values();
  }
}

void NodeTargets::load_labels() {
  for (const std::int32_t label : classes) number_of_[label] = -1;
  classes.clear();
  output_of.clear();
  labels.resize(weights.size() * task.outputs);
  std::int32_t* out = labels.data();
  for (std::int32_t row = 0; row < size(); ++row) {
    meter_.count(task.outputs);
    std::int32_t output = 0;
    for (const std::int32_t label : data_.labels_at(positions_[row])) {
      if (number_of_[label] < 0) {
        number_of_[label] = static_cast<std::int32_t>(classes.size());
        classes.push_back(label);
        output_of.push_back(output);
      }
      *out++ = number_of_[label];
      ++output;
    }
  }
}

void NodeTargets::load_values() {
  for (std::int32_t output = 0; output < task.outputs; ++output) {
    centres[output] = task.criterion == Criterion::poisson ? 0 : target(size() / 2, output);
  }
  values.assign(stride * size(), 0);
  double largest = std::numeric_limits<double>::min();
  for (std::int32_t row = 0; row < size(); ++row) {
    meter_.count(task.outputs);
    double* scaled = values.data() + (row * stride);
    for (std::int32_t output = 0; output < task.outputs; ++output) {
      scaled[output] = target(row, output) - centres[output];
      largest = std::max(largest, std::abs(scaled[output]));
    }
  }
  scale = std::ldexp(1.0, std::ilogb(largest));
  for (const double factor = 1 / scale; double& value : values) value *= factor;

  for (std::int32_t output = 0; output < std::ssize(sorted); ++output) {
    sorted[output].resize(size());
    if (output == 0) {  // rows are in order of the first
      std::iota(sorted[0].begin(), sorted[0].end(), 0);
      continue;
    }
    output_values_.resize(size());
    for (std::int32_t row = 0; row < size(); ++row) {
      output_values_[row] = values[(row * stride) + output];
    }
    std::ranges::transform(sorter_.sort<double>(*context.job, output_values_),
                           sorted[output].begin(), &Sorter::Item::index);
  }
}

double NodeTargets::summarise(double* node_values) const {
  if (task.classes > 0) return summarise_classes(node_values);
  double cost = 0;
  for (std::int32_t output = 0; output < task.outputs; ++output) {
    meter_.count(size());
    cost += sorted.empty() ? summarise_mean(output, node_values[output])
                           : summarise_median(output, node_values[output]);
  }
  return std::max(cost, 0.0);
}

double NodeTargets::summarise_classes(double* fractions) const {
  std::fill_n(fractions, task.classes, 0.0);
  for (std::size_t i = 0; i < labels.size(); ++i)
    fractions[classes[labels[i]]] += weights[i / task.outputs];
  std::vector<double> present(classes.size());
  std::vector<double> largest(task.outputs);
  for (std::size_t k = 0; k < classes.size(); ++k) {
    present[k] = fractions[classes[k]] = std::min(fractions[classes[k]] / weight, 1.0);
    largest[output_of[k]] = std::max(largest[output_of[k]], present[k]);
  }
  if (task.criterion == Criterion::gini) return weighted_gini(present, 1) * weight;
  if (task.criterion == Criterion::entropy)
    return std::max(weighted_entropy(present, 1), 0.0) * weight;
  return (task.outputs - std::accumulate(largest.begin(), largest.end(), 0.0)) * weight;
}

double NodeTargets::summarise_mean(std::int32_t output, double& mean) const {
  const auto value = [&](std::int32_t row) { return values[(row * stride) + output]; };
  double offset = 0;
  for (std::int32_t row = 0; row < size(); ++row) offset += weights[row] * (value(row) - value(0));
  const double scaled_mean = value(0) + (offset / weight);
  mean = target(0, output) + (offset / weight * scale);
  double cost = 0;
  for (std::int32_t row = 0; row < size(); ++row) {
    const double scaled = value(row);
    if (task.criterion != Criterion::poisson) {
      cost += weights[row] * (scaled - scaled_mean) * (scaled - scaled_mean);
    } else if (scaled > 0 && scaled_mean > 0) {
      cost += weights[row] * scaled * natural_logarithm(scaled / scaled_mean);
    }
  }
  return cost;
}

// Where two neighbours divide the weight exactly in half, the median is their midpoint.
double NodeTargets::summarise_median(std::int32_t output, double& median) const {
  const std::vector<std::int32_t>& rows = sorted[output];
  std::int32_t place = 0;
  double below = weights[rows[0]];
  while (2 * below < weight && place + 1 < size()) below += weights[rows[++place]];
  const std::int32_t next = 2 * below == weight ? std::min(place + 1, size() - 1) : place;
  const double low = target(rows[place], output);
  median = low + ((target(rows[next], output) - low) / 2);
  const double middle = values[(rows[place] * stride) + output];
  double cost = 0;
  for (std::int32_t row = 0; row < size(); ++row) {
    cost += weights[row] * std::abs(values[(row * stride) + output] - middle);
  }
  return cost;
}

double NodeTargets::in_user_units(double cost) const {
  cost /= task.outputs;
  if (task.criterion == Criterion::entropy) return cost * std::numbers::log2e;
  return task.criterion == Criterion::squared_error ? cost * scale * scale : cost * scale;
}

double NodeTargets::root_in_user_units(double cost) const {
  if (task.criterion != Criterion::squared_error) return std::sqrt(in_user_units(cost));
  return std::sqrt(cost / task.outputs) * scale;
}

}  // namespace hornbeam
