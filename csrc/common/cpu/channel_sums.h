// Sums per channel over many rows, with the same bits on any number of threads.
#pragma once

#include <array>
#include <vector>

#include "common/cpu/parallel.h"
#include "common/cpu/rows.h"

namespace pcdet3d {

// Rows are summed in T within blocks of a fixed size, and the blocks in float64.
template <class T, int Quantities>
class ChannelSums {
 public:
  using Partial = std::array<simd::Vec<T>, Quantities>;

  // `make_worker` gives each thread a function (begin, end, partials), which adds a block of rows
  // to partials[channel / lanes].
  template <class MakeWorker>
  ChannelSums(int64_t rows, int64_t row_size, int64_t channels, const MakeWorker& make_worker)
      : channels_(channels), totals_(Quantities * channels) {
    constexpr int kLanes = simd::kLanes<T>;
    const int64_t block = std::clamp<int64_t>(grain_for(row_size), 8, 256);
    const int64_t blocks = ceil_div(rows, block), vectors = ceil_div(channels, kLanes);
    const Buffer<Partial> partials(blocks * vectors);
    parallel_ranges(blocks, grain_for(block * row_size), [&](int64_t begin, int64_t end) {
      auto worker = make_worker();
      std::fill(&partials[begin * vectors], &partials[end * vectors], Partial{});
      for (int64_t number = begin; number < end; ++number) {
        worker(number * block, std::min((number + 1) * block, rows), &partials[number * vectors]);
      }
    });
    for (int64_t at = 0; at < blocks * vectors; ++at) {
      const int64_t first = at % vectors * kLanes;
      for (int quantity = 0; quantity < Quantities; ++quantity) {
        const simd::Vec<T> partial = partials[at][quantity];
        double* totals = &totals_[quantity * channels + first];
        for (int lane = 0; lane < std::min<int64_t>(kLanes, channels - first); ++lane) {
          totals[lane] += partial[lane];
        }
      }
    }
  }

  // To `target` (Quantities, C).
  void write(const Tensor& target) const { std::ranges::copy(totals_, output<T>(target)); }

  // The moments (4, C), from the sums of v - pivot and of its square. A pivot among the values
  // keeps a large mean from cancelling the variance.
  void write_moments(int64_t count, const T* pivot, const Tensor& target) const {
    T* moments = output<T>(target);
    for (int64_t c = 0; c < channels_; ++c) {
      const double size = std::max<int64_t>(count, 1), offset = totals_[c] / size;
      const double variance = std::max(totals_[channels_ + c] / size - offset * offset, 0.0);
      moments[c] = count;
      moments[channels_ + c] = count ? pivot[c] + offset : 0;
      moments[2 * channels_ + c] = variance;
      moments[3 * channels_ + c] = variance * size / std::max(size - 1, 1.0);
    }
  }

 private:
  int64_t channels_;
  std::vector<double> totals_;
};

}  // namespace pcdet3d
