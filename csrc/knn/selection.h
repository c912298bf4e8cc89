// For a few queries and a large k, a packet would sort mostly empty lanes. Each query then measures
// every point, and sorts those within its k-th distance.
#pragma once

#include "common/cpu/spatial_index.h"

namespace pcdet3d::nearest {

constexpr bool suits_selection(int64_t num_queries, int64_t k) {
  return num_queries <= 8 && k > 512;
}

template <class T>
void select_nearest(Cloud<T> points, const Point<T>& query, size_t k, T* distances,
                    int64_t* indices) {
  using Bits = std::make_unsigned_t<simd::Int<T>>;  // which are ordered like the distances
  struct Candidate {
    Bits key;
    uint32_t index;
  };
  const Buffer<Candidate> candidates(points.size()), spare(points.size());
  size_t size = 0;
  for (uint32_t index = 0; index < points.size(); ++index) {
    candidates[size] = {std::bit_cast<Bits>(squared_distance(points[index], query)), index};
    size += is_finite(points[index]) && is_finite(query);
  }
  if (size > 2 * k) {
    Candidate* const copy = spare.data();
    std::copy_n(candidates.data(), size, copy);
    std::ranges::nth_element(copy, copy + k - 1, copy + size, {}, &Candidate::key);
    const auto is_beyond = [last = copy[k - 1].key](Candidate c) { return c.key > last; };
    size =
        std::remove_if(candidates.data(), candidates.data() + size, is_beyond) - candidates.data();
  }
  radix_sort(std::span(candidates.data(), size), spare.data(), 8 * sizeof(T) - 1);
  for (size_t rank = 0; rank < k; ++rank) {
    const bool is_filled = rank < size;
    distances[rank] =
        is_filled ? std::sqrt(std::bit_cast<T>(candidates[rank].key)) : simd::kInfinity<T>;
    indices[rank] = is_filled ? int64_t(candidates[rank].index) : -1;
  }
}

}  // namespace pcdet3d::nearest
