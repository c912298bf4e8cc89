#include "common/cuda/neighbors.h"
#include "common/cuda/segments.h"
#include "neighbor_max/neighbor_max.h"

namespace pcdet3d {
namespace {

template <class T, int V>
__global__ void __launch_bounds__(kBlock)
    find_maxima(int64_t packs, const T* features, Neighbors neighbors, int64_t channels, T* maxima,
                int16_t* winners) {
  if (thread_id() >= packs) return;
  const auto [row, channel] = place_of<V>(thread_id(), channels);
  const auto points = neighbors.of(row);
  Values<Compute<T>, V> best{};
  Values<int, V> winner;
#pragma unroll
  for (int c = 0; c < V; ++c) winner[c] = -1;
  for (int j = 0; j < neighbors.k; ++j) {
    const int64_t point = points[j];
    if (point < 0) continue;
    const auto values = load<Compute<T>, V>(features + point * channels + channel);
#pragma unroll
    for (int c = 0; c < V; ++c) {
      const bool wins = winner[c] < 0 || (!(values[c] <= best[c]) && !isnan(best[c]));
      if (wins) best[c] = values[c], winner[c] = j;
    }
  }
  store(maxima + thread_id() * V, best);
  store(winners + thread_id() * V, winner);
}

template <class T, int V>
struct WonGradients {
  using Sum = Values<Compute<T>, V>;

  __device__ Sum sum(const Segment<int32_t>& segment) const {
    Sum sum{};
    for (int item = 0; item < segment.size; ++item) {
      const int slot = segment.slot(item);
      const int64_t at = (segment.cloud * num_rows + slot / k) * channels + segment.channel;
      const auto winner = load<int, V>(winners + at);
      const Sum grads = load<Compute<T>, V>(grad + at);
#pragma unroll
      for (int c = 0; c < V; ++c) sum[c] += winner[c] == slot % k ? grads[c] : 0;
    }
    return sum;
  }

  __device__ void write(int64_t point, int64_t channel, const Sum& sum, int) const {
    store(grad_features + point * channels + channel, sum);
  }

  const T* grad;
  const int16_t* winners;
  T* grad_features;
  int64_t num_rows, channels;
  int k;
};

}  // namespace

void neighbor_max_kernel(const Tensor& features, const Tensor& indices, const Tensor& maxima,
                         const Tensor& winners) {
  dispatch_floating_packs(features, [&]<class T, int V>() {
    launch_threads(maxima, find_maxima<T, V>, maxima.numel() / V, input<T>(features),
                   Neighbors(indices, features.size(1)), features.size(2), output<T>(maxima),
                   output<int16_t>(winners));
  });
}

void neighbor_max_backward_kernel(const Tensor& grad, const Tensor& winners, const Inverse& inverse,
                                  int64_t k, const Tensor& grad_features) {
  dispatch_floating_packs(grad, [&]<class T, int V>() {
    const WonGradients<T, V> term{input<T>(grad),
                                  input<int16_t>(winners),
                                  output<T>(grad_features),
                                  grad.size(1),
                                  grad.size(2),
                                  int(k)};
    sum_segments<V>(inverse.offsets, inverse.slots, grad.size(2), term);
  });
}

}  // namespace pcdet3d
