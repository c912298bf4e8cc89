// torch's own device-wide algorithms, which the stable ABI reaches only through the dispatcher.
#pragma once

#include <array>

#include "common/tensor.h"

namespace pcdet3d {

struct Sorted {
  Tensor values, order;  // `order` is int64
};

// Ascending along the last dimension, for contiguous `keys`.
inline Sorted stable_sort(const Tensor& keys) {
  using torch::stable::detail::from, torch::stable::detail::to;
  std::array stack{from(keys), from(std::optional(true)), from(int64_t(-1)), from(false)};
  TORCH_ERROR_CODE_CHECK(
      torch_call_dispatcher("aten::sort", "stable", stack.data(), TORCH_ABI_VERSION));
  return {dense(to<Tensor>(stack[0])), dense(to<Tensor>(stack[1]))};
}

// Inclusive sums of a vector of integers, as int64.
inline Tensor running_sums(const Tensor& values) {
  using torch::stable::detail::from, torch::stable::detail::to;
  std::array stack{from(values), from(int64_t(0)), from(std::nullopt)};
  TORCH_ERROR_CODE_CHECK(
      torch_call_dispatcher("aten::cumsum", "", stack.data(), TORCH_ABI_VERSION));
  return to<Tensor>(stack[0]);
}

}  // namespace pcdet3d
