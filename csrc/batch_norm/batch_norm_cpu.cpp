#include "batch_norm/batch_norm.h"
#include "common/cpu/channel_sums.h"
#include "common/cpu/normalization.h"

namespace pcdet3d {
namespace {

using namespace simd;

// Fills `result` with compute(the channels' constants, offset, count), a vector at a time.
template <class T, class Body>
void transform(const std::vector<NormLanes<T>>& norm, const Tensor& result, const Body& compute) {
  const int64_t channels = result.size(1);
  T* const target = output<T>(result);
  parallel_ranges(result.size(0), grain_for(channels), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for_each_vector<T>(channels, [&](int64_t c, auto n) {
        const int64_t at = row * channels + c;
        store(target + at, compute(norm[c / kLanes<T>], at, n), n);
      });
    }
  });
}

// Sums x and x * y over the rows, where {x, y} = pair(channel, offset, count).
template <class T, class Pair>
ChannelSums<T, 2> sum_pairs(const Tensor& values, const Pair& pair) {
  const int64_t channels = values.size(1);
  const auto sum_block = [&](int64_t begin, int64_t end, auto* partials) {
    for_each_vector<T>(channels, [&](int64_t c, auto n) {
      Vec<T> sum{}, products{};
      for (int64_t row = begin; row < end; ++row) {
        const auto [x, y] = pair(c, row * channels + c, n);
        sum += x;
        products = multiply_add(x, y, products);
      }
      partials[c / kLanes<T>] = {sum, products};
    });
  };
  return {values.size(0), channels, channels, [&] { return sum_block; }};
}

}  // namespace

void batch_moments_kernel(const Tensor& values, const Tensor& moments) {
  dispatch_real(values, [&]<class T>() {
    const T* const data = input<T>(values);
    const auto sums = sum_pairs<T>(values, [=](int64_t c, int64_t at, auto n) {
      const Vec<T> offset = load(data + at, n) - load(data + c, n);
      return std::array{offset, offset};
    });
    sums.write_moments(values.size(0), data, moments);
  });
}

void batch_norm_kernel(const Tensor& values, const Normalization& norm, const Tensor& result) {
  dispatch_real(values, [&]<class T>() {
    const T* const data = input<T>(values);
    transform(norm_lanes<T>(norm), result, [=](const NormLanes<T>& lanes, int64_t at, auto n) {
      return lanes.activate(lanes.standardize(load(data + at, n)));
    });
  });
}

void batch_norm_sums_kernel(const Tensor& grad, const Tensor& values, const Normalization& norm,
                            const Tensor& sums) {
  dispatch_real(values, [&]<class T>() {
    const T *const data = input<T>(values), *const grads = input<T>(grad);
    const auto all_lanes = norm_lanes<T>(norm);
    sum_pairs<T>(values, [&](int64_t c, int64_t at, auto n) {
      const NormLanes<T>& lanes = all_lanes[c / kLanes<T>];
      const Vec<T> standard = lanes.standardize(load(data + at, n));
      return std::array{lanes.through_activation(load(grads + at, n), standard), standard};
    }).write(sums);
  });
}

void batch_norm_backward_kernel(const Tensor& grad, const Tensor& averages, const Tensor& values,
                                const Normalization& norm, const Tensor& grad_values) {
  dispatch_real(values, [&]<class T>() {
    const T *const data = input<T>(values), *const grads = input<T>(grad);
    const auto all_lanes = norm_lanes<T>(norm, input<T>(averages));
    transform(all_lanes, grad_values, [=](const NormLanes<T>& lanes, int64_t at, auto n) {
      const Vec<T> standard = lanes.standardize(load(data + at, n));
      return lanes.through_norm(lanes.through_activation(load(grads + at, n), standard), standard);
    });
  });
}

}  // namespace pcdet3d
