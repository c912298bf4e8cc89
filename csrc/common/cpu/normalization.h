// The formulas of common/normalization.h, for a vector of channels.
#pragma once

#include <vector>

#include "common/cpu/rows.h"
#include "common/normalization.h"

namespace pcdet3d {

template <class T>
struct NormLanes {
  using V = simd::Vec<T>;

  PCDET3D_INLINE V standardize(V value) const { return (value - mean) * inverse_std; }
  PCDET3D_INLINE V affine(V standard) const { return simd::multiply_add(standard, weight, bias); }

  PCDET3D_INLINE V activate(V standard) const {
    return simd::max(affine(standard) * slope, affine(standard));
  }

  // From the gradient of the result to g, the gradient in front of the leaky ReLU.
  PCDET3D_INLINE V through_activation(V grad, V standard) const {
    return affine(standard) > 0 ? grad : grad * slope;
  }

  // From g to the gradient of the value. It is linear, so it also takes sums over `count` values.
  PCDET3D_INLINE V through_norm(V g, V standard, T count = 1) const {
    return (g - simd::multiply_add(standard, averages[1], averages[0] * count)) *
           (weight * inverse_std);
  }

  V mean, inverse_std, weight, bias, slope, averages[2];
};

// One for each vector of channels. `averages` (2, C) is only needed for `through_norm`.
template <class T>
std::vector<NormLanes<T>> norm_lanes(const Normalization& norm, const T* averages = nullptr) {
  const int64_t channels = norm.weight.size(0);
  const T *mean = input<T>(norm.mean), *variance = input<T>(norm.variance);
  const T *weight = input<T>(norm.weight), *bias = input<T>(norm.bias);
  std::vector<NormLanes<T>> result;
  simd::for_each_vector<T>(channels, [&](int64_t c, auto n) {
    // Unused lanes must stay finite, even with eps = 0: they are summed into the scores.
    simd::Vec<T> inverse_std{};
    for (int lane = 0; lane < simd::lanes_in<T>(n); ++lane) {
      inverse_std[lane] = 1 / std::sqrt(variance[c + lane] + norm.eps);
    }
    NormLanes<T> lanes{simd::load(mean + c, n),    inverse_std,
                       simd::load(weight + c, n),  simd::load(bias + c, n),
                       simd::splat<T>(norm.slope), {}};
    for (int row = 0; averages && row < 2; ++row) {
      lanes.averages[row] = simd::load(averages + row * channels + c, n);
    }
    result.push_back(lanes);
  });
  return result;
}

}  // namespace pcdet3d
