#pragma once

#include "common/op.h"

namespace pcdet3d {

// Fills `order` (B, N) with the permutation in which the back end's spatial index holds the points.
// Non-finite points come last.
void spatial_order_kernel(const Tensor& points, const Tensor& order);

inline Tensor spatial_order(Tensor points) {
  points = Arguments(points).points(points, "points", "B", compute_type(points));
  Tensor order = allocate(points, {points.size(0), points.size(1)}, ScalarType::Long);
  if (order.numel() > 0) spatial_order_kernel(points, order);
  return order;
}

PCDET3D_OP(spatial_order, "(Tensor points) -> Tensor")

}  // namespace pcdet3d
