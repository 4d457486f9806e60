// Where a threshold goes. A float32 is preferred, because it keeps the packed node narrow.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace hornbeam {

// The highest float32 that is not above `value`. No branch: either way is as likely.
inline float rounded_down(double value) {
  const auto nearest = static_cast<float>(value);
  const auto bits = std::bit_cast<std::int32_t>(nearest);
  const std::int32_t steps = nearest > value ? 1 : 0;
  return std::bit_cast<float>(bits < 0 ? bits + steps : bits - steps);
}

inline bool is_float(double value) {
  return std::isinf(value) || (std::abs(value) <= std::numeric_limits<float>::max() &&
                               static_cast<float>(value) == value);
}

inline bool exceeds_floats(double low, double high) {
  return std::max(-low, high) > std::numeric_limits<float>::max();
}

inline bool are_floats(double low, double high) {
  return static_cast<float>(low) == low && static_cast<float>(high) == high;
}

// Halfway, but moved to a float32 where that is harmless. Between float32 values, moving down
// sends every float32 the same way as the midpoint would. Otherwise the move must be a small part
// of the gap, or an offset would change predictions.
inline double threshold_between(double below, double above) {
  constexpr float far = std::numeric_limits<float>::infinity();
  if (std::isnan(above)) return far;  // only missing values go right
  const double middle = (below / 2) + (above / 2);
  if (middle < below || middle >= above) return below;
  if (exceeds_floats(below, above)) return middle;
  const double slack = (above - below) / 16;
  const float down = rounded_down(middle);
  if (are_floats(below, above) || middle - down < slack) return down;
  const float up = std::nextafter(down, far);
  return up - middle < slack ? up : middle;
}

// The point `fraction` of the way from `low` to `high`, and under `high`.
inline double threshold_within(double low, double high, double fraction) {
  const double point = (low * (1 - fraction)) + (high * fraction);
  if (point < low || point >= high) return low;
  if (exceeds_floats(low, high)) return point;
  const float down = rounded_down(point);
  const double slack = (high - low) / 256;

  return down >= low && point - down < slack ? down : point;
}

}  // namespace hornbeam
