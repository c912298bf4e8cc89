// Rows of channels, a vector at a time.
#pragma once

#include "common/cpu/simd.h"
#include "common/dispatch.h"

namespace pcdet3d::simd {

// Calls body(first channel, count), where count is AllLanes but for a last, shorter vector.
template <class T, class Body>
PCDET3D_INLINE void for_each_vector(int64_t channels, Body&& body) {
  int64_t first = 0;
  for (; first + kLanes<T> <= channels; first += kLanes<T>) body(first, AllLanes());
  if (first < channels) body(first, int(channels - first));
}

template <class T>
constexpr int lanes_in(AllLanes) {
  return kLanes<T>;
}

template <class T>
constexpr int lanes_in(int count) {
  return count;
}

// `load` and `store` between vectors of T and memory of a narrower type.
template <class T, class Stored, class Count>
PCDET3D_INLINE Vec<T> load_as(const Stored* source, Count count) {
  if constexpr (std::is_same_v<T, Stored>) {
    return load(source, count);
  } else {
    T values[kLanes<T>] = {};
    for (int lane = 0; lane < lanes_in<T>(count); ++lane) values[lane] = T(source[lane]);
    return load(values);
  }
}

template <class Stored, class V, class Count>
PCDET3D_INLINE void store_as(Stored* target, V values, Count count) {
  if constexpr (std::is_same_v<Lane<V>, Stored>) {
    store(target, values, count);
  } else {
    for (int lane = 0; lane < lanes_in<Lane<V>>(count); ++lane) target[lane] = Stored(values[lane]);
  }
}

}  // namespace pcdet3d::simd
