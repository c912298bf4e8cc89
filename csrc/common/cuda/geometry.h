// Points, boxes, and the one expression for the distance between them.
#pragma once

#include <cmath>

#include "common/cuda/warp.h"

namespace pcdet3d {

// A point that is not finite, or lies past its cloud's length, has NaN for coordinates.
template <class T>
struct alignas(16) Point {
  __device__ static Point unusable(int index) { return {T(NAN), T(NAN), T(NAN), index}; }
  __device__ bool is_usable() const { return x == x; }

  T x, y, z;
  int index;
};

// A batch of clouds, as the caller gave it.
template <class T>
struct Clouds {
  Clouds(const Tensor& points, const OptionalTensor& lengths)
      : coordinates(input<T>(points)), lengths(input<int64_t>(lengths)), size(points.size(1)) {}

  // `index` may lie past the end.
  __device__ Point<T> at(int64_t cloud, int64_t index) const {
    const int64_t length = lengths ? lengths[cloud] : size;
    PCDET3D_DEVICE_CHECK(length >= 0 && length <= size, "a length is out of range");
    if (index < length) {
      const Point<T> point = unchecked(cloud, index);
      if (isfinite(point.x) && isfinite(point.y) && isfinite(point.z)) return point;
    }
    return Point<T>::unusable(index);
  }

  __device__ Point<T> unchecked(int64_t cloud, int index) const {
    const T* xyz = coordinates + (cloud * size + index) * 3;
    return {xyz[0], xyz[1], xyz[2], index};
  }

  const T* coordinates;
  const int64_t* lengths;
  int64_t size;
};

// These intrinsics are never contracted into an FMA, whatever the compiler's flags.
__device__ inline float squared_norm(float x, float y, float z) {
  return __fadd_rn(__fadd_rn(__fmul_rn(x, x), __fmul_rn(y, y)), __fmul_rn(z, z));
}

__device__ inline double squared_norm(double x, double y, double z) {
  return __dadd_rn(__dadd_rn(__dmul_rn(x, x), __dmul_rn(y, y)), __dmul_rn(z, z));
}

template <class T>
__device__ T squared_distance(const Point<T>& a, const Point<T>& b) {
  return squared_norm(a.x - b.x, a.y - b.y, a.z - b.z);
}

// Bounds the coordinates and the indices of some points. Rounding is monotonic, so its distances
// bound theirs exactly. fmin and fmax ignore NaN, which leaves unusable points out.
template <class T>
struct Box {
  __device__ static Box around(const Point<T>& point) { return {point, point}; }
  __device__ static Box empty() { return {Point<T>::unusable(INT32_MAX), Point<T>::unusable(0)}; }
  __device__ bool is_empty() const { return !low.is_usable(); }

  __device__ Box operator+(const Box& other) const {
    const Point<T>&a = other.low, &b = other.high;
    return {{fmin(low.x, a.x), fmin(low.y, a.y), fmin(low.z, a.z), min(low.index, a.index)},
            {fmax(high.x, b.x), fmax(high.y, b.y), fmax(high.z, b.z), max(high.index, b.index)}};
  }

  __device__ T least_squared_distance(const Point<T>& to) const {
    const auto gap = [](T low, T high, T at) { return at - fmin(fmax(at, low), high); };
    return squared_norm(gap(low.x, high.x, to.x), gap(low.y, high.y, to.y),
                        gap(low.z, high.z, to.z));
  }

  __device__ T greatest_squared_distance(const Point<T>& to) const {
    const auto reach = [](T low, T high, T at) { return fmax(at - low, high - at); };
    return squared_norm(reach(low.x, high.x, to.x), reach(low.y, high.y, to.y),
                        reach(low.z, high.z, to.z));
  }

  Point<T> low, high;
};

}  // namespace pcdet3d
