#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>

namespace hornbeam {

// Makes first touches and scattered reads of a large block cheaper, where the system allows.
// A block of which little will be touched does better with `huge` false.
void prefer_huge_pages(void* data, std::size_t bytes, bool huge = true);

// Uninitialised, cache-line aligned storage. A kernel may read or write whole vectors up to
// `slack_bytes` past the requested size, so that no loop needs a scalar tail.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  static constexpr std::size_t slack_bytes = 128;

  Buffer() = default;
  explicit Buffer(std::size_t size) { reserve(size); }

  // Makes room for `size` elements. The contents are lost if the storage has to grow.
  T* reserve(std::size_t size) {
    if (size > capacity_ || !data_) grow(size);
    return data_.get();
  }

  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  [[nodiscard]] T* data() const { return data_.get(); }
  T& operator[](std::size_t index) const { return data_.get()[index]; }

 private:
  static constexpr std::align_val_t alignment{64};

  struct Release {
    void operator()(T* data) const { ::operator delete(static_cast<void*>(data), alignment); }
  };

  [[gnu::noinline]] void grow(std::size_t size) {
    // Doubling keeps a slowly rising demand from reallocating on every call.
    const std::size_t capacity = size > 2 * capacity_ ? size : 2 * capacity_;
    data_.reset();
    data_.reset(static_cast<T*>(::operator new((capacity * sizeof(T)) + slack_bytes, alignment)));
    prefer_huge_pages(static_cast<void*>(data_.get()), size * sizeof(T));
    capacity_ = capacity;
  }

  std::unique_ptr<T, Release> data_;
  std::size_t capacity_ = 0;
};

}  // namespace hornbeam
