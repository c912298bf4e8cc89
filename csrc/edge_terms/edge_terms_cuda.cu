#include <numeric>

#include "common/cuda/columns.h"
#include "edge_terms/edge_terms.h"

namespace pcdet3d {
namespace {

// A thread writes V channels of one term.
template <class T, int V>
__global__ void __launch_bounds__(kBlock)
    write_terms(int64_t threads, const T* __restrict__ features, const T* __restrict__ points,
                const T* __restrict__ weight, int64_t copied, int64_t projected,
                T* __restrict__ terms) {
  if (thread_id() >= threads) return;
  const Place place = place_of<V>(thread_id(), copied + projected);
  const int64_t row = place.row / 2, side = place.row % 2;
  Values<T, V> term{};
  if (place.channel < copied) {
    term = load<T, V>(features + row * copied + place.channel);
#pragma unroll
    for (int c = 0; c < V; ++c) term[c] = side == 0 ? term[c] : -term[c];
  } else {
    for (int axis = 0; axis < 3; ++axis) {
      const T* factors = weight + (3 * side + axis) * projected + place.channel - copied;
#pragma unroll
      for (int c = 0; c < V; ++c) term[c] += points[3 * row + axis] * factors[c];
    }
  }
  store(terms + thread_id() * V, term);
}

template <class T>
__global__ void __launch_bounds__(kBlock)
    subtract_sides(int64_t threads, const T* __restrict__ grad, int64_t copied, int64_t channels,
                   T* __restrict__ grad_features) {
  if (thread_id() >= threads) return;
  const Place place = place_of<1>(thread_id(), copied);
  const T* of_s = grad + 2 * place.row * channels + place.channel;
  grad_features[thread_id()] = of_s[0] - of_s[channels];
}

template <class T>
struct WeightGradients {
  __device__ Values<Sums<6>, 1> operator()(const Stripe& stripe) const {
    Values<T, 1> sums[6] = {};
    for (int64_t row = stripe.first; row < stripe.end; row += stripe.step) {
#pragma unroll
      for (int at = 0; at < 6; ++at) {
        const T value = grad[(2 * row + at / 3) * channels + copied + stripe.channel];
        sums[at][0] += points[3 * row + at % 3] * value;
      }
    }
    return sums_of(sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]);
  }

  const T *grad, *points;
  int64_t copied, channels;
};

}  // namespace

void edge_terms_kernel(const Tensor& features, const Tensor& points, const Tensor& weight,
                       const Tensor& terms) {
  const int64_t copied = features.size(1), projected = weight.size(2);
  const auto run = [&]<class T, int V>() {
    launch_threads(terms, write_terms<T, V>, terms.numel() / V, input<T>(features),
                   input<T>(points), input<T>(weight), copied, projected, output<T>(terms));
  };
  // No pack may straddle the two halves of a term.
  dispatch_real(features, [&]<class T>() { dispatch_width<T>(std::gcd(copied, projected), run); });
}

void edge_terms_backward_kernel(const Tensor& grad, const Tensor& points,
                                const Tensor& grad_features, const Tensor& grad_weight) {
  const int64_t copied = grad_features.size(1), channels = grad.size(2);
  dispatch_real(grad, [&]<class T>() {
    launch_threads(grad, subtract_sides<T>, grad_features.numel(), input<T>(grad), copied, channels,
                   output<T>(grad_features));
    const WeightGradients<T> source{input<T>(grad), input<T>(points), copied, channels};
    total_columns<Sums<6>, T, 1>(source, grad.size(0), grad_weight);
  });
}

}  // namespace pcdet3d
