// Scratch memory.
#pragma once

#include <memory>
#include <new>

#include "common/memory.h"

namespace pcdet3d {

constexpr int64_t ceil_div(int64_t count, int64_t size) { return (count + size - 1) / size; }

// An array on a cache-line boundary that, unlike std::vector, is not initialised.
template <class T>
class Buffer {
 public:
  explicit Buffer(int64_t size)
      : data_(static_cast<T*>(::operator new(size * sizeof(T), kAlignment))) {
    prefer_huge_pages(data(), size * sizeof(T));
  }

  T* data() const { return data_.get(); }
  T& operator[](int64_t position) const { return data()[position]; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Delete {
    void operator()(T* data) const { ::operator delete(data, kAlignment); }
  };
  std::unique_ptr<T, Delete> data_;
};

}  // namespace pcdet3d
