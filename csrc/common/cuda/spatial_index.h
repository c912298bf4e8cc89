// The spatial index: each cloud's points in Morton order, under a tree of boxes as wide as a warp.
#pragma once

#include "common/cuda/morton.h"

namespace pcdet3d {

// The (B, N) points in Morton order, equal ones by index, unusable ones last. T is float or double.
template <class T>
Scratch<Point<T>> sort_points(const Tensor& points, const OptionalTensor& lengths);

// A tree is laid out like a heap: node n holds boxes 32 n to 32 n + 31, and box m encloses node
// m + 1. From `first_leaf` on, each box encloses 32 consecutive points instead.
template <class T>
struct Tree {
  static constexpr int kMaxDepth = 6;

  __device__ Tree of_cloud(int64_t cloud) const {
    return {points + cloud * num_points, boxes + cloud * num_boxes, num_points, num_boxes,
            first_leaf};
  }

  // This lane's point in the leaf with that box.
  __device__ Point<T> leaf_point(int box) const {
    const int64_t position = int64_t(box - first_leaf) * kWarp + lane_id();
    return position < num_points ? points[position] : Point<T>::unusable(0);
  }

  // About where `point` would stand in the order. The whole warp searches, 32 ways a step.
  __device__ int position_of(const Point<T>& point) const {
    int64_t first = 0;
    const int64_t under_root_box = int64_t(first_leaf) * (kWarp - 1) + kWarp;  // 32^depth points
    for (int64_t span = under_root_box; span >= kWarp; span /= kWarp) {
      const int64_t probe = first + (lane_id() + 1) * span;
      first += __popc(lanes_where(probe < num_points && precedes(points[probe], point))) * span;
    }
    return first;
  }

  __device__ int leaf_at(int position) const { return first_leaf + position / kWarp; }

  const Point<T>* points;
  Box<T>* boxes;
  int num_points, num_boxes, first_leaf;
};

// Builds and owns the trees of a batch, for N > 0.
template <class T>
class SpatialIndex {
 public:
  SpatialIndex(const Tensor& points, const OptionalTensor& lengths);
  const Tree<T>& trees() const { return trees_; }

 private:
  Scratch<Point<T>> points_;
  Tree<T> trees_;
  Scratch<Box<T>> boxes_;
};

}  // namespace pcdet3d
