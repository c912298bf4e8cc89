#pragma once

#include "common/op.h"

namespace pcdet3d {

// Copies rows of `features` (B, N, C), of any dtype, to `grouped` (B, S, C); -1 gives zeros.
void group_kernel(const Tensor& features, const Tensor& indices, const Tensor& grouped);

// Fills `grad_features` (B, N, C) with the sums of the rows of `grad` (B, S, C) that name each
// point, always in the same order.
void group_backward_kernel(const Tensor& grad, const Tensor& indices, const Tensor& grad_features);

inline Tensor group(Tensor features, Tensor indices) {
  check_shape(features, "features", {"B", "N", "C"});
  const int64_t batch = features.size(0);
  indices = Arguments(features).integer(indices, "indices", {batch, "S"});
  check_count(features.size(1), "points");
  check_count(indices.size(1), "slots");
  Tensor grouped = allocate(features, {batch, indices.size(1), features.size(2)});
  if (grouped.numel() > 0) group_kernel(dense(features), indices, grouped);
  return grouped;
}

inline Tensor group_backward(Tensor grad, Tensor indices, int64_t num_points) {
  const Arguments arguments(grad);
  grad = arguments.floating(grad, "grad", {"B", "S", "C"});
  indices = arguments.integer(indices, "indices", {grad.size(0), grad.size(1)});
  check_count(num_points, "points");
  check_count(indices.size(1), "slots");
  Tensor grad_features = allocate(grad, {grad.size(0), num_points, grad.size(2)});
  if (grad_features.numel() > 0) group_backward_kernel(grad, indices, grad_features);
  return grad_features;
}

PCDET3D_OP(group, "(Tensor features, Tensor indices) -> Tensor")
PCDET3D_OP(group_backward, "(Tensor grad, Tensor indices, SymInt num_points) -> Tensor")

}  // namespace pcdet3d
