// Totals of each channel over all rows, in an order that depends on the shapes alone.
#pragma once

#include "common/cuda/pack.h"
#include "common/cuda/warp.h"

namespace pcdet3d {

// One thread's part of a tensor: V channels of the rows first, first + step, ... below end.
struct Stripe {
  int64_t first, step, end, channel;
};

// A total starts as `Total{}`, combines with `+`, and writes a column of a (rows, C) result.
template <int Rows>
struct Sums {
  __device__ Sums operator+(Sums other) const {
    for (int row = 0; row < Rows; ++row) other.values[row] += values[row];
    return other;
  }

  template <class T>
  __device__ void write(T* column, int64_t channels) const {
    for (int row = 0; row < Rows; ++row) column[row * channels] = values[row];
  }

  double values[Rows];
};

template <class T, int V, class... Others>
__device__ Values<Sums<1 + sizeof...(Others)>, V> sums_of(const Values<T, V>& first,
                                                          const Others&... others) {
  Values<Sums<1 + sizeof...(Others)>, V> sums;
#pragma unroll
  for (int c = 0; c < V; ++c) sums[c] = {{first[c], others[c]...}};
  return sums;
}

// Threads that are `lanes` apart in a block hold the same channels.
template <int V, class Total, class Source>
__global__ void __launch_bounds__(kBlock, 2)
    total_blocks(Source source, int64_t rows, int64_t channels, int lanes, int parts,
                 Total* partials) {
  __shared__ Values<Total, V> totals[kBlock];
  const int part = blockIdx.x % parts, teams = kBlock / lanes;
  const int64_t channel = (int64_t(blockIdx.x / parts) * lanes + threadIdx.x % lanes) * V;
  const Stripe stripe{part * teams + threadIdx.x / lanes, parts * teams, rows, channel};
  totals[threadIdx.x] = channel < channels ? source(stripe) : Values<Total, V>{};
  for (int half = kBlock / 2; half >= lanes; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) totals[threadIdx.x] += totals[threadIdx.x + half];
  }
  if (threadIdx.x >= lanes || channel >= channels) return;
  for (int c = 0; c < V; ++c) partials[(channel + c) * parts + part] = totals[threadIdx.x][c];
}

template <class Total, class T>
__global__ void __launch_bounds__(kBlock)
    total_parts(int64_t channels, const Total* partials, int parts, T* result) {
  const int64_t channel = warp_id();
  if (channel >= channels) return;
  Total total{};
  for (int part = lane_id(); part < parts; part += kWarp) {
    total = total + partials[channel * parts + part];
  }
  total = team_sum(total);
  if (lane_id() == 0) total.write(result + channel, channels);
}

// Fills `result`, of type T and with the channels last. `source(stripe)` gives `Values<Total, V>`.
template <class Total, class T, int V, class Source>
void total_columns(const Source& source, int64_t rows, const Tensor& result) {
  constexpr int64_t kEnoughBlocks = 1024;
  const int64_t channels = result.size(result.dim() - 1);
  const int lanes = team_size(channels / V);
  const int64_t tiles = divide_up(channels / V, lanes);
  const int parts =
      std::clamp<int64_t>(divide_up(rows, kBlock / lanes), 1, divide_up(kEnoughBlocks, tiles));
  const Scratch<Total> partials(result, channels * parts);
  launch(result, total_blocks<V, Total, Source>, tiles * parts, kBlock, source, rows, channels,
         lanes, parts, partials.data());
  launch_warps(result, total_parts<Total, T>, channels, partials.data(), parts, output<T>(result));
}

}  // namespace pcdet3d
