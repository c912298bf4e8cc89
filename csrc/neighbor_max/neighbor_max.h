#pragma once

#include "common/inverse.h"
#include "common/op.h"

namespace pcdet3d {

// Fills `maxima` (B, M, C) from `features` (B, N, C) and `indices` (B, M, K), and `winners`
// (B, M, C) int16 with the first of the K slots that holds each. NaN beats every number. A row of
// empty slots gives 0 and -1.
void neighbor_max_kernel(const Tensor& features, const Tensor& indices, const Tensor& maxima,
                         const Tensor& winners);

// Fills `grad_features` (B, N, C) from `grad` (B, M, C); slot m * k + j is neighbour j of row m.
void neighbor_max_backward_kernel(const Tensor& grad, const Tensor& winners, const Inverse& inverse,
                                  int64_t k, const Tensor& grad_features);

inline void check_neighbor_count(int64_t k) {
  require(k >= 1 && k <= INT16_MAX, "neighbor_max takes 1 to ", INT16_MAX,
          " neighbours a point, but got ", k);
}

inline std::tuple<Tensor, Tensor> neighbor_max(Tensor features, Tensor indices, OptionalTensor,
                                               OptionalTensor) {
  const Arguments arguments(features);
  features = arguments.floating(features, "features", {"B", "N", "C"});
  const int64_t batch = features.size(0), channels = features.size(2);
  indices = arguments.integer(indices, "indices", {batch, "M", "K"});
  const int64_t rows = indices.size(1);
  check_neighbor_count(indices.size(2));
  check_count(features.size(1), "points");
  check_count(rows * indices.size(2), "slots");
  Tensor maxima = allocate(features, {batch, rows, channels});
  Tensor winners = allocate(features, {batch, rows, channels}, ScalarType::Short);
  if (maxima.numel() > 0) neighbor_max_kernel(features, indices, maxima, winners);
  return {maxima, winners};
}

inline Tensor neighbor_max_backward(Tensor grad, Tensor winners, Tensor offsets, Tensor slots,
                                    int64_t num_points, int64_t k) {
  const Arguments arguments(grad);
  grad = arguments.floating(grad, "grad", {"B", "M", "C"});
  const int64_t batch = grad.size(0), rows = grad.size(1), channels = grad.size(2);
  winners = arguments.integer(winners, "winners", {batch, rows, channels}, ScalarType::Short);
  check_neighbor_count(k);
  check_count(num_points, "points");
  const Inverse inverse = Inverse{offsets, slots}.checked(grad, num_points, rows * k);
  Tensor result = allocate(grad, {batch, num_points, channels});
  if (result.numel() > 0) neighbor_max_backward_kernel(grad, winners, inverse, k, result);
  return result;
}

// The forward op only hands `offsets` and `slots` on to its backward pass.
PCDET3D_OP(neighbor_max,
           "(Tensor features, Tensor indices, Tensor? offsets, Tensor? slots) -> (Tensor, Tensor)")
PCDET3D_OP(neighbor_max_backward,
           "(Tensor grad, Tensor winners, Tensor offsets, Tensor slots, SymInt num_points,"
           " SymInt k) -> Tensor")

}  // namespace pcdet3d
