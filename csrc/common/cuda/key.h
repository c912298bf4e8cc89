// Keys that order points by a distance, then by index, which is how every tie is broken.
#pragma once

#include "common/cuda/warp.h"

namespace pcdet3d {

// One unsigned number, most significant word first. The last word is the index.
template <int Words>
struct Key {
  // Above all other keys. Its index is -1.
  __device__ static Key none() {
    Key key;
    for (unsigned& word : key.words) word = ~0u;
    return key;
  }

  __device__ int index() const { return words[Words - 1]; }

  __device__ bool operator<(const Key& other) const {
    if constexpr (Words > 1) {
      if (Words == 2 || head() != other.head()) return head() < other.head();
    }
    return words[Words - 1] < other.words[Words - 1];
  }

  __device__ uint64_t head() const { return uint64_t(words[0]) << 32 | words[1]; }

  unsigned words[Words];
};

template <class T>
using DistanceKey = Key<sizeof(T) / 4 + 1>;

// The bits of non-negative floats are ordered like their values.
__device__ inline Key<2> distance_key(float distance, int index) {
  return {{__float_as_uint(distance), unsigned(index)}};
}

__device__ inline Key<3> distance_key(double distance, int index) {
  const uint64_t bits = __double_as_longlong(distance);
  return {{unsigned(bits >> 32), unsigned(bits), unsigned(index)}};
}

__device__ inline float distance_of(const Key<2>& key) { return __uint_as_float(key.words[0]); }
__device__ inline double distance_of(const Key<3>& key) { return __longlong_as_double(key.head()); }

template <int Words>
__device__ Key<Words> lower(Key<Words> a, Key<Words> b) {
  return b < a ? b : a;
}

template <int Words>
__device__ Key<Words> warp_min(Key<Words> key) {
  bool tied = true;
#pragma unroll
  for (unsigned& word : key.words) {
    const unsigned lowest = warp_min(tied ? word : ~0u);
    tied &= word == lowest;
    word = lowest;
  }
  return key;
}

}  // namespace pcdet3d
