// The formulas of common/normalization.h, and the batch statistics, for a thread's V channels.
#pragma once

#include "common/cuda/pack.h"
#include "common/normalization.h"

namespace pcdet3d {

template <class T>
struct NormParameters {
  // Only the second step of a backward pass has `averages`.
  explicit NormParameters(const Normalization& norm, const OptionalTensor& averages = std::nullopt)
      : weight(input<T>(norm.weight)),
        bias(input<T>(norm.bias)),
        mean(input<T>(norm.mean)),
        variance(input<T>(norm.variance)),
        averages(input<T>(averages)),
        channels(norm.weight.numel()),
        eps(norm.eps),
        slope(norm.slope) {}

  const T *weight, *bias, *mean, *variance, *averages;
  int64_t channels;
  T eps, slope;
};

template <class T, int V>
class Normalizer {
 public:
  __device__ Normalizer(const NormParameters<T>& norm, int64_t channel)
      : weight_(load<T, V>(norm.weight + channel)),
        bias_(load<T, V>(norm.bias + channel)),
        mean_(load<T, V>(norm.mean + channel)),
        scale_(load<T, V>(norm.variance + channel)),
        slope_(norm.slope) {
#pragma unroll
    for (int c = 0; c < V; ++c) scale_[c] = rsqrt(scale_[c] + norm.eps);
    if (norm.averages) {
      grad_mean_ = load<T, V>(norm.averages + channel);
      grad_trend_ = load<T, V>(norm.averages + norm.channels + channel);
    }
  }

  __device__ T standard(int c, T value) const { return (value - mean_[c]) * scale_[c]; }

  __device__ T result(int c, T value) const { return leak(c, value, affine(c, value)); }

  // The gradient in front of the leaky ReLU, given that of the result.
  __device__ T inner_grad(int c, T value, T grad) const { return leak(c, value, grad); }

  __device__ T value_grad(int c, T value, T grad) const {
    const T centered = inner_grad(c, value, grad) - grad_mean_[c];
    return (centered - standard(c, value) * grad_trend_[c]) * (weight_[c] * scale_[c]);
  }

 private:
  // An explicit FMA, so that every pass finds a value on the same side of zero.
  __device__ T affine(int c, T value) const {
    return fma(standard(c, value), weight_[c], bias_[c]);
  }

  __device__ T leak(int c, T value, T passed) const {
    return affine(c, value) > 0 ? passed : passed * slope_;
  }

  Values<T, V> weight_, bias_, mean_, scale_, grad_mean_{}, grad_trend_{};
  T slope_;
};

// A total for `total_columns`. Parts merge around their own means, so nothing large cancels.
struct Moments {
  __device__ Moments operator+(const Moments& other) const {
    if (other.count == 0) return *this;
    const double both = count + other.count, share = other.count / both, gap = other.mean - mean;
    return {both, mean + gap * share, spread + other.spread + gap * count * share * gap};
  }

  template <class T>
  __device__ void write(T* column, int64_t channels) const {
    column[0] = count;
    column[channels] = mean;
    column[2 * channels] = count > 0 ? spread / count : 0;
    column[3 * channels] = count > 1 ? spread / (count - 1) : 0;
  }

  double count, mean, spread;  // spread: the sum of squared deviations
};

// Welford's update, in T because most GPUs are slow at float64.
template <class T, int V>
class RunningMoments {
 public:
  __device__ void add(const Values<T, V>& values) {
    if (count_++ == 0) origin_ = values;
    const T share = 1 / T(count_);
#pragma unroll
    for (int c = 0; c < V; ++c) {
      const T value = values[c] - origin_[c], gap = value - mean_[c];
      mean_[c] += gap * share;
      spread_[c] += gap * (value - mean_[c]);
    }
  }

  __device__ Values<Moments, V> totals() const {
    Values<Moments, V> totals;
#pragma unroll
    for (int c = 0; c < V; ++c) {
      totals[c] = {double(count_), double(origin_[c]) + mean_[c], spread_[c]};
    }
    return totals;
  }

 private:
  int count_ = 0;
  Values<T, V> origin_{}, mean_{}, spread_{};
};

}  // namespace pcdet3d
