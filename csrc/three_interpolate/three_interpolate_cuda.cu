#include "common/cuda/neighbors.h"
#include "common/cuda/segments.h"
#include "common/cuda/warp.h"
#include "three_interpolate/three_interpolate.h"

namespace pcdet3d {
namespace {

template <class T, int V>
__global__ void __launch_bounds__(kBlock)
    interpolate(int64_t packs, const T* features, Neighbors neighbors, const Compute<T>* weights,
                int64_t channels, T* result) {
  if (thread_id() >= packs) return;
  const auto [row, channel] = place_of<V>(thread_id(), channels);
  const auto points = neighbors.of(row);
  Values<Compute<T>, V> sum{};
  for (int j = 0; j < neighbors.k; ++j) {
    const int64_t point = points[j];
    if (point < 0) continue;
    const auto values = load<Compute<T>, V>(features + point * channels + channel);
    const Compute<T> weight = weights[row * neighbors.k + j];
#pragma unroll
    for (int c = 0; c < V; ++c) sum[c] += weight * values[c];
  }
  store(result + thread_id() * V, sum);
}

// A team of `lanes` threads for each slot.
template <class T, int V>
__global__ void __launch_bounds__(kBlock)
    dot_rows(int64_t threads, int lanes, const T* grad, const T* features, Neighbors neighbors,
             int64_t channels, Compute<T>* dots) {
  const bool exists = thread_id() < threads;
  const int64_t slot = thread_id() / lanes, row = slot / neighbors.k;
  const int64_t point = exists ? neighbors.of(row)[slot - row * neighbors.k] : -1;
  const int lane = threadIdx.x % lanes;
  Compute<T> dot = 0;
  for (int64_t channel = lane * V; point >= 0 && channel < channels; channel += lanes * V) {
    const auto grads = load<Compute<T>, V>(grad + row * channels + channel);
    const auto values = load<Compute<T>, V>(features + point * channels + channel);
#pragma unroll
    for (int c = 0; c < V; ++c) dot += grads[c] * values[c];
  }
  dot = team_sum(dot, lanes);
  if (exists && lane == 0) dots[slot] = dot;
}

}  // namespace

void three_interpolate_kernel(const Tensor& features, const Tensor& indices, const Tensor& weights,
                              const Tensor& result) {
  dispatch_floating_packs(features, [&]<class T, int V>() {
    launch_threads(result, interpolate<T, V>, result.numel() / V, input<T>(features),
                   Neighbors(indices, features.size(1)), input<Compute<T>>(weights),
                   features.size(2), output<T>(result));
  });
}

void three_interpolate_grad_features_kernel(const Tensor& grad, const Tensor& indices,
                                            const Tensor& weights, const Tensor& grad_features) {
  scatter_rows(grad, indices, weights, grad_features);
}

void three_interpolate_grad_weights_kernel(const Tensor& grad, const Tensor& features,
                                           const Tensor& indices, const Tensor& grad_weights) {
  dispatch_floating_packs(grad, [&]<class T, int V>() {
    const int lanes = team_size(grad.size(2) / V);
    launch_threads(grad, dot_rows<T, V>, indices.numel() * lanes, lanes, input<T>(grad),
                   input<T>(features), Neighbors(indices, features.size(1)), grad.size(2),
                   output<Compute<T>>(grad_weights));
  });
}

}  // namespace pcdet3d
