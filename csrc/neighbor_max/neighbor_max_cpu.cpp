#include "common/cpu/indices.h"
#include "common/cpu/rows.h"
#include "neighbor_max/neighbor_max.h"

namespace pcdet3d {

using namespace simd;

void neighbor_max_kernel(const Tensor& features, const Tensor& indices, const Tensor& maxima,
                         const Tensor& winners) {
  const int64_t num_points = features.size(1), channels = features.size(2);
  const int64_t rows = indices.size(1), k = indices.size(2);
  const int64_t* const all_indices = checked_indices(indices, num_points);
  dispatch_floating(features, [&]<class Stored>() {
    using T = Compute<Stored>;
    const Stored* const all_features = input<Stored>(features);
    Stored* const all_maxima = output<Stored>(maxima);
    int16_t* const all_winners = output<int16_t>(winners);
    parallel_rows(
        indices.size(0), rows, k * channels, [=](int64_t cloud, int64_t begin, int64_t end) {
          const Stored* const sources = all_features + cloud * num_points * channels;
          for (int64_t row = cloud * rows + begin; row < cloud * rows + end; ++row) {
            const int64_t* const neighbors = all_indices + row * k;
            for_each_vector<T>(channels, [&](int64_t c, auto n) {
              Vec<T> best{};
              Vec<Int<T>> winner = splat<Int<T>>(-1);
              bool is_first = true;
              for (Int<T> j = 0; j < k; ++j) {
                if (neighbors[j] < 0) continue;
                const Vec<T> values = load_as<T>(sources + neighbors[j] * channels + c, n);
                if (std::exchange(is_first, false)) {
                  best = values;
                  winner = splat(j);
                }
                const auto wins = ~(values <= best) & (best == best);
                best = wins ? values : best;
                winner = wins ? j : winner;
              }
              store_as(all_maxima + row * channels + c, best, n);
              store_as(all_winners + row * channels + c, winner, n);
            });
          }
        });
  });
}

void neighbor_max_backward_kernel(const Tensor& grad, const Tensor& winners, const Inverse& inverse,
                                  int64_t k, const Tensor& grad_features) {
  const int64_t num_points = grad_features.size(1), rows = grad.size(1), channels = grad.size(2);
  const InverseLists lists(inverse, k);
  const int64_t point_cost = channels * ceil_div(rows * k + 1, num_points);
  dispatch_floating(grad, [&]<class Stored>() {
    using T = Compute<Stored>;
    const Stored* const all_grads = input<Stored>(grad);
    const int16_t* const all_winners = input<int16_t>(winners);
    Stored* const sums = output<Stored>(grad_features);
    parallel_rows(
        grad.size(0), num_points, point_cost, [=](int64_t cloud, int64_t begin, int64_t end) {
          for (int64_t point = begin; point < end; ++point) {
            for_each_vector<T>(channels, [&](int64_t c, auto n) {
              Vec<T> sum{};
              lists.for_each(cloud, point, [&](int64_t row, int64_t slot) {
                const int64_t at = (cloud * rows + row) * channels + c;
                const auto won = load_as<Int<T>>(all_winners + at, n) == Int<T>(slot - row * k);
                sum = won ? sum + load_as<T>(all_grads + at, n) : sum;
              });
              store_as(sums + (cloud * num_points + point) * channels + c, sum, n);
            });
          }
        });
  });
}

}  // namespace pcdet3d
