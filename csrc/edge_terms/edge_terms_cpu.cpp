#include "common/cpu/channel_sums.h"
#include "edge_terms/edge_terms.h"

namespace pcdet3d {

using namespace simd;

void edge_terms_kernel(const Tensor& features, const Tensor& points, const Tensor& weight,
                       const Tensor& terms) {
  const int64_t copied = features.size(1), projected = weight.size(2), channels = terms.size(2);
  dispatch_real(features, [&]<class T>() {
    const T *const f = input<T>(features), *const p = input<T>(points), *const w = input<T>(weight);
    T* const result = output<T>(terms);
    parallel_ranges(terms.size(0), grain_for(channels), [=](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        for (int side = 0; side < 2; ++side) {
          T* const term = result + (2 * row + side) * channels;
          for_each_vector<T>(copied, [&](int64_t c, auto n) {
            const Vec<T> values = load(f + row * copied + c, n);
            store(term + c, side == 0 ? values : -values, n);
          });
          for_each_vector<T>(projected, [&](int64_t c, auto n) {
            Vec<T> sum{};
            for (int axis = 0; axis < 3; ++axis) {
              const Vec<T> factors = load(w + (3 * side + axis) * projected + c, n);
              sum = multiply_add(splat(p[3 * row + axis]), factors, sum);
            }
            store(term + copied + c, sum, n);
          });
        }
      }
    });
  });
}

void edge_terms_backward_kernel(const Tensor& grad, const Tensor& points,
                                const Tensor& grad_features, const Tensor& grad_weight) {
  const int64_t channels = grad.size(2), copied = grad_features.size(1);
  const int64_t projected = channels - copied;
  dispatch_real(grad, [&]<class T>() {
    const T *const grads = input<T>(grad), *const p = input<T>(points);
    T* const result = output<T>(grad_features);
    const auto sum_block = [=](int64_t begin, int64_t end, auto* partials) {
      for (int64_t row = begin; row < end; ++row) {
        const T* const of_s = grads + 2 * row * channels;
        for_each_vector<T>(copied, [&](int64_t c, auto n) {
          store(result + row * copied + c, load(of_s + c, n) - load(of_s + channels + c, n), n);
        });
      }
      for_each_vector<T>(projected, [&](int64_t c, auto n) {
        std::array<Vec<T>, 6> sums{};
        for (int64_t row = begin; row < end; ++row) {
          for (int at = 0; at < 6; ++at) {
            const Vec<T> values = load(grads + (2 * row + at / 3) * channels + copied + c, n);
            sums[at] = multiply_add(splat(p[3 * row + at % 3]), values, sums[at]);
          }
        }
        partials[c / kLanes<T>] = sums;
      });
    };
    const ChannelSums<T, 6> sums(grad.size(0), channels, projected, [&] { return sum_block; });
    sums.write(grad_weight);
  });
}

}  // namespace pcdet3d
