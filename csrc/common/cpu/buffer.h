// Scratch memory.
#pragma once

#include <memory>

#include "common/memory.h"

namespace pcdet3d {

constexpr int64_t ceil_div(int64_t count, int64_t size) { return (count + size - 1) / size; }

// An array on a cache-line boundary that, unlike std::vector, is not initialised.
template <class T>
class Buffer {
 public:
  // Aligning by hand is quicker than an aligned `new`, which shows on small clouds.
  explicit Buffer(int64_t size) : bytes_(new char[size * sizeof(T) + kLine]) {
    data_ = reinterpret_cast<T*>(bytes_.get() + -reinterpret_cast<uintptr_t>(bytes_.get()) % kLine);
    prefer_huge_pages(data_, size * sizeof(T));
  }

  T* data() const { return data_; }
  T& operator[](int64_t position) const { return data_[position]; }

 private:
  static constexpr uintptr_t kLine = 64;
  std::unique_ptr<char[]> bytes_;
  T* data_;
};

}  // namespace pcdet3d
