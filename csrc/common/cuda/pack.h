// Rows of channels, which a thread reads and writes V at a time: 16 bytes where they allow it.
#pragma once

#include "common/cuda/launch.h"
#include "common/dispatch.h"

namespace pcdet3d {

template <class T, int V>
struct Values {
  __device__ T& operator[](int channel) { return items[channel]; }
  __device__ const T& operator[](int channel) const { return items[channel]; }

  __device__ Values& operator+=(const Values& other) {
#pragma unroll
    for (int c = 0; c < V; ++c) items[c] = items[c] + other[c];
    return *this;
  }

  T items[V];
};

template <class T, int V>
struct alignas(V * sizeof(T)) Pack {
  T items[V];
};

template <class As, int V, class T>
__device__ Values<As, V> load(const T* source) {
  const Pack<T, V> pack = *reinterpret_cast<const Pack<T, V>*>(source);
  Values<As, V> values;
#pragma unroll
  for (int c = 0; c < V; ++c) values[c] = pack.items[c];
  return values;
}

template <class T, class From, int V>
__device__ void store(T* target, const Values<From, V>& values) {
  Pack<T, V> pack;
#pragma unroll
  for (int c = 0; c < V; ++c) pack.items[c] = T(values[c]);
  *reinterpret_cast<Pack<T, V>*>(target) = pack;
}

// Where the `item`-th pack of a tensor starts.
struct Place {
  int64_t row, channel;
};

template <int V>
__device__ Place place_of(int64_t item, int64_t channels) {
  const int64_t packs = channels / V, row = item / packs;
  return {row, (item - row * packs) * V};
}

// Calls `body<T, V>()` with the widest V that divides `channels`. `dense` has aligned the tensors.
template <class T, class Body>
void dispatch_width(int64_t channels, Body&& body) {
  constexpr int kWidest = 16 / sizeof(T);
  if (channels % kWidest == 0) {
    body.template operator()<T, kWidest>();
  } else {
    body.template operator()<T, 1>();
  }
}

// The same, with T and the channels taken from `rows`, which is float32 or float64.
template <class Body>
void dispatch_real_packs(const Tensor& rows, Body&& body) {
  dispatch_real(rows, [&]<class T>() { dispatch_width<T>(rows.size(rows.dim() - 1), body); });
}

// The same, for any floating type.
template <class Body>
void dispatch_floating_packs(const Tensor& rows, Body&& body) {
  dispatch_floating(rows, [&]<class T>() { dispatch_width<T>(rows.size(rows.dim() - 1), body); });
}

}  // namespace pcdet3d
