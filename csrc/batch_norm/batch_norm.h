// Batch norm with a leaky ReLU on `values` (R, C); common/normalization.h has the formulas.
// Kernels see float32 or float64 throughout, and C > 0; R may be 0.
#pragma once

#include "common/normalization.h"
#include "common/op.h"

namespace pcdet3d {

void batch_moments_kernel(const Tensor& values, const Tensor& moments);
void batch_norm_kernel(const Tensor& values, const Normalization& norm, const Tensor& result);
// Fills `sums` (2, C) with the gradients of bias and weight.
void batch_norm_sums_kernel(const Tensor& grad, const Tensor& values, const Normalization& norm,
                            const Tensor& sums);
void batch_norm_backward_kernel(const Tensor& grad, const Tensor& averages, const Tensor& values,
                                const Normalization& norm, const Tensor& grad_values);

inline Tensor checked_values(const Tensor& values) {
  Tensor result = Arguments(values).floating(values, "features", {"R", "C"}, compute_type(values));
  require(result.size(1) > 0, "features must have at least one channel");
  return result;
}

inline Tensor checked_grad(const Tensor& grad, const Tensor& values) {
  return Arguments(values).floating(grad, "grad", {values.size(0), values.size(1)},
                                    values.scalar_type());
}

inline Tensor batch_moments(Tensor values) {
  values = checked_values(values);
  Tensor moments = allocate(values, {4, values.size(1)});
  batch_moments_kernel(values, moments);
  return moments;
}

inline Tensor batch_norm(Tensor values, Tensor weight, Tensor bias, Tensor mean, Tensor variance,
                         double eps, double slope, OptionalTensor) {
  values = checked_values(values);
  const Normalization norm{weight, bias, mean, variance, eps, slope};
  Tensor result = allocate(values, {values.size(0), values.size(1)});
  batch_norm_kernel(values, norm.checked(values, values.size(1)), result);
  return result;
}

inline Tensor batch_norm_sums(Tensor grad, Tensor values, Tensor weight, Tensor bias, Tensor mean,
                              Tensor variance, double eps, double slope) {
  values = checked_values(values);
  const Normalization norm{weight, bias, mean, variance, eps, slope};
  Tensor sums = allocate(values, {2, values.size(1)});
  batch_norm_sums_kernel(checked_grad(grad, values), values, norm.checked(values, values.size(1)),
                         sums);
  return sums;
}

inline Tensor batch_norm_backward(Tensor grad, Tensor averages, Tensor values, Tensor weight,
                                  Tensor bias, Tensor mean, Tensor variance, double eps,
                                  double slope) {
  values = checked_values(values);
  const int64_t channels = values.size(1);
  averages = Arguments(values).floating(averages, "averages", {2, channels}, values.scalar_type());
  const Normalization norm{weight, bias, mean, variance, eps, slope};
  Tensor result = allocate(values, {values.size(0), channels});
  batch_norm_backward_kernel(checked_grad(grad, values), averages, values,
                             norm.checked(values, channels), result);
  return result;
}

PCDET3D_OP(batch_moments, "(Tensor values) -> Tensor")
// `count` is for the backward pass: it is given if the statistics are those of these values.
PCDET3D_OP(batch_norm, "(Tensor values, " PCDET3D_NORMALIZATION ", Tensor? count) -> Tensor")
PCDET3D_OP(batch_norm_sums, "(Tensor grad, Tensor values, " PCDET3D_NORMALIZATION ") -> Tensor")
PCDET3D_OP(batch_norm_backward,
           "(Tensor grad, Tensor averages, Tensor values, " PCDET3D_NORMALIZATION ") -> Tensor")

}  // namespace pcdet3d
