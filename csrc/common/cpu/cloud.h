// The clouds of a batch, as the searches read them.
#pragma once

#include <array>
#include <mutex>
#include <span>

#include "common/checks.h"
#include "common/cpu/parallel.h"
#include "common/cpu/simd.h"

namespace pcdet3d {

template <class T>
using Point = std::array<T, 3>;
template <class T>
using Cloud = std::span<const Point<T>>;

template <class T>
PCDET3D_INLINE bool is_finite(const Point<T>& point) {
  return (point[0] - point[0]) + (point[1] - point[1]) + (point[2] - point[2]) == 0;
}

template <class T>
class Clouds {
 public:
  Clouds(const Tensor& points, const OptionalTensor& lengths)
      : points_(input<Point<T>>(points)), lengths_(input<int64_t>(lengths)), size_(points.size(1)) {
    for (int64_t cloud = 0; lengths && cloud < lengths->numel(); ++cloud) {
      require(lengths_[cloud] >= 0 && lengths_[cloud] <= size_, "cloud ", cloud, " has length ",
              lengths_[cloud], ", but lengths must lie in [0, ", size_, "]");
    }
  }

  Cloud<T> operator[](int64_t cloud) const {
    return {points_ + cloud * size_, size_t(lengths_ ? lengths_[cloud] : size_)};
  }

 private:
  const Point<T>* points_;
  const int64_t* lengths_;
  int64_t size_;
};

template <class T>
struct Bounds {
  void include(const Point<T>& other_low, const Point<T>& other_high) {
    for (int axis = 0; axis < 3; ++axis) {
      low[axis] = std::min(low[axis], other_low[axis]);
      high[axis] = std::max(high[axis], other_high[axis]);
    }
  }

  Point<T> low{simd::kInfinity<T>, simd::kInfinity<T>, simd::kInfinity<T>};
  Point<T> high{-simd::kInfinity<T>, -simd::kInfinity<T>, -simd::kInfinity<T>};
};

// The bounds of point_at(0) ... point_at(count - 1).
template <class T, class PointAt>
Bounds<T> bounds_of(int64_t count, const PointAt& point_at) {
  Bounds<T> all;
  std::mutex mutex;
  parallel_ranges(count, grain_for(4), [&](int64_t begin, int64_t end) {
    Bounds<T> part;
    for (int64_t i = begin; i < end; ++i) part.include(point_at(i), point_at(i));
    const std::lock_guard lock(mutex);
    all.include(part.low, part.high);
  });
  return all;
}

}  // namespace pcdet3d
