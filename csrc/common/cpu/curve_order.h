// Orders points along a Hilbert curve, so that any run of them fills a small box.
#pragma once

#include <vector>

#include "common/cpu/cloud.h"
#include "common/cpu/radix_sort.h"

namespace pcdet3d {

struct Entry {
  uint32_t index;
  uint32_t key;
};

namespace curve {

using Code = simd::Vec<int32_t>;

// The positions of cells on the curve through a grid of 2^levels a side (Skilling, 2004).
PCDET3D_INLINE Code hilbert_code(Code x, Code y, Code z, int levels) {
  for (int level = levels - 1; level > 0; --level) {
    const int32_t below = (1 << level) - 1;
    const auto is_set = [&](Code axis) { return (axis << (31 - level)) >> 31; };
    x ^= is_set(x) & below;
    for (Code* axis : {&y, &z}) {
      const Code set = is_set(*axis), exchanged = (x ^ *axis) & below & ~set;
      x ^= (set & below) | exchanged;
      *axis ^= exchanged;
    }
  }
  const auto spread = [](Code bits) {
    bits = (bits | bits << 16) & 0x030000ff;
    bits = (bits | bits << 8) & 0x0300f00f;
    bits = (bits | bits << 4) & 0x030c30c3;
    return (bits | bits << 2) & 0x09249249;
  };
  Code code = spread(x) << 2 | spread(y) << 1 | spread(z);
  for (int shift = 1; shift < 32; shift *= 2) code ^= code >> shift;  // undoes the Gray code
  return code;
}

// Sorts on a grid over the entries' own bounds, then sorts each crowded cell in the same way. So
// neither a far outlier nor very uneven density spoils the order. Equal points keep their order.
template <class T, class PointOf>
void sort(std::span<Entry> entries, Entry* spare, const PointOf& point_of) {
  constexpr int kLanes = simd::kLanes<int32_t>, kBlock = 64, kCrowded = 32;
  const int64_t size = entries.size();
  const auto point_at = [&](int64_t at) -> const Point<T>& { return point_of(entries[at].index); };
  const Bounds<T> bounds = bounds_of<T>(size, point_at);
  T half_extent = 0;  // halves cannot overflow
  for (int axis = 0; axis < 3; ++axis) {
    half_extent = std::max(half_extent, bounds.high[axis] / 2 - bounds.low[axis] / 2);
  }
  const int levels = size >> 17 ? 10 : std::max<int>(3, (std::bit_width(entries.size()) - 1) / 2);
  const T scale = ((1 << levels) - T(0.5)) / half_extent;
  if (!std::isfinite(scale)) return;

  parallel_ranges(ceil_div(size, kBlock), grain_for(8 * kBlock), [&](int64_t begin, int64_t end) {
    int32_t cells[3][kBlock] = {}, codes[kBlock];
    for (int64_t first = begin * kBlock; first < std::min(end * kBlock, size); first += kBlock) {
      const int count = std::min<int64_t>(kBlock, size - first);
      T coordinates[3][kBlock];
      for (int i = 0; i < count; ++i) {
        const Point<T>& point = point_at(first + i);
        for (int axis = 0; axis < 3; ++axis) coordinates[axis][i] = point[axis];
      }
      for (int axis = 0; axis < 3; ++axis) {
        const T low = bounds.low[axis] / 2;
        for (int i = 0; i < count; ++i) cells[axis][i] = (coordinates[axis][i] / 2 - low) * scale;
      }
      for (int i = 0; i < count; i += kLanes) {
        simd::store(codes + i, hilbert_code(simd::load(cells[0] + i), simd::load(cells[1] + i),
                                            simd::load(cells[2] + i), levels));
      }
      for (int i = 0; i < count; ++i) entries[first + i].key = codes[i];
    }
  });
  radix_sort(entries, spare, 3 * levels);

  std::vector<std::span<Entry>> crowds;
  const auto sort_crowd = [&](std::span<Entry> crowd) {
    sort<T>(crowd, spare + (crowd.data() - entries.data()), point_of);
  };
  for (int64_t begin = 0; begin + kCrowded < size;) {
    const uint32_t key = entries[begin].key;
    int64_t end = begin + 1;
    if (entries[begin + kCrowded].key == key) {
      while (end < size && entries[end].key == key) ++end;
      const auto crowd = entries.subspan(begin, end - begin);
      // The largest are worth all threads.
      end - begin > size / 4 ? sort_crowd(crowd) : crowds.push_back(crowd);
    }
    begin = end;
  }
  parallel_tasks(crowds.size(), [&](int64_t number) { sort_crowd(crowds[number]); });
}

}  // namespace curve

// The finite ones among point_of(0) ... point_of(count - 1): along the curve if `sorted`, else as
// they come.
template <class T>
class CurveOrder {
 public:
  template <class PointOf>
  CurveOrder(int64_t count, const PointOf& point_of, bool sorted) : storage_(2 * count) {
    size_t size = 0;
    for (uint32_t index = 0; index < count; ++index) {
      storage_[size] = {index, 0};
      size += is_finite(point_of(index));
    }
    entries = {storage_.data(), size};
    spare = storage_.data() + count;
    if (sorted) curve::sort<T>(entries, spare, point_of);
  }

  CurveOrder(Cloud<T> cloud, bool sorted)
      : CurveOrder(
            cloud.size(), [=](uint32_t index) -> const Point<T>& { return cloud[index]; }, sorted) {
  }

  std::span<Entry> entries;
  Entry* spare;  // room for as many, free for the caller's use

 private:
  Buffer<Entry> storage_;
};

}  // namespace pcdet3d
