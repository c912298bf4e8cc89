#include "common/cpu/scatter_sum.h"
#include "three_interpolate/three_interpolate.h"

namespace pcdet3d {
namespace {

using namespace simd;

// Calls body(row, its k indices, its cloud's features), with rows counted through the batch.
template <class Stored, class Body>
void for_each_row(const Tensor& features, const Tensor& indices, const Body& body) {
  const int64_t num_points = features.size(1), channels = features.size(2);
  const int64_t rows = indices.size(1), k = indices.size(2);
  const int64_t* const all_indices = checked_indices(indices, num_points);
  parallel_rows(
      indices.size(0), rows, k * channels, [&](int64_t cloud, int64_t begin, int64_t end) {
        const Stored* const sources = input<Stored>(features) + cloud * num_points * channels;
        for (int64_t row = cloud * rows + begin; row < cloud * rows + end; ++row) {
          body(row, all_indices + row * k, sources);
        }
      });
}

}  // namespace

void three_interpolate_kernel(const Tensor& features, const Tensor& indices, const Tensor& weights,
                              const Tensor& result) {
  const int64_t channels = features.size(2), k = indices.size(2);
  dispatch_floating(features, [&]<class Stored>() {
    using T = Compute<Stored>;
    const T* const all_weights = input<T>(weights);
    Stored* const sums = output<Stored>(result);
    for_each_row<Stored>(features, indices, [=](int64_t row, auto* neighbors, auto* sources) {
      for_each_vector<T>(channels, [&](int64_t c, auto n) {
        Vec<T> sum{};
        for (int64_t j = 0; j < k; ++j) {
          if (neighbors[j] < 0) continue;
          const Vec<T> values = load_as<T>(sources + neighbors[j] * channels + c, n);
          sum = multiply_add(splat(all_weights[row * k + j]), values, sum);
        }
        store_as(sums + row * channels + c, sum, n);
      });
    });
  });
}

void three_interpolate_grad_features_kernel(const Tensor& grad, const Tensor& indices,
                                            const Tensor& weights, const Tensor& grad_features) {
  dispatch_floating(grad, [&]<class Stored>() {
    scatter_sum<Stored>(grad, indices, indices.size(2), input<Compute<Stored>>(weights),
                        grad_features);
  });
}

void three_interpolate_grad_weights_kernel(const Tensor& grad, const Tensor& features,
                                           const Tensor& indices, const Tensor& grad_weights) {
  const int64_t channels = features.size(2), k = indices.size(2);
  dispatch_floating(features, [&]<class Stored>() {
    using T = Compute<Stored>;
    const Stored* const grads = input<Stored>(grad);
    T* const dots = output<T>(grad_weights);
    for_each_row<Stored>(features, indices, [=](int64_t row, auto* neighbors, auto* sources) {
      for (int64_t j = 0; j < k; ++j) {
        Vec<T> dot{};
        for_each_vector<T>(neighbors[j] < 0 ? 0 : channels, [&](int64_t c, auto n) {
          dot = multiply_add(load_as<T>(grads + row * channels + c, n),
                             load_as<T>(sources + neighbors[j] * channels + c, n), dot);
        });
        dots[row * k + j] = reduce(dot, kSum)[0];
      }
    });
  });
}

}  // namespace pcdet3d
