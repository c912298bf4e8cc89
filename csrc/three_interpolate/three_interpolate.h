#pragma once

#include "common/op.h"

namespace pcdet3d {

// Shapes: features (B, N, C), result and grad (B, M, C), all of one dtype; indices (B, M, K);
// weights (B, M, K) of that dtype's compute type. An empty slot counts for nothing, whatever its
// weight, and its weight's gradient is zero.
void three_interpolate_kernel(const Tensor& features, const Tensor& indices, const Tensor& weights,
                              const Tensor& result);
void three_interpolate_grad_features_kernel(const Tensor& grad, const Tensor& indices,
                                            const Tensor& weights, const Tensor& grad_features);
void three_interpolate_grad_weights_kernel(const Tensor& grad, const Tensor& features,
                                           const Tensor& indices, const Tensor& grad_weights);

inline Tensor three_interpolate(Tensor features, Tensor indices, Tensor weights) {
  const Arguments arguments(features);
  features = arguments.floating(features, "features", {"B", "N", "C"});
  const int64_t batch = features.size(0);
  indices = arguments.integer(indices, "indices", {batch, "M", "K"});
  const int64_t rows = indices.size(1), k = indices.size(2);
  weights = arguments.floating(weights, "weights", {batch, rows, k}, compute_type(features));
  check_count(features.size(1), "points");
  check_count(rows * k, "slots");
  Tensor result = allocate(features, {batch, rows, features.size(2)});
  if (result.numel() > 0) three_interpolate_kernel(features, indices, weights, result);
  return result;
}

inline Tensor three_interpolate_grad_features(Tensor grad, Tensor indices, Tensor weights,
                                              int64_t num_points) {
  const Arguments arguments(grad);
  grad = arguments.floating(grad, "grad", {"B", "M", "C"});
  const int64_t batch = grad.size(0), rows = grad.size(1);
  indices = arguments.integer(indices, "indices", {batch, rows, "K"});
  const int64_t k = indices.size(2);
  weights = arguments.floating(weights, "weights", {batch, rows, k}, compute_type(grad));
  check_count(num_points, "points");
  check_count(rows * k, "slots");
  Tensor result = allocate(grad, {batch, num_points, grad.size(2)});
  if (result.numel() > 0) three_interpolate_grad_features_kernel(grad, indices, weights, result);
  return result;
}

inline Tensor three_interpolate_grad_weights(Tensor grad, Tensor features, Tensor indices) {
  const Arguments arguments(grad);
  grad = arguments.floating(grad, "grad", {"B", "M", "C"});
  const int64_t batch = grad.size(0), rows = grad.size(1);
  features =
      arguments.floating(features, "features", {batch, "N", grad.size(2)}, grad.scalar_type());
  indices = arguments.integer(indices, "indices", {batch, rows, "K"});
  Tensor result = allocate(grad, {batch, rows, indices.size(2)}, compute_type(grad));
  if (result.numel() > 0) three_interpolate_grad_weights_kernel(grad, features, indices, result);
  return result;
}

PCDET3D_OP(three_interpolate, "(Tensor features, Tensor indices, Tensor weights) -> Tensor")
PCDET3D_OP(three_interpolate_grad_features,
           "(Tensor grad, Tensor indices, Tensor weights, SymInt num_points) -> Tensor")
PCDET3D_OP(three_interpolate_grad_weights,
           "(Tensor grad, Tensor features, Tensor indices) -> Tensor")

}  // namespace pcdet3d
