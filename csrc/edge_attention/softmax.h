// A softmax over the slots of one point, and its backward pass.
#pragma once

#include "common/cpu/rows.h"

namespace pcdet3d::simd {

// e^x for x <= 0. In float32 it is 0 below -60, which keeps denormals out of later products.
template <class V>
PCDET3D_INLINE V exp_of_negative(V x) {
  if constexpr (std::is_same_v<Lane<V>, double>) {
    for (int lane = 0; lane < kLanes<double>; ++lane) x[lane] = std::exp(x[lane]);
    return x;
  } else {
    constexpr float kRound = 0x1.8p23f;  // adding it leaves the nearest integer in the low bits
    const V rounded = multiply_add(x, splat(1.44269504f), splat(kRound)), twos = rounded - kRound;
    // ln 2 in two parts, the first with an exact product
    const V rest = multiply_add(twos, splat(2.12194440e-4f), x - twos * 0.693359375f);
    V series = splat(1.0f / 720);
    for (const float factor : {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f}) {
      series = multiply_add(series, rest, splat(factor));
    }
    const V power = V((Vec<uint32_t>(rounded) + 127) << 23);
    return x < -60 ? 0 : series * power;
  }
}

// `scores` holds `vectors` whole vectors, with minus infinity where there is no edge.
template <class T>
PCDET3D_INLINE void softmax(T* scores, int64_t vectors) {
  Vec<T> top = splat(std::numeric_limits<T>::lowest()), total{};
  for (int64_t v = 0; v < vectors; ++v) top = max(top, load(scores + v * kLanes<T>));
  top = reduce(top, kMax);
  for (int64_t v = 0; v < vectors; ++v) {
    const Vec<T> weight = exp_of_negative(load(scores + v * kLanes<T>) - top);
    store(scores + v * kLanes<T>, weight);
    total += weight;
  }
  const Vec<T> scale = 1 / max(splat<T>(0.5), reduce(total, kSum));  // 0 only without edges
  for (int64_t v = 0; v < vectors; ++v) {
    store(scores + v * kLanes<T>, load(scores + v * kLanes<T>) * scale);
  }
}

// From the gradients of k `attention` weights to those of their scores.
template <class T>
PCDET3D_INLINE void softmax_backward(const T* attention, const T* grad, int64_t k, T* grad_scores) {
  Vec<T> expected{};
  for_each_vector<T>(k, [&](int64_t j, auto n) {
    expected = multiply_add(load(attention + j, n), load(grad + j, n), expected);
  });
  expected = reduce(expected, kSum);
  for_each_vector<T>(k, [&](int64_t j, auto n) {
    store(grad_scores + j, load(attention + j, n) * (load(grad + j, n) - expected), n);
  });
}

}  // namespace pcdet3d::simd
