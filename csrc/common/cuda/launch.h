// Kernel launches, scratch memory and device-side checks.
#pragma once

#include <cuda_runtime.h>
#include <torch/headeronly/macros/Macros.h>

#include <memory>

#include "common/checks.h"
#include "common/cuda/launch_advice.h"

// Unlike `assert`, torch's macro stays on under NDEBUG. The trap tells the compiler that the call
// does not return, so it keeps no registers for afterwards.
#define PCDET3D_DEVICE_CHECK(condition, message) \
  if (!(condition)) {                            \
    CUDA_KERNEL_ASSERT(!"pcdet3d: " message);    \
    __trap();                                    \
  }

namespace pcdet3d {

constexpr int kBlock = 256;

__host__ __device__ constexpr int64_t divide_up(int64_t count, int64_t size) {
  return (count + size - 1) / size;
}

// Runs `kernel` on the device of `like`, in torch's current stream. Grids have one dimension, since
// the others stop at 65,535.
template <class... Parameters, class... Values>
void launch(const Tensor& like, void (*kernel)(Parameters...), int64_t blocks, int threads,
            const Values&... arguments) {
  if (blocks == 0) return;
  require(blocks <= INT32_MAX, "the tensors are too large for one CUDA launch: split the batch");
  CUDAGuardHandle handle;
  TORCH_ERROR_CODE_CHECK(aoti_torch_create_cuda_guard(like.get_device_index(), &handle));
  const std::unique_ptr<CUDAGuardOpaque, AOTITorchError (*)(CUDAGuardHandle)> guard(
      handle, aoti_torch_delete_cuda_guard);
  void* stream;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(like.get_device_index(), &stream));
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(blocks);
  config.blockDim = dim3(threads);
  config.stream = static_cast<cudaStream_t>(stream);
  const cudaError_t status = cudaLaunchKernelEx(&config, kernel, arguments...);
  require<std::runtime_error>(status == cudaSuccess,
                              "a CUDA launch failed: ", cudaGetErrorString(status),
                              launch_advice(status));
}

// Runs at least `count` threads. The kernel gets `count` as its first argument.
template <class Kernel, class... Values>
void launch_threads(const Tensor& like, Kernel kernel, int64_t count, const Values&... arguments) {
  launch(like, kernel, divide_up(count, kBlock), kBlock, count, arguments...);
}

__device__ inline int64_t thread_id() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

// Uninitialised memory from torch's allocator, which lets it go out of scope while kernels in the
// current stream still use it.
template <class T>
class Scratch {
 public:
  Scratch(const Tensor& like, int64_t count)
      : bytes_(allocate(like, {count * int64_t(sizeof(T))}, ScalarType::Byte)) {}

  T* data() const { return output<T>(bytes_); }

 private:
  Tensor bytes_;
};

// Whether `index` names one of `size` points, and is not the -1 of an empty slot.
__device__ inline bool is_filled(int64_t index, int64_t size) {
  PCDET3D_DEVICE_CHECK(index >= -1 && index < size, "an index is out of range");
  return index >= 0;
}

// The first position in [begin, end) where `holds` is false; it must be true only before that.
template <class Index, class Predicate>
__device__ Index first_failing(Index begin, Index end, Predicate holds) {
  while (begin < end) {
    const Index middle = begin + (end - begin) / 2;
    if (holds(middle)) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

}  // namespace pcdet3d
