// The spatial index: each cloud's points in Morton order, under a tree of boxes as wide as a warp.
#pragma once

#include "common/cuda/geometry.h"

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
