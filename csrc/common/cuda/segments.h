// Scattered sums without atomics: each point adds up its own list of slots, in a fixed order.
//
// The lists of a cloud lie end to end and are cut into equal chunks. A first kernel sums each chunk
// that lies within one list, so that no thread has to walk a long list alone.
#pragma once

#include <cmath>

#include "common/cuda/pack.h"
#include "common/inverse.h"

namespace pcdet3d {

// Fills `inverse` from `indices` (B, ...), as `invert_indices` describes.
void invert(const Tensor& indices, const Inverse& inverse);

// Fills `sums` (B, N, C). Row m of `rows` (B, M, C) is added to each of the points `indices[b, m]`,
// times its weight if there are any. `indices` and `weights` are (B, M) or (B, M, K).
void scatter_rows(const Tensor& rows, const Tensor& indices, const OptionalTensor& weights,
                  const Tensor& sums);

// What one thread sums: slots of one point, for the V channels from `channel` on.
template <class Index>
struct Segment {
  __device__ int slot(int item) const {
    const Index slot = slots[item < gap_start ? item : item + gap];
    PCDET3D_DEVICE_CHECK(slot >= 0 && slot < num_slots, "the inverse names no slot");
    return slot;
  }

  int64_t cloud, point, channel;  // `point` counts through the whole batch
  const Index* slots;
  int size, gap_start, gap, num_slots;  // the gap holds the chunks that are already summed
};

template <class Index>
struct Lists {
  struct Range {
    int begin, end;
  };

  __device__ Range of(int64_t cloud, int64_t point) const {
    const Index* at = offsets + cloud * (num_points + 1) + point;
    const Index begin = at[0], end = at[1];
    PCDET3D_DEVICE_CHECK(begin >= 0 && begin <= end && end <= num_slots,
                         "the inverse's offsets are corrupt");
    return {int(begin), int(end)};
  }

  const Index *offsets, *slots;
  int64_t num_points, channels;
  int num_slots, chunk, chunks;
};

template <int V, class Index, class Term>
__global__ void __launch_bounds__(kBlock, 2)
    sum_chunks(int64_t items, Lists<Index> lists, Term term, typename Term::Sum* partials) {
  if (thread_id() >= items) return;
  const auto [row, channel] = place_of<V>(thread_id(), lists.channels);
  const int64_t cloud = row / lists.chunks;
  const int begin = row % lists.chunks * lists.chunk;
  const Index* ends = lists.offsets + cloud * (lists.num_points + 1) + 1;
  const int point =
      first_failing<int>(0, lists.num_points - 1, [&](int at) { return ends[at] <= begin; });
  const auto list = lists.of(cloud, point);
  if (list.begin > begin || list.end < begin + lists.chunk) return;
  partials[thread_id()] = term.sum(Segment<Index>{cloud, cloud * lists.num_points + point, channel,
                                                  lists.slots + cloud * lists.num_slots + begin,
                                                  lists.chunk, 0, 0, lists.num_slots});
}

template <int V, class Index, class Term>
__global__ void __launch_bounds__(kBlock)
    sum_lists(int64_t items, Lists<Index> lists, Term term, const typename Term::Sum* partials) {
  if (thread_id() >= items) return;
  const auto [point, channel] = place_of<V>(thread_id(), lists.channels);
  const int64_t cloud = point / lists.num_points;
  const auto [begin, end] = lists.of(cloud, point - cloud * lists.num_points);
  int first_chunk = 0, chunks = 0;
  if (end - begin >= lists.chunk) {
    first_chunk = divide_up(begin, lists.chunk);
    chunks = end / lists.chunk - first_chunk;
  }
  const int gap = chunks * lists.chunk;
  const Segment<Index> segment{cloud,
                               point,
                               channel,
                               lists.slots + cloud * lists.num_slots + begin,
                               end - begin - gap,
                               first_chunk * lists.chunk - begin,
                               gap,
                               lists.num_slots};
  auto sum = term.sum(segment);
  for (int chunk = first_chunk; chunk < first_chunk + chunks; ++chunk) {
    sum += partials[((cloud * lists.chunks + chunk) * lists.channels + channel) / V];
  }
  term.write(point, channel, sum, end - begin);
}

// `offsets` (..., N + 1) and `slots` (..., S) have the type Index. A `Term` has a type `Sum`, and
// the functions `sum(segment)` and `write(point, channel, sum, size of the list)`.
template <int V, class Index = int32_t, class Term>
void sum_segments(const Tensor& offsets, const Tensor& slots, int64_t channels, const Term& term) {
  const int64_t num_points = offsets.size(offsets.dim() - 1) - 1;
  const int64_t batch = offsets.numel() / (num_points + 1), packs = channels / V;
  if (num_points == 0) return;
  const int num_slots = slots.size(slots.dim() - 1);
  // Near the square root, neither the chunks nor their number can be large.
  const int chunk = std::max(64, int(std::sqrt(num_slots)) / 4);
  const Lists<Index> lists{
      input<Index>(offsets), input<Index>(slots), num_points, channels, num_slots, chunk,
      num_slots / chunk};
  const Scratch<typename Term::Sum> partials(offsets, batch * lists.chunks * packs);
  launch_threads(offsets, sum_chunks<V, Index, Term>, batch * lists.chunks * packs, lists, term,
                 partials.data());
  launch_threads(offsets, sum_lists<V, Index, Term>, batch * num_points * packs, lists, term,
                 partials.data());
}

}  // namespace pcdet3d
