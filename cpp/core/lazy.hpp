#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

namespace hornbeam {

// Something derived from its owner on first use, by whichever thread comes first. A copy starts
// empty, as the owner's copy may yet be changed.
template <class T>
class Lazy {
 public:
  Lazy() = default;
  Lazy(const Lazy& /*other*/) noexcept {}
  Lazy& operator=(const Lazy& other) {
    if (this != &other) {
      std::destroy_at(this);
      std::construct_at(this);
    }
    return *this;
  }

  // Counts uses that would have gained from the value, and returns whether they reach `enough`.
  bool is_in_demand(std::int64_t uses, std::int64_t enough) const {
    return demand_.load(std::memory_order_relaxed) >= enough || (demand_ += uses) >= enough;
  }

  // `make` returns a shared pointer, which may be null.
  template <class Make>
  const T* get(const Make& make) const {
    std::call_once(once_, [&] { value_ = make(); });
    return value_.get();
  }

 private:
  mutable std::atomic<std::int64_t> demand_{0};
  mutable std::once_flag once_;
  mutable std::shared_ptr<const T> value_;
};

}  // namespace hornbeam
