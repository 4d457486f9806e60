// A streaming model's stored form: its fields, in the order of each part's `store`, as one array of
// whole numbers and one of reals. A vector is its size and then its items.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/require.hpp"

namespace hornbeam {

inline void require_intact(bool condition) {
  require(condition, "Damaged model: a streaming tree is invalid.");
}

class Writer {
 public:
  std::vector<std::int64_t> integers;
  std::vector<double> reals;

  template <class... Fields>
  void operator()(Fields&... fields) {
    (write(fields), ...);
  }

 private:
  template <class T>
  void write(std::vector<T>& items) {
    integers.push_back(std::ssize(items));
    for (T& item : items) write(item);
  }

  template <class T>
  void write(T& field) {
    if constexpr (std::is_array_v<T>) {
      for (auto& item : field) write(item);
    } else if constexpr (std::is_floating_point_v<T>) {
      reals.push_back(field);
    } else if constexpr (std::is_scalar_v<T>) {
      integers.push_back(static_cast<std::int64_t>(field));
    } else {
      field.store(*this);
    }
  }
};

// It keeps counts from 0 to 2^62, so that they cannot overflow. The rest is for each part to check.
class Reader {
 public:
  Reader(std::span<const std::int64_t> integers, std::span<const double> reals)
      : integers_(integers), reals_(reals) {}

  [[nodiscard]] bool is_done() const { return integers_.empty() && reals_.empty(); }

  template <class... Fields>
  void operator()(Fields&... fields) {
    (read(fields), ...);
  }

 private:
  template <class T>
  static T take(std::span<const T>& values) {
    require_intact(!values.empty());
    return std::exchange(values, values.subspan(1)).front();
  }

  template <class T>
  void read(std::vector<T>& items) {
    const auto size = static_cast<std::size_t>(take(integers_));
    require_intact(size <= integers_.size() + reals_.size());
    if constexpr (std::is_scalar_v<T>) items.reserve(size);
    while (items.size() < size) read(items.emplace_back());
  }

  template <class T>
  void read(T& field) {
    if constexpr (std::is_array_v<T>) {
      for (auto& item : field) read(item);
    } else if constexpr (std::is_floating_point_v<T>) {
      require_intact(!std::isnan(field = take(reals_)));
    } else if constexpr (std::is_scalar_v<T>) {
      const std::int64_t value = take(integers_);
      field = static_cast<T>(value);
      require_intact(static_cast<std::int64_t>(field) == value);
      require_intact(!std::is_same_v<T, std::int64_t> || (value >= 0 && value < (1LL << 62)));
    } else {
      field.store(*this);
    }
  }

  std::span<const std::int64_t> integers_;
  std::span<const double> reals_;
};

}  // namespace hornbeam
