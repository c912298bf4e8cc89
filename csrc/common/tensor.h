// Allocation, conversion and data access on top of torch's stable ABI.
#pragma once

#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "common/memory.h"

namespace pcdet3d {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using Shape = torch::headeronly::IntHeaderOnlyArrayRef;
using OptionalTensor = std::optional<Tensor>;

// An uninitialised contiguous tensor on the device of `like`. The C call takes a third of the time
// of `new_empty`, which shows on small clouds.
inline Tensor allocate(const Tensor& like, Shape shape, ScalarType dtype) {
  const int64_t dims = shape.size();
  std::vector<int64_t> strides(dims);
  for (int64_t dim = dims - 1, stride = 1; dim >= 0; --dim) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  int32_t device_type;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_device_type(like.get(), &device_type));
  const auto dtype_code = torch::stable::detail::to<int32_t>(torch::stable::detail::from(dtype));
  AtenTensorHandle handle;
  TORCH_ERROR_CODE_CHECK(aoti_torch_empty_strided(dims, shape.data(), strides.data(), dtype_code,
                                                  device_type, like.get_device_index(), &handle));
  Tensor result(handle);
  if (result.is_cpu()) prefer_huge_pages(result.data_ptr(), result.numel() * result.element_size());
  return result;
}

inline Tensor allocate(const Tensor& like, Shape shape) {
  return allocate(like, shape, like.scalar_type());
}

inline Tensor dense(const Tensor& tensor) {
#ifdef USE_CUDA
  // CUDA kernels read 16 bytes at a time, but a view may start anywhere in its storage.
  if (tensor.is_contiguous() && reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % 16 != 0) {
    return torch::stable::clone(tensor);
  }
#endif
  return tensor.is_contiguous() ? tensor : torch::stable::contiguous(tensor);
}

inline Tensor dense(const Tensor& tensor, ScalarType dtype) {
  return dense(tensor.scalar_type() == dtype ? tensor : torch::stable::to(tensor, dtype));
}

// The type in which values of `tensor` are searched and summed.
inline ScalarType compute_type(const Tensor& tensor) {
  return tensor.scalar_type() == ScalarType::Double ? ScalarType::Double : ScalarType::Float;
}

template <class T>
const T* input(const Tensor& tensor) {
  return static_cast<const T*>(tensor.const_data_ptr());
}

template <class T>
const T* input(const OptionalTensor& tensor) {
  return tensor ? input<T>(*tensor) : nullptr;
}

template <class T>
T* output(const Tensor& tensor) {
  return static_cast<T*>(tensor.mutable_data_ptr());
}

}  // namespace pcdet3d
