#include "common/cpu/scatter_sum.h"
#include "group/group.h"

namespace pcdet3d {
namespace {

constexpr size_t kAhead = 16;

// Copies in pieces of a constant size, the last overlapping the one before: no call, no tail loop.
template <int64_t Piece>
void copy_rows(const char* features, std::span<const int64_t> indices, int64_t bytes,
               char* target) {
  if constexpr (Piece > 1) {
    if (bytes < Piece) return copy_rows<Piece / 2>(features, indices, bytes, target);
  }
  for (size_t slot = 0; slot < indices.size(); ++slot) {
    const int64_t index = indices[slot];
    const int64_t ahead =
        std::max<int64_t>(indices[std::min(slot + kAhead, indices.size() - 1)], 0);
    if (index < 0) {
      std::fill_n(target, bytes, 0);
    } else {
      const char* source = features + index * bytes;
      for (int64_t at = 0; at < bytes; at += Piece) {
        const int64_t from = std::min(at, bytes - Piece);
        __builtin_prefetch(features + ahead * bytes + from);
        std::memcpy(target + from, source + from, Piece);
      }
    }
    target += bytes;
  }
}

}  // namespace

void group_kernel(const Tensor& features, const Tensor& indices, const Tensor& grouped) {
  const int64_t num_points = features.size(1), slots = indices.numel() / indices.size(0);
  const int64_t bytes = features.size(2) * features.element_size();
  const int64_t* const all_indices = checked_indices(indices, num_points);
  parallel_rows(indices.size(0), slots, bytes / 4 + 4,
                [&](int64_t cloud, int64_t begin, int64_t end) {
                  const int64_t first = cloud * slots + begin;
                  copy_rows<simd::kVectorBytes>(input<char>(features) + cloud * num_points * bytes,
                                                {all_indices + first, size_t(end - begin)}, bytes,
                                                output<char>(grouped) + first * bytes);
                });
}

void group_backward_kernel(const Tensor& grad, const Tensor& indices, const Tensor& grad_features) {
  dispatch_floating(
      grad, [&]<class Stored>() { scatter_sum<Stored>(grad, indices, 1, nullptr, grad_features); });
}

}  // namespace pcdet3d
