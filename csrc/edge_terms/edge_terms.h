// The per-point terms of `edge_attention`: s = [f, p weight[0]] and t = [-f, p weight[1]].
// Shapes: features f (R, F), points p (R, 3), weight (2, 3, P), terms (R, 2, F + P).
// Kernels see float32 or float64 throughout, F > 0 and P > 0; R may be 0.
#pragma once

#include "common/op.h"

namespace pcdet3d {

void edge_terms_kernel(const Tensor& features, const Tensor& points, const Tensor& weight,
                       const Tensor& terms);
void edge_terms_backward_kernel(const Tensor& grad, const Tensor& points,
                                const Tensor& grad_features, const Tensor& grad_weight);

inline void check_halves(int64_t of_features, int64_t of_points) {
  require(of_features > 0 && of_points > 0, "features and weight each need at least one channel");
}

inline Tensor edge_terms(Tensor features, Tensor points, Tensor weight) {
  const Arguments arguments(features);
  const ScalarType dtype = compute_type(features);
  features = arguments.floating(features, "features", {"R", "F"}, dtype);
  points = arguments.floating(points, "points", {features.size(0), 3}, dtype);
  weight = arguments.floating(weight, "weight", {2, 3, "P"}, dtype);
  check_halves(features.size(1), weight.size(2));
  Tensor terms = allocate(features, {features.size(0), 2, features.size(1) + weight.size(2)});
  edge_terms_kernel(features, points, weight, terms);
  return terms;
}

inline std::tuple<Tensor, Tensor> edge_terms_backward(Tensor grad, Tensor points,
                                                      int64_t feature_channels) {
  const Arguments arguments(grad);
  grad = arguments.floating(grad, "grad", {"R", 2, "C"}, compute_type(grad));
  points = arguments.floating(points, "points", {grad.size(0), 3}, grad.scalar_type());
  check_halves(feature_channels, grad.size(2) - feature_channels);
  Tensor grad_features = allocate(grad, {grad.size(0), feature_channels});
  Tensor grad_weight = allocate(grad, {2, 3, grad.size(2) - feature_channels});
  edge_terms_backward_kernel(grad, points, grad_features, grad_weight);
  return {grad_features, grad_weight};
}

PCDET3D_OP(edge_terms, "(Tensor features, Tensor points, Tensor weight) -> Tensor")
PCDET3D_OP(edge_terms_backward,
           "(Tensor grad, Tensor points, SymInt feature_channels) -> (Tensor, Tensor)")

}  // namespace pcdet3d
