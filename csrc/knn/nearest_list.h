// The k best candidates of a packet of queries, one query in each lane, kept without branches.
#pragma once

#include "common/cpu/spatial_index.h"

namespace pcdet3d::nearest {

using namespace simd;

// A (squared distance, index) in each lane.
template <class T>
struct Key {
  static Key of(Vec<T> distance, int32_t index) { return {distance, splat<Int<T>>(index)}; }
  Vec<T> distance() const { return distances; }
  Vec<Int<T>> index() const { return indices; }

  friend PCDET3D_INLINE void order(Key& low, Key& high) {
    const auto swap = high.distances == low.distances ? high.indices < low.indices
                                                      : high.distances < low.distances;
    const Key a = low, b = high;
    low = {swap ? b.distances : a.distances, swap ? b.indices : a.indices};
    high = {swap ? a.distances : b.distances, swap ? a.indices : b.indices};
  }

  Vec<T> distances;
  Vec<Int<T>> indices;
};

// A float32 distance and its index fit the bits of one float64 and sort as it does, so that plain
// min and max apply the tie rule.
template <>
struct Key<float> {
  using Bits = Vec<uint64_t>;
  static constexpr uint64_t kLow = 0xffffffff;
  static constexpr uint64_t kNormal = 1ull << 52;  // keeps distance 0 out of the denormals

  static Key of(Vec<float> distance, int32_t index) {
    const uint64_t tag = kNormal + uint32_t(index);
    return {Vec<double>((Bits(distance) << 32) + tag), Vec<double>((Bits(distance) & ~kLow) + tag)};
  }
  Vec<float> distance() const {
    return Vec<float>((Bits(even) - kNormal) >> 32 | ((Bits(odd) - kNormal) & ~kLow));
  }
  Vec<int32_t> index() const { return Vec<int32_t>((Bits(even) & kLow) | Bits(odd) << 32); }

  friend PCDET3D_INLINE void order(Key& low, Key& high) {
    const Key a = low, b = high;
    low = {min(a.even, b.even), min(a.odd, b.odd)};
    high = {max(a.even, b.even), max(a.odd, b.odd)};
  }

  Vec<double> even, odd;  // the lanes of even and of odd number
};

template <class T>
PCDET3D_INLINE Key<T> empty_key() {
  return Key<T>::of(splat(kInfinity<T>), kNoIndex);
}

// For k up to K, a handful: every candidate is inserted, in registers.
template <class T, int K>
class InsertionList {
 public:
  explicit InsertionList(int64_t) {}

  void clear() { best_.fill(empty_key<T>()); }
  void flush() {}
  const Key<T>& operator[](int64_t rank) const { return best_[rank]; }

  PCDET3D_INLINE void offer(const Leaf<T>& leaf, const Lanes<T>& queries, Vec<T>) {
    std::array<Key<T>, K> best = best_;
    for (int at = 0; at < kFanout; ++at) {
      Key<T> key =
          Key<T>::of(squared_distance(splat_point(leaf.points, at), queries), leaf.index[at]);
      for (Key<T>& kept : best) order(kept, key);
    }
    best_ = best;
  }

 private:
  std::array<Key<T>, K> best_;
};

// Bitonic networks. Sizes are powers of two; from 16 down they are constants, and unroll.
constexpr int64_t kUnrolled = 16;
template <int64_t N>
using Fixed = std::integral_constant<int64_t, N>;

template <int64_t N>
constexpr Fixed<N / 2> half(Fixed<N>) {
  return {};
}
constexpr int64_t half(int64_t size) { return size / 2; }

// Sorts keys that first rise and then fall, or the reverse.
template <class K, int64_t N>
PCDET3D_INLINE void sort_bitonic(K* keys, Fixed<N> size) {
  if constexpr (N > 1) {
#pragma GCC unroll 16
    for (int at = 0; at < N / 2; ++at) order(keys[at], keys[at + N / 2]);
    sort_bitonic(keys, half(size));
    sort_bitonic(keys + N / 2, half(size));
  }
}

template <class K>
void sort_bitonic(K* keys, int64_t size) {
  if (size == kUnrolled) return sort_bitonic(keys, Fixed<kUnrolled>());
  for (int64_t at = 0; at < size / 2; ++at) order(keys[at], keys[at + size / 2]);
  sort_bitonic(keys, half(size));
  sort_bitonic(keys + size / 2, half(size));
}

// Batcher's odd-even merge sort, the shortest simple network for 16.
template <class K>
PCDET3D_INLINE void sort_unrolled(K* keys) {
  const auto merge = []<int N, int Stride>(auto&& merge, K* keys) __attribute__((always_inline)) {
    if constexpr (2 * Stride == N) {
      order(keys[0], keys[Stride]);
    } else {
      merge.template operator()<N, 2 * Stride>(merge, keys);
      merge.template operator()<N, 2 * Stride>(merge, keys + Stride);
#pragma GCC unroll 16
      for (int at = Stride; at + Stride < N; at += 2 * Stride) order(keys[at], keys[at + Stride]);
    }
  };
  const auto sort = [&]<int N>(auto&& sort, K* keys) __attribute__((always_inline)) {
    if constexpr (N > 1) {
      sort.template operator()<N / 2>(sort, keys);
      sort.template operator()<N / 2>(sort, keys + N / 2);
      merge.template operator()<N, 1>(merge, keys);
    }
  };
  sort.template operator()<kUnrolled>(sort, keys);
}

template <class K>
void sort(K* keys, int64_t size) {
  if (size == kUnrolled) return sort_unrolled(keys);
  sort(keys, size / 2);
  sort(keys + size / 2, size / 2);
  for (int64_t at = 0; at < size / 2; ++at) order(keys[at], keys[size - 1 - at]);
  sort_bitonic(keys, size / 2);
  sort_bitonic(keys + size / 2, size / 2);
}

// For any k: candidates that some query may want wait until there is a batch, which is sorted and
// merged in. That takes O(log^2 k) steps a candidate, where insertion takes k.
template <class T>
class MergeList {
 public:
  explicit MergeList(int64_t k)
      : capacity_(std::bit_ceil<uint64_t>(std::max(k, kUnrolled))),
        best_(capacity_),
        waiting_(capacity_ + kFanout) {}

  void clear() { std::fill_n(best_.data(), capacity_, empty_key<T>()); }
  const Key<T>& operator[](int64_t rank) const { return best_[rank]; }

  PCDET3D_INLINE void offer(const Leaf<T>& leaf, const Lanes<T>& queries, Vec<T> bound) {
    Key<T>* next = &waiting_[num_waiting_];
    for (int at = 0; at < kFanout; ++at) {
      const Vec<T> distance = squared_distance(splat_point(leaf.points, at), queries);
      *next = Key<T>::of(distance, leaf.index[at]);
      next += bits(distance <= bound) != 0;
    }
    num_waiting_ = next - waiting_.data();
    if (num_waiting_ >= capacity_) merge(&waiting_[num_waiting_ -= capacity_], capacity_);
  }

  void flush() {
    if (num_waiting_ == 0) return;
    const int64_t size = std::bit_ceil<uint64_t>(std::max(num_waiting_, kUnrolled));
    std::fill(&waiting_[num_waiting_], &waiting_[size], empty_key<T>());
    merge(waiting_.data(), size);
    num_waiting_ = 0;
  }

 private:
  void merge(Key<T>* batch, int64_t size) {
    sort(batch, size);
    for (int64_t at = 0; at < size; ++at) {
      Key<T> loser = batch[at];
      order(best_[capacity_ - 1 - at], loser);
    }
    sort_bitonic(best_.data(), capacity_);
  }

  int64_t capacity_, num_waiting_ = 0;
  Buffer<Key<T>> best_, waiting_;
};

}  // namespace pcdet3d::nearest
