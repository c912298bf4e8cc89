#include "common/cuda/segments.h"
#include "group/group.h"

namespace pcdet3d {
namespace {

constexpr int kWordsPerThread = 4;

// Rows are copied as `width` words of the widest type that divides them.
template <class Word>
__global__ void __launch_bounds__(kBlock)
    copy_rows(int64_t count, const Word* features, const int64_t* indices, int64_t num_points,
              int64_t num_slots, int64_t width, Word* grouped) {
  const int64_t first = int64_t(blockIdx.x) * kBlock * kWordsPerThread + threadIdx.x;
  // In three steps, so that a thread's loads are in flight together.
  Place places[kWordsPerThread];
  int64_t points[kWordsPerThread];
  Word words[kWordsPerThread] = {};
#pragma unroll
  for (int item = 0; item < kWordsPerThread; ++item) {
    places[item] = place_of<1>(min(first + item * kBlock, count - 1), width);
    points[item] = indices[places[item].row];
  }
#pragma unroll
  for (int item = 0; item < kWordsPerThread; ++item) {
    if (!is_filled(points[item], num_points)) continue;
    const int64_t point = places[item].row / num_slots * num_points + points[item];
    words[item] = features[point * width + places[item].channel];
  }
#pragma unroll
  for (int item = 0; item < kWordsPerThread; ++item) {
    if (first + item * kBlock < count) grouped[first + item * kBlock] = words[item];
  }
}

template <class Word, class... Narrower>
void copy_widest(const Tensor& features, const Tensor& indices, const Tensor& grouped) {
  const int64_t row_bytes = features.size(2) * features.element_size();
  if constexpr (sizeof...(Narrower) > 0) {
    if (row_bytes % sizeof(Word) != 0) return copy_widest<Narrower...>(features, indices, grouped);
  }
  const int64_t width = row_bytes / sizeof(Word), count = indices.numel() * width;
  launch(features, copy_rows<Word>, divide_up(count, kBlock * kWordsPerThread), kBlock, count,
         input<Word>(features), input<int64_t>(indices), features.size(1), indices.numel() / indices.size(0), width,
         output<Word>(grouped));
}

}  // namespace

void group_kernel(const Tensor& features, const Tensor& indices, const Tensor& grouped) {
  copy_widest<Pack<uint32_t, 4>, uint64_t, uint32_t, uint16_t, uint8_t>(features, indices, grouped);
}

void group_backward_kernel(const Tensor& grad, const Tensor& indices, const Tensor& grad_features) {
  scatter_rows(grad, indices, std::nullopt, grad_features);
}

}  // namespace pcdet3d
