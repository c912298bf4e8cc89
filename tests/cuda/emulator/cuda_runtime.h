// Stands in for CUDA's header, so that a host compiler can build the real .cu files.
#pragma once

#include <math.h>

#include <bit>
#include <cstdint>
#include <functional>
#include <tuple>

// torch's headers come first: they must not see __CUDA_ARCH__.
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/headeronly/macros/Macros.h>

#define __CUDA_ARCH__ EMULATED_ARCH
#define __global__
#define __device__
#define __host__
#define __launch_bounds__(...)
#define __shared__ static  // blocks run one after the other

struct dim3 {
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};

extern dim3 threadIdx, blockIdx, blockDim;

enum cudaError_t { cudaSuccess, cudaErrorLaunchFailure };
using cudaStream_t = struct Stream*;

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

namespace emulator {

enum class Stop { kStart, kExit, kBarrier, kSyncWarp, kShuffle, kBallot, kMinimum };

cudaError_t run(const cudaLaunchConfig_t& config, const std::function<void()>& thread);
// Suspends this thread until the others of its warp, or of its block, reach the same stop.
uint64_t meet(Stop stop, int line, unsigned mask = ~0u, uint64_t value = 0, int source = 0);
// Ends the launch with an error.
void fail(const char* message);

}  // namespace emulator

const char* cudaGetErrorString(cudaError_t status);

template <class... Parameters, class... Values>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Values&... values) {
  static_assert((sizeof(Parameters) + ...) <= 4096, "the parameters are too large");
  static_assert((std::is_trivially_copyable_v<Parameters> && ...),
                "parameters are copied as bytes");
  return [&](Parameters... parameters) {
    return emulator::run(*config, [&] { kernel(parameters...); });
  }(values...);
}

#undef CUDA_KERNEL_ASSERT
#define CUDA_KERNEL_ASSERT(condition) \
  if (!(condition)) emulator::fail("device-side assert: " #condition)

#define __trap() emulator::fail("trap")
#define __syncthreads() emulator::meet(emulator::Stop::kBarrier, __LINE__)
#define __syncwarp() emulator::meet(emulator::Stop::kSyncWarp, __LINE__)
#define __shfl_sync(mask, value, source) \
  emulator::meet(emulator::Stop::kShuffle, __LINE__, mask, value, source)
#define __ballot_sync(mask, value) emulator::meet(emulator::Stop::kBallot, __LINE__, mask, value)
#if __CUDA_ARCH__ >= 800
#define __reduce_min_sync(mask, value) \
  emulator::meet(emulator::Stop::kMinimum, __LINE__, mask, value)
#endif

// Threads switch only where they meet, so a plain update is atomic.
inline void atomicMax(unsigned long long* target, unsigned long long value) {
  *target = std::max(*target, value);
}

using std::max;
using std::min;

inline int __popc(unsigned bits) { return std::popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline int __clz(unsigned bits) { return std::countl_zero(bits); }
inline int __clzll(uint64_t bits) { return std::countl_zero(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline int64_t __double_as_longlong(double value) { return std::bit_cast<int64_t>(value); }
inline double __longlong_as_double(int64_t bits) { return std::bit_cast<double>(bits); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline float rsqrt(float value) { return 1 / sqrt(value); }
inline double rsqrt(double value) { return 1 / sqrt(value); }
