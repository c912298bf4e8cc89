// The backward pass of a gather.
#pragma once

#include "common/cpu/indices.h"
#include "common/cpu/rows.h"

namespace pcdet3d {

// Fills `sums` (B, N, C): slot j of row m of `indices` (B, M, k) adds row m of `grad` (B, M, C),
// times its weight if there are any, to the point that it names. Each thread owns a range of
// points and goes through all slots for it, so sums run in slot order however many threads there
// are.
template <class Stored>
void scatter_sum(const Tensor& grad, const Tensor& indices, int64_t k,
                 const Compute<Stored>* all_weights, const Tensor& sums) {
  using namespace simd;
  using T = Compute<Stored>;
  constexpr bool kNarrow = !std::is_same_v<T, Stored>;
  constexpr int64_t kBlock = 512, kAhead = 8;
  const int64_t num_points = sums.size(1), channels = sums.size(2), rows = grad.size(1);
  const int64_t* const all_indices = checked_indices(indices, num_points);
  const int64_t point_cost = channels * ceil_div(rows * k + 1, num_points);

  parallel_rows(
      sums.size(0), num_points, point_cost, [&](int64_t cloud, int64_t begin, int64_t end) {
        const Stored* const source = input<Stored>(grad) + cloud * rows * channels;
        const int64_t* const targets = all_indices + cloud * rows * k;
        const T* const weights = all_weights ? all_weights + cloud * rows * k : nullptr;
        Stored* const result = output<Stored>(sums) + (cloud * num_points + begin) * channels;
        const int64_t size = (end - begin) * channels;
        const Buffer<T> wide(kNarrow ? size : 0);
        T* const totals = kNarrow ? wide.data() : reinterpret_cast<T*>(result);
        std::fill_n(totals, size, 0);

        // Whether a slot is this thread's is a coin toss, so a block of them is sifted without
        // branches.
        struct Own {
          int32_t slot, row;
        } own[kBlock];
        for (int32_t slot = 0, row = 0, column = 0; slot < rows * k;) {
          int count = 0;
          for (const int64_t stop = std::min(slot + kBlock, rows * k); slot < stop; ++slot) {
            own[count] = {slot, row};
            count += uint64_t(targets[slot] - begin) < uint64_t(end - begin);
            if (++column == k) column = 0, ++row;
          }
          for (int at = 0; at < count; ++at) {
            const Own ahead = own[std::min<int>(at + kAhead, count - 1)];
            const T* const total_ahead = totals + (targets[ahead.slot] - begin) * channels;
            const Stored* const values = source + own[at].row * channels;
            T* const total = totals + (targets[own[at].slot] - begin) * channels;
            const Vec<T> weight = splat<T>(weights ? weights[own[at].slot] : 1);
            for_each_vector<T>(channels, [&](int64_t c, auto n) {
              __builtin_prefetch(total_ahead + c);
              __builtin_prefetch(source + ahead.row * channels + c);
              store(total + c, multiply_add(weight, load_as<T>(values + c, n), load(total + c, n)),
                    n);
            });
          }
        }
        if constexpr (kNarrow) std::copy_n(totals, size, result);
      });
}

}  // namespace pcdet3d
