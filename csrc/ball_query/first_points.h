// A ball that holds much of a cloud is full after the cloud's first few points. Trying those in
// order beats the index, which would find far more hits than are needed.
#pragma once

#include "common/cpu/spatial_index.h"

namespace pcdet3d {

template <class T>
class FirstPoints {
 public:
  static constexpr size_t kMost = 4096;

  explicit FirstPoints(Cloud<T> cloud)
      : num_leaves_(ceil_div(std::min(cloud.size(), kMost), kFanout)), leaves_(num_leaves_) {
    for (size_t at = 0; at < num_leaves_ * kFanout; ++at) {
      leaves_[at / kFanout].place(at % kFanout, at < cloud.size() ? cloud[at] : Bounds<T>().low,
                                  at);
    }
  }

  // Whether k of them are inside the ball. `hits` gets those in order, and needs room for 16 more.
  bool fill(const Lanes<T>& query, T squared_radius, int64_t k, simd::Int<T>* hits) const {
    int64_t count = 0;
    for (size_t number = 0; number < num_leaves_ && count < k; ++number) {
      const Leaf<T>& leaf = leaves_[number];
      for (int at = 0; at < kFanout; at += simd::kLanes<T>) {
        const auto inside = squared_distance(load_lanes(leaf.points, at), query) < squared_radius;
        count += simd::compress(hits + count, simd::load(leaf.index + at), simd::bits(inside));
      }
    }
    return count >= k;
  }

 private:
  size_t num_leaves_;
  Buffer<Leaf<T>> leaves_;
};

}  // namespace pcdet3d
