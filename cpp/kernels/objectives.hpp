// Boosting's losses and their derivatives by the score. No operation is fused and no sum depends on
// the vector width, so every instruction set gives the same bits.
#pragma once

#include <cstdint>

#include "kernels/boosting_types.hpp"
#include "kernels/functions.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

struct LossTerms {
  Doubles loss;
  Doubles gradient;
  Doubles hessian;
};

inline Doubles unfused_exponential(Doubles x) { return exponential<Doubles, false>(x); }

// The compiler drops the terms that a caller does not use.
template <Loss Kind>
[[gnu::always_inline]] inline LossTerms loss_terms(const LossRows& rows, std::int32_t first) {
  const Doubles score = load(rows.scores + first);
  const Doubles target = load(rows.targets + first);
  const Doubles error = score - target;
  const Doubles one = broadcast(1.0);
  const Doubles parameter = broadcast(rows.parameter);
  if constexpr (Kind == Loss::squared_error) {
    return {error * error / 2, error, one};
  } else if constexpr (Kind == Loss::absolute_error || Kind == Loss::quantile) {
    const bool is_quantile = Kind == Loss::quantile;
    const Doubles under = is_quantile ? -parameter : -one;
    const Doubles over = is_quantile ? one - parameter : one;
    const Doubles gradient = error > 0 ? over : under;
    return {gradient * error, gradient, one};
  } else if constexpr (Kind == Loss::huber) {
    const Doubles clipped = max(-parameter, min(parameter, error));
    return {clipped * (error - (clipped / 2)), clipped, one};
  } else if constexpr (Kind == Loss::poisson) {
    const Doubles mean = unfused_exponential(score);
    return {mean - (target * score), mean - target, mean};
  } else if constexpr (Kind == Loss::gamma) {
    const Doubles ratio = target * unfused_exponential(-score);
    return {score + ratio, 1 - ratio, ratio};
  } else if constexpr (Kind == Loss::multinomial) {
    const Doubles shifted = score - load(rows.peaks + first);
    const Doubles reciprocal = load(rows.reciprocals + first);
    const Doubles probability = unfused_exponential(shifted) * reciprocal;
    return {-logarithm(reciprocal) - shifted, target == parameter ? probability - 1 : probability,
            probability * (1 - probability)};
  } else {
    const Doubles sign = 1 - (2 * target);
    const Doubles wrongness = sign * score;
    if constexpr (Kind == Loss::exponential) {
      const Doubles loss = unfused_exponential(wrongness);
      return {loss, sign * loss, loss};
    } else {
      const Doubles odds = unfused_exponential(-max(wrongness, -wrongness));
      const Doubles likelier = 1 / (1 + odds);
      const Doubles other = odds * likelier;
      return {max(wrongness, Doubles{}) + logarithm(1 + odds),
              sign * (wrongness > 0 ? likelier : other), likelier * other};
    }
  }
}

template <Loss Kind = Loss::squared_error, class Body>
auto with_loss(Loss loss, const Body& body) {
  if constexpr (Kind != Loss::multinomial) {
    if (loss != Kind) return with_loss<static_cast<Loss>(static_cast<int>(Kind) + 1)>(loss, body);
  }
  return body.template operator()<Kind>();
}

// 0 past the last row.
inline Doubles weights_at(const LossRows& rows, std::int32_t first) {
  const Doubles weights = rows.weights == nullptr ? broadcast(1.0) : load(rows.weights + first);
  if (first + lanes<double> <= rows.count) return weights;
  return lane_numbers<double>() < static_cast<double>(rows.count - first) ? weights : Doubles{};
}

inline GradientPair differentiate_loss(const LossRows& given, double* gradients, double* hessians) {
  return with_loss(given.loss, [&, rows = given]<Loss Kind>() {
    Doubles largest_gradient{};
    Doubles largest_hessian{};
    for (std::int32_t i = 0; i < rows.count; i += lanes<double>) {
      const LossTerms terms = loss_terms<Kind>(rows, i);
      const Doubles weights = weights_at(rows, i);
      const Doubles gradient = weights > 0 ? weights * terms.gradient : Doubles{};
      const Doubles hessian = weights > 0 ? weights * terms.hessian : Doubles{};
      store(gradients + i, gradient);
      store(hessians + i, hessian);
      largest_gradient = max(largest_gradient, max(gradient, -gradient));
      largest_hessian = max(largest_hessian, hessian);
    }
    return GradientPair{highest(largest_gradient), highest(largest_hessian)};
  });
}

inline LossSums sum_losses(const LossRows& rows, const std::uint8_t* is_validation) {
  constexpr int stripes = 8;  // row i is added to sum i % 8
  constexpr int parts = stripes / lanes<double>;
  Doubles training[parts]{};
  Doubles validation[parts]{};
  with_loss(rows.loss, [&]<Loss Kind>() {
    for (std::int32_t i = 0; i < rows.count; i += lanes<double>) {
      const Doubles weights = weights_at(rows, i);
      const Doubles loss = weights > 0 ? weights * loss_terms<Kind>(rows, i).loss : Doubles{};
      const auto is_held_out = load_as<double>(is_validation + i) > 0;
      const int part = (i / lanes<double>) % parts;
      training[part] += is_held_out ? Doubles{} : loss;
      validation[part] += is_held_out ? loss : Doubles{};
    }
  });
  LossSums sums{};
  for (int stripe = 0; stripe < stripes; ++stripe) {
    sums.training += training[stripe / lanes<double>][stripe % lanes<double>];
    sums.validation += validation[stripe / lanes<double>][stripe % lanes<double>];
  }
  return sums;
}

inline void normalise_softmax(const Softmax& softmax) {
  for (std::int32_t i = 0; i < softmax.count; i += lanes<double>) {
    const auto score = [&](std::ptrdiff_t k) {
      return load(softmax.scores + (k * softmax.stride) + i);
    };
    Doubles peak = score(0);
    for (std::int32_t k = 1; k < softmax.classes; ++k) peak = max(peak, score(k));
    Doubles total{};
    for (std::int32_t k = 0; k < softmax.classes; ++k) {
      const Doubles term = unfused_exponential(score(k) - peak);
      total += term;
      if (softmax.exponentials != nullptr)
        store(softmax.exponentials + (k * softmax.stride) + i, term);
    }
    store(softmax.peaks + i, peak);
    store(softmax.reciprocals + i, 1 / total);
  }
}

}  // namespace
}  // namespace hornbeam
