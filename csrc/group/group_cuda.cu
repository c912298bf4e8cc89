#include "common/cuda/segments.h"
#include "group/group.h"

namespace pcdet3d {
namespace {

constexpr int kWordsPerThread = 4;

// Rows are copied as `width` words of the widest type that divides them. A thread takes the same
// word of slots that are `stride` apart, so that its divisions are paid once.
template <class Word>
__global__ void __launch_bounds__(kBlock)
    copy_rows(int64_t threads, const Word* features, const int64_t* indices, int64_t num_points,
              unsigned num_slots, unsigned stride, int64_t width, Word* grouped) {
  if (thread_id() >= threads) return;
  const auto [row, word] = place_of<1>(thread_id(), width);
  const int64_t cloud = row / stride;
  const unsigned first = row - cloud * stride;
  features += cloud * num_points * width + word;
  indices += cloud * num_slots;
  grouped += cloud * num_slots * width + word;
  // In three steps, so that the loads are in flight together.
  int64_t points[kWordsPerThread];
  Word words[kWordsPerThread] = {};
#pragma unroll
  for (int item = 0; item < kWordsPerThread; ++item) {
    const unsigned slot = first + item * stride;
    points[item] = slot < num_slots ? indices[slot] : -1;
  }
#pragma unroll
  for (int item = 0; item < kWordsPerThread; ++item) {
    if (is_filled(points[item], num_points)) words[item] = features[unsigned(points[item]) * width];
  }
#pragma unroll
  for (int item = 0; item < kWordsPerThread; ++item) {
    const unsigned slot = first + item * stride;
    if (slot < num_slots) grouped[slot * width] = words[item];
  }
}

template <class Word, class... Narrower>
void copy_widest(const Tensor& features, const Tensor& indices, const Tensor& grouped) {
  const int64_t row_bytes = features.size(2) * features.element_size();
  if constexpr (sizeof...(Narrower) > 0) {
    if (row_bytes % sizeof(Word) != 0) return copy_widest<Narrower...>(features, indices, grouped);
  }
  const int64_t batch = indices.size(0), num_slots = indices.numel() / batch;
  const int64_t width = row_bytes / sizeof(Word), stride = divide_up(num_slots, kWordsPerThread);
  launch_threads(features, copy_rows<Word>, batch * stride * width, input<Word>(features),
                 input<int64_t>(indices), features.size(1), num_slots, stride, width,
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
