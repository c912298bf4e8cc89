// The batch norm and leaky ReLU that the fused ops apply to each value v of channel c:
//   standard = (v - mean[c]) / sqrt(variance[c] + eps)
//   result = leaky_relu(standard * weight[c] + bias[c], slope)
//
// With g the gradient in front of the leaky ReLU, a backward pass has two steps. The first sums g
// and g * standard per channel, which are the gradients of bias and weight. The second takes their
// `averages` (2, C), zero if the statistics were constants, and gives the gradient of v:
//   (g - averages[0] - standard * averages[1]) * weight / sqrt(variance + eps)
//
// `moments` (4, C) holds the count, mean, biased and unbiased variance: all 0 without values.
#pragma once

#include "common/checks.h"

#define PCDET3D_NORMALIZATION \
  "Tensor weight, Tensor bias, Tensor mean, Tensor variance, float eps, float slope"

namespace pcdet3d {

struct Normalization {
  // Checked, for values of the dtype and device of `like`.
  Normalization checked(const Tensor& like, int64_t channels) const {
    require(slope >= 0 && slope <= 1, "negative_slope must lie in [0, 1], but is ", slope);
    const auto vector = [&](const Tensor& tensor, const char* name) {
      return Arguments(like).floating(tensor, name, {channels}, like.scalar_type());
    };
    return {vector(weight, "weight"),
            vector(bias, "bias"),
            vector(mean, "mean"),
            vector(variance, "variance"),
            eps,
            slope};
  }

  Tensor weight, bias, mean, variance;  // (C,)
  double eps, slope;
};

}  // namespace pcdet3d
