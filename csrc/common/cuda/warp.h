// Exchanges within a warp. All 32 lanes must reach each of them together.
#pragma once

#include <cstring>
#include <type_traits>

#include "common/cuda/launch.h"

namespace pcdet3d {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = ~0u;

__device__ inline int lane_id() { return threadIdx.x % kWarp; }

// Bit l is set if `condition` holds in lane l.
__device__ inline unsigned lanes_where(bool condition) {
  return __ballot_sync(kAllLanes, condition);
}

__device__ inline int lowest_lane(unsigned lanes) { return __ffs(lanes) - 1; }

// The `value` of lane `source`, modulo 32.
template <class T>
__device__ T from_lane(T value, int source) {
  using Word = std::conditional_t<sizeof(T) % 8 == 0, unsigned long long, unsigned>;
  Word words[sizeof(T) / sizeof(Word)];
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (Word& word : words) word = __shfl_sync(kAllLanes, word, source);
  memcpy(&value, words, sizeof(T));
  return value;
}

// The exchange shows the compiler that all lanes agree, which spares later ones a divergence test.
__device__ inline int warp_in_block() { return from_lane(threadIdx.x / kWarp, 0); }

// Runs at least `count` warps, numbered by `warp_id`. The kernel gets `count` first.
template <class Kernel, class... Values>
void launch_warps(const Tensor& like, Kernel kernel, int64_t count, const Values&... arguments) {
  launch(like, kernel, divide_up(count, kBlock / kWarp), kBlock, count, arguments...);
}

__device__ inline int64_t warp_id() {
  return int64_t(blockIdx.x) * (kBlock / kWarp) + warp_in_block();
}

// Combines the values of each team of `lanes` adjacent lanes, a power of two.
template <class T, class Combine>
__device__ T team_reduce(T value, int lanes, Combine combine) {
  for (int step = lanes / 2; step > 0; step /= 2) {
    value = combine(value, from_lane(value, lane_id() ^ step));
  }
  return value;
}

template <class T>
__device__ T team_sum(T value, int lanes = kWarp) {
  return team_reduce(value, lanes, [](const T& a, const T& b) { return a + b; });
}

// The smallest team with a lane for each of `count` items, up to a whole warp.
inline int team_size(int64_t count) {
  int lanes = 1;
  while (lanes < count && lanes < kWarp) lanes *= 2;
  return lanes;
}

__device__ inline unsigned warp_min(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(kAllLanes, value);
#else
  return team_reduce(value, kWarp, [](unsigned a, unsigned b) { return min(a, b); });
#endif
}

}  // namespace pcdet3d
