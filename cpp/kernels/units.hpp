// Hidden units, outputs and losses. DenseKernels in dense_types.hpp states what each does.
#pragma once

#include "kernels/dense_types.hpp"
#include "kernels/functions.hpp"
#include "simd/vector.hpp"

namespace hornbeam {
namespace {

// `value` for the units of one row that dropout keeps, and 0 for the others.
template <class V>
V if_kept(V value, const Dropout& dropout, std::uint32_t row, std::uint32_t column) {
  using Real = typename Format<V>::Real;
  using Words = Vector<std::uint32_t, lanes_of<V>>;
  const auto mix = [](auto bits) {
    bits = (bits ^ (bits >> 16)) * 0x7FEB352D;
    bits = (bits ^ (bits >> 15)) * 0x846CA68B;
    return bits ^ (bits >> 16);
  };
  const auto units = __builtin_convertvector(lane_numbers<Real>(), Vector<int, lanes_of<V>>);
  const std::uint32_t stream = mix(dropout.seed + dropout.first_row + row);
  const Words bits = mix(((reinterpret_cast<Words>(units) + column) * 0x9E3779B9) + stream);
  const V draw = convert<Real>(reinterpret_cast<decltype(units)>(bits >> 8));
  return draw >= static_cast<Real>(dropout.rate * 0x1p24) ? value : V{};
}

// Mish is x tanh(ln(1 + e)) with e = exp(x), and that tanh is n / (n + 2) with n = e (e + 2).
template <class V>
V mish_exponential(V x) {
  return exponential(min(V{} + 20, x));  // above which the tanh is 1, and n might overflow
}

template <class V>
V mish(V x) {
  const V e = mish_exponential(x);
  const V n = e * (e + 2);
  return x * (n / (n + 2));
}

template <class V>
V mish_derivative(V x) {
  const V e = mish_exponential(x);
  const V n = e * (e + 2);
  const V inverse = 1 / (n + 2);
  return inverse * (n + (4 * min(V{} + 20, x) * (e * (e + 1) * inverse)));
}

// Calls body(function, derivative). See `derives_from_input` for the derivative's argument.
template <class V, class Body>
void with_activation(Activation activation, Body body) {
  using Real = typename Format<V>::Real;
  constexpr auto selu_scale = static_cast<Real>(1.0507009873554805);
  constexpr auto selu_depth = static_cast<Real>(1.7580993408473766);
  const V one = V{} + 1;
  switch (activation) {
    case Activation::identity: return body([](V x) { return x; }, [=](V) { return one; });
    case Activation::relu:
      return body([](V x) { return max(V{}, x); }, [=](V y) { return y > 0 ? one : V{}; });
    case Activation::logistic:
      return body([](V x) { return logistic(x); }, [](V y) { return y * (1 - y); });
    case Activation::tanh:
      return body([](V x) { return hyperbolic_tangent(x); }, [](V y) { return 1 - (y * y); });
    case Activation::selu:
      return body([=](V x) { return x > 0 ? selu_scale * x : selu_depth * (exponential(x) - 1); },
                  [=](V y) { return y > 0 ? selu_scale * one : y + selu_depth; });
    case Activation::mish:
      return body([](V x) { return mish(x); }, [](V x) { return mish_derivative(x); });
  }
}

// Replaces each vector by change(vector, its offset), then applies dropout.
template <class Real, class Change>
void change_units(const Matrix<Real>& matrix, const Dropout& dropout, Change change) {
  const auto pass = [&change, units = matrix](auto drop) {
    for (std::int32_t row = 0; row < units.rows; ++row) {
      for (std::int32_t column = 0; column < units.columns; column += lanes<Real>) {
        const std::ptrdiff_t at = (row * units.stride) + column;
        store(units.data + at, drop(change(load(units.data + at), at), row, column));
      }
    }
  };
  if (dropout.rate == 0) return pass([](Vector<Real> value, int, int) { return value; });
  pass([dropout, boost = static_cast<Real>(1 / (1 - dropout.rate))](Vector<Real> value, int row,
                                                                    int column) {
    return if_kept(value * boost, dropout, row, column);
  });
}

template <class Real>
[[gnu::flatten]] void activate(Activation activation, const Dropout& dropout,
                               const Matrix<Real>& values) {
  with_activation<Vector<Real>>(activation, [&](auto function, auto /*derivative*/) {
    change_units(values, dropout, [=](Vector<Real> x, std::ptrdiff_t) { return function(x); });
  });
  // The padding must stay 0, and the logistic function of 0 is not.
  if (activation != Activation::logistic) return;
  for (std::ptrdiff_t row = 0; row < values.rows; ++row) {
    for (std::int32_t column = values.columns; column % lanes<Real> != 0; ++column) {
      values.data[(row * values.stride) + column] = 0;
    }
  }
}

template <class Real>
[[gnu::flatten]] void derive(Activation activation, const Dropout& dropout, const Real* values,
                             const Matrix<Real>& deltas) {
  const auto kept = static_cast<Real>(derives_from_input(activation) ? 1 : 1 - dropout.rate);
  with_activation<Vector<Real>>(activation, [&](auto /*function*/, auto derivative) {
    change_units(deltas, dropout, [=](Vector<Real> delta, std::ptrdiff_t at) {
      return delta * derivative(load(values + at) * kept);
    });
  });
}

// What a score z predicts, and its loss and that loss's derivative for a target t.
template <class V>
struct OutputTerms {
  V prediction;
  V loss;
  V derivative;
};

// Calls body(terms_of), where terms_of(z, t) gives OutputTerms. Not for softmax, which couples
// the scores.
template <class V, class Body>
void with_output(Output output, Body body) {
  using Real = typename Format<V>::Real;
  constexpr Real half = 0.5;
  if (output == Output::linear) {
    body([](V z, V t) { return OutputTerms<V>{z, half * (z - t) * (z - t), z - t}; });
  } else if (output == Output::logistic) {
    body([](V z, V t) {
      const V small = exponential(min(z, -z));
      const V p = (z > 0 ? V{} + 1 : small) / (1 + small);
      return OutputTerms<V>{p, (max(V{}, z) - (t * z)) + logarithm(1 + small), p - t};
    });
  } else if (output == Output::logistic_squared) {
    body([](V z, V t) {
      const V p = logistic(z);
      return OutputTerms<V>{p, half * (p - t) * (p - t), (p - t) * p * (1 - p)};
    });
  } else {
    body([](V z, V t) {
      const V mean = exponential(z);
      return OutputTerms<V>{mean, (t * (logarithm(t) - z)) + (mean - t), mean - t};
    });
  }
}

template <class Real>
Vector<Real> first_lanes(Vector<Real> value, std::int32_t count, Real rest = 0) {
  return lane_numbers<Real>() < static_cast<Real>(count) ? value : broadcast(rest);
}

// Softmax goes pass by pass over all rows, as one row's steps would each wait for the last.
// This subtracts each row's highest score.
template <class Real>
void lower_to_zero(const Matrix<Real> scores) {
  constexpr Real lowest = -__builtin_inff();
  for (std::ptrdiff_t i = 0; i < scores.rows; ++i) {
    Real* row = scores.data + (i * scores.stride);
    Vector<Real> best = broadcast(lowest);
    for (std::int32_t j = 0; j < scores.columns; j += lanes<Real>) {
      best = max(best, first_lanes(load(row + j), scores.columns - j, lowest));
    }
    const Real top = highest(best);
    for (std::int32_t j = 0; j < scores.columns; j += lanes<Real>)
      store(row + j, load(row + j) - top);
  }
}

// Exponentiates one row in place, and returns its sum.
template <class Real>
Real exponentiate(Real* row, std::int32_t columns) {
  Vector<Real> total{};
  for (std::int32_t j = 0; j < columns; j += lanes<Real>) {
    const Vector<Real> odds = first_lanes<Real>(exponential(load(row + j)), columns - j);
    store(row + j, odds);
    total += odds;
  }
  return sum(total);
}

template <class Real>
void differentiate_softmax(const Matrix<Real> scores, const Real* targets, const Real* weights,
                           Real* losses) {
  constexpr int width = lanes<Real>;
  lower_to_zero(scores);
  for (std::int32_t first = 0; first < scores.rows; first += width) {
    const std::int32_t count = min(width, scores.rows - first);
    Real totals[width] = {};
    Real target_scores[width] = {};
    for (std::int32_t i = 0; i < count; ++i) {
      const std::ptrdiff_t at = (first + i) * scores.stride;
      Vector<Real> products{};
      for (std::int32_t j = 0; j < scores.columns; j += width) {
        products = multiply_add(load(scores.data + at + j), load(targets + at + j), products);
      }
      target_scores[i] = sum(products);
      totals[i] = exponentiate(scores.data + at, scores.columns);
    }
    store(losses + first, load(weights + first) * (logarithm(load(totals)) - load(target_scores)));
    store(totals, 1 / load(totals));
    for (std::int32_t i = 0; i < count; ++i) {
      const std::ptrdiff_t at = (first + i) * scores.stride;
      for (std::int32_t j = 0; j < scores.columns; j += width) {
        const Vector<Real> error =
            (load(scores.data + at + j) * totals[i]) - load(targets + at + j);
        store(scores.data + at + j, error * weights[first + i]);
      }
    }
  }
}

template <class Real>
[[gnu::flatten]] void finish(Output output, const Matrix<Real>& matrix) {
  const Matrix<Real> scores = matrix;
  if (output == Output::softmax) {
    lower_to_zero(scores);
    for (std::ptrdiff_t i = 0; i < scores.rows; ++i) {
      Real* row = scores.data + (i * scores.stride);
      const Real total = exponentiate(row, scores.columns);
      for (std::int32_t j = 0; j < scores.columns; j += lanes<Real>)
        store(row + j, load(row + j) / total);
    }
    return;
  }
  with_output<Vector<Real>>(output, [&](auto terms_of) {
    for (std::ptrdiff_t at = 0; at < scores.rows * scores.stride; at += lanes<Real>) {
      store(scores.data + at, terms_of(load(scores.data + at), Vector<Real>{}).prediction);
    }
  });
}

template <class Real>
[[gnu::flatten]] void differentiate(Output output, const Matrix<Real>& matrix, const Real* targets,
                                    const Real* weights, Real* losses) {
  const Matrix<Real> scores = matrix;
  if (output == Output::softmax) return differentiate_softmax(scores, targets, weights, losses);
  with_output<Vector<Real>>(output, [&](auto terms_of) {
    // Returns the weighted losses of the `count` scores at `at`.
    const auto settle = [&](std::ptrdiff_t at, Vector<Real> weight, std::int32_t count) {
      const auto terms = terms_of(load(scores.data + at), load(targets + at));
      store(scores.data + at, first_lanes<Real>(terms.derivative * weight, count));
      return first_lanes<Real>(terms.loss * weight, count);
    };
    if (scores.columns == 1) {
      for (std::int32_t i = 0; i < scores.rows; i += lanes<Real>) {
        store(losses + i, settle(i, load(weights + i), scores.rows - i));
      }
      return;
    }
    for (std::ptrdiff_t i = 0; i < scores.rows; ++i) {
      Vector<Real> loss{};
      for (std::int32_t j = 0; j < scores.columns; j += lanes<Real>) {
        loss += settle((i * scores.stride) + j, broadcast(weights[i]), scores.columns - j);
      }
      losses[i] = sum(loss);
    }
  });
}

}  // namespace
}  // namespace hornbeam
