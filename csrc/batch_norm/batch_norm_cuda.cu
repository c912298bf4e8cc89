#include "batch_norm/batch_norm.h"
#include "common/cuda/columns.h"
#include "common/cuda/normalization.h"

namespace pcdet3d {
namespace {

template <class T, int V>
struct ValueMoments {
  __device__ Values<Moments, V> operator()(const Stripe& stripe) const {
    RunningMoments<T, V> moments;
#pragma unroll 4
    for (int64_t row = stripe.first; row < stripe.end; row += stripe.step) {
      moments.add(load<T, V>(values + row * channels + stripe.channel));
    }
    return moments.totals();
  }

  const T* values;
  int64_t channels;
};

template <class T, int V>
struct ParameterGradients {
  __device__ Values<Sums<2>, V> operator()(const Stripe& stripe) const {
    const Normalizer<T, V> normalizer(norm, stripe.channel);
    Values<T, V> bias{}, weight{};
#pragma unroll 2
    for (int64_t row = stripe.first; row < stripe.end; row += stripe.step) {
      const int64_t at = row * norm.channels + stripe.channel;
      const Values<T, V> value = load<T, V>(values + at), grads = load<T, V>(grad + at);
#pragma unroll
      for (int c = 0; c < V; ++c) {
        const T inner = normalizer.inner_grad(c, value[c], grads[c]);
        bias[c] += inner;
        weight[c] += inner * normalizer.standard(c, value[c]);
      }
    }
    return sums_of(bias, weight);
  }

  const T *grad, *values;
  NormParameters<T> norm;
};

// The results or, given `grad`, the gradients of the values. A thread keeps to the same channels.
template <class T, int V>
__global__ void __launch_bounds__(kBlock)
    normalize_rows(int64_t threads, const T* __restrict__ grad, const T* __restrict__ values,
                   NormParameters<T> norm, int64_t count, T* __restrict__ result) {
  if (thread_id() >= threads) return;
  const Normalizer<T, V> normalizer(norm, place_of<V>(thread_id(), norm.channels).channel);
  for (int64_t at = thread_id() * V; at < count; at += threads * V) {
    Values<T, V> value = load<T, V>(values + at);
    const Values<T, V> grads = grad ? load<T, V>(grad + at) : value;
#pragma unroll
    for (int c = 0; c < V; ++c) {
      value[c] =
          grad ? normalizer.value_grad(c, value[c], grads[c]) : normalizer.result(c, value[c]);
    }
    store(result + at, value);
  }
}

void normalize(const OptionalTensor& grad, const OptionalTensor& averages, const Tensor& values,
               const Normalization& norm, const Tensor& result) {
  constexpr int kRowsPerThread = 4;  // to spread the cost of loading the parameters
  dispatch_real_packs(values, [&]<class T, int V>() {
    const int64_t threads = divide_up(values.size(0), kRowsPerThread) * (values.size(1) / V);
    launch_threads(values, normalize_rows<T, V>, threads, input<T>(grad), input<T>(values),
                   NormParameters<T>(norm, averages), values.numel(), output<T>(result));
  });
}

}  // namespace

void batch_moments_kernel(const Tensor& values, const Tensor& moments) {
  dispatch_real_packs(values, [&]<class T, int V>() {
    const ValueMoments<T, V> source{input<T>(values), values.size(1)};
    total_columns<Moments, T, V>(source, values.size(0), moments);
  });
}

void batch_norm_kernel(const Tensor& values, const Normalization& norm, const Tensor& result) {
  normalize(std::nullopt, std::nullopt, values, norm, result);
}

void batch_norm_sums_kernel(const Tensor& grad, const Tensor& values, const Normalization& norm,
                            const Tensor& sums) {
  dispatch_real_packs(values, [&]<class T, int V>() {
    const ParameterGradients<T, V> source{input<T>(grad), input<T>(values),
                                          NormParameters<T>(norm)};
    total_columns<Sums<2>, T, V>(source, values.size(0), sums);
  });
}

void batch_norm_backward_kernel(const Tensor& grad, const Tensor& averages, const Tensor& values,
                                const Normalization& norm, const Tensor& grad_values) {
  normalize(grad, averages, values, norm, grad_values);
}

}  // namespace pcdet3d
