#include "common/cuda/aten.h"
#include "common/cuda/segments.h"

namespace pcdet3d {
namespace {

// A radix sort of 32-bit keys takes half the passes.
__global__ void __launch_bounds__(kBlock)
    narrow_indices(int64_t count, const int64_t* indices, int64_t num_points, int32_t* targets) {
  if (thread_id() >= count) return;
  const int64_t index = indices[thread_id()];
  targets[thread_id()] = is_filled(index, num_points) ? index : -1;
}

__global__ void __launch_bounds__(kBlock)
    find_offsets(int64_t count, const int32_t* targets, int num_slots, int64_t width,
                 int32_t* offsets) {
  if (thread_id() >= count) return;
  const int32_t* sorted = targets + thread_id() / width * num_slots;
  const int point = thread_id() % width;
  offsets[thread_id()] = first_failing(0, num_slots, [&](int at) { return sorted[at] < point; });
}

template <class T, int V>
struct WeightedRows {
  using Sum = Values<Compute<T>, V>;

  __device__ Sum sum(const Segment<int32_t>& segment) const {
    Sum sum{};
#pragma unroll 4
    for (int item = 0; item < segment.size; ++item) {
      const int slot = segment.slot(item);
      const int64_t row = segment.cloud * num_rows + slot / k;
      const Sum values = load<Compute<T>, V>(rows + row * channels + segment.channel);
      const Compute<T> weight = weights ? weights[segment.cloud * segment.num_slots + slot] : 1;
#pragma unroll
      for (int c = 0; c < V; ++c) sum[c] += weight * values[c];
    }
    return sum;
  }

  __device__ void write(int64_t point, int64_t channel, const Sum& sum, int) const {
    store(sums + point * channels + channel, sum);
  }

  const T* rows;
  const Compute<T>* weights;
  T* sums;
  int64_t num_rows, channels;
  int k;
};

}  // namespace

void invert(const Tensor& indices, const Inverse& inverse) {
  const int64_t batch = indices.size(0), num_slots = inverse.slots.size(1);
  const int64_t width = inverse.offsets.size(1);
  const Tensor targets = allocate(indices, {batch, num_slots}, ScalarType::Int);
  launch_threads(indices, narrow_indices, batch * num_slots, input<int64_t>(indices), width - 1,
                 output<int32_t>(targets));
  const Sorted sorted = stable_sort(targets);
  launch_threads(indices, find_offsets, batch * width, input<int32_t>(sorted.values), num_slots,
                 width, output<int32_t>(inverse.offsets));
  Tensor slots = inverse.slots;
  torch::stable::copy_(slots, sorted.order);
}

void scatter_rows(const Tensor& rows, const Tensor& indices, const OptionalTensor& weights,
                  const Tensor& sums) {
  const int64_t batch = rows.size(0), num_rows = rows.size(1), channels = rows.size(2);
  const int k = indices.dim() == 3 ? indices.size(2) : 1;
  const Inverse inverse{allocate(rows, {batch, sums.size(1) + 1}, ScalarType::Int),
                        allocate(rows, {batch, num_rows * k}, ScalarType::Int)};
  invert(indices, inverse);
  dispatch_floating_packs(rows, [&]<class T, int V>() {
    const WeightedRows<T, V> term{
        input<T>(rows), input<Compute<T>>(weights), output<T>(sums), num_rows, channels, k};
    sum_segments<V>(inverse.offsets, inverse.slots, channels, term);
  });
}

}  // namespace pcdet3d
