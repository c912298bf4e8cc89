// From a run-time dtype to a template argument: `dispatch_real(tensor, [&]<class T>() {...})`.
#pragma once

#include <torch/headeronly/util/BFloat16.h>
#include <torch/headeronly/util/Half.h>

#include <type_traits>

#include "common/tensor.h"

namespace pcdet3d {

// The type in which values stored as `Stored` are summed.
template <class Stored>
using Compute = std::conditional_t<std::is_same_v<Stored, double>, double, float>;

// For a tensor known to be float32 or float64.
template <class Body>
auto dispatch_real(const Tensor& tensor, Body&& body) {
  if (tensor.scalar_type() == ScalarType::Double) return body.template operator()<double>();
  return body.template operator()<float>();
}

// For a tensor known to be float16, bfloat16, float32 or float64.
template <class Body>
auto dispatch_floating(const Tensor& tensor, Body&& body) {
  switch (tensor.scalar_type()) {
    case ScalarType::Half:
      return body.template operator()<torch::headeronly::Half>();
    case ScalarType::BFloat16:
      return body.template operator()<torch::headeronly::BFloat16>();
    default:
      return dispatch_real(tensor, body);
  }
}

}  // namespace pcdet3d
