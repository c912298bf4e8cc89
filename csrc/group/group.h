#pragma once

#include "common/op.h"

namespace pcdet3d {

// Copies rows of `features` (B, N, C), of any dtype, to `grouped` (B, ..., C) by `indices`
// (B, ...); -1 gives zeros.
void group_kernel(const Tensor& features, const Tensor& indices, const Tensor& grouped);

// Fills `grad_features` (B, N, C) with the sums of the rows of `grad` (B, S, C) that name each
// point, always in the same order.
void group_backward_kernel(const Tensor& grad, const Tensor& indices, const Tensor& grad_features);

inline Tensor checked_group_indices(const Tensor& rows, const Tensor& indices) {
  require(rows.dim() > 0 && indices.dim() > 0 && indices.size(0) == rows.size(0),
          "indices must have shape (B, ...), with the same B as the features");
  check_count(indices.numel() / std::max<int64_t>(indices.size(0), 1), "slots");
  return Arguments(rows).integer(indices, "indices", {});
}

inline Tensor group(Tensor features, Tensor indices) {
  check_shape(features, "features", {"B", "N", "C"});
  check_count(features.size(1), "points");
  indices = checked_group_indices(features, indices);
  std::vector<int64_t> shape = indices.sizes().vec();
  shape.push_back(features.size(2));
  Tensor grouped = allocate(features, shape);
  if (grouped.numel() > 0) group_kernel(dense(features), indices, grouped);
  return grouped;
}

inline Tensor group_backward(Tensor grad, Tensor indices, int64_t num_points) {
  check_count(num_points, "points");
  indices = checked_group_indices(grad, indices);
  require(grad.sizes().slice(0, grad.dim() - 1).equals(indices.sizes()),
          "grad must have the shape of the indices, and then channels");
  grad = Arguments(grad).floating(grad, "grad", {});
  const int64_t batch = grad.size(0), channels = grad.size(grad.dim() - 1);
  Tensor grad_features = allocate(grad, {batch, num_points, channels});
  if (grad_features.numel() == 0) return grad_features;
  const int64_t slots = indices.numel() / batch;
  group_backward_kernel(torch::stable::view(grad, {batch, slots, channels}),
                        torch::stable::view(indices, {batch, slots}), grad_features);
  return grad_features;
}

PCDET3D_OP(group, "(Tensor features, Tensor indices) -> Tensor")
PCDET3D_OP(group_backward, "(Tensor grad, Tensor indices, SymInt num_points) -> Tensor")

}  // namespace pcdet3d
