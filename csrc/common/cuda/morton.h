// Morton order without Morton codes. Codes need a grid, and one far outlier would squeeze a whole
// cloud into one of its cells. Comparing the floats is like having codes of unlimited length.
#pragma once

#include "common/cuda/geometry.h"

namespace pcdet3d {

// Grows with the place value of the highest binary digit in which a and b differ; 0 if none does.
template <class T>
__device__ int highest_difference(T a, T b) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr int kSign = 8 * sizeof(T) - 1, kFraction = sizeof(T) == 4 ? 23 : 52;
  const T larger = fmax(fabs(a), fabs(b));
  Bits a_bits, b_bits, larger_bits;
  memcpy(&a_bits, &a, sizeof(T));
  memcpy(&b_bits, &b, sizeof(T));
  memcpy(&larger_bits, &larger, sizeof(T));
  const Bits differing = a_bits ^ b_bits;
  const int bit = kSign - (sizeof(T) == 4 ? __clz(differing) : __clzll(differing));
  const int place = max(int(larger_bits >> kFraction), 1) + min(bit, kFraction);
  return differing == 0 ? 0 : bit == kSign ? INT32_MAX : place;
}

template <class T>
__device__ bool precedes(const Point<T>& a, const Point<T>& b) {
  if (a.is_usable() != b.is_usable()) return a.is_usable();
  const int x = highest_difference(a.x, b.x), y = highest_difference(a.y, b.y),
            z = highest_difference(a.z, b.z);
  if (!a.is_usable() || (x | y | z) == 0) return a.index < b.index;
  return x >= y && x >= z ? a.x < b.x : y >= z ? a.y < b.y : a.z < b.z;
}

}  // namespace pcdet3d
