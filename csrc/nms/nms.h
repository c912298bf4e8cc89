#pragma once

#include <torch/headeronly/macros/Macros.h>

#include "common/op.h"

namespace pcdet3d {

// Fills `keep` (B, P) bool for `boxes` (B, P, 6), float32 or float64, which are ranked best first.
// A box is kept if it is finite and no kept box before it, of the same label if `labels` (B, P)
// int64 is given, has an `iou` with it above the threshold, rounded to the boxes' type.
void nms_kernel(const Tensor& boxes, const OptionalTensor& labels, double iou_threshold,
                const Tensor& keep);

// One row of `boxes`.
template <class T>
struct CenteredBox {
  C10_HOST_DEVICE bool is_finite() const {
    bool finite = true;
    for (int axis = 0; axis < 3; ++axis) {
      finite &= center[axis] - center[axis] == 0 && size[axis] - size[axis] == 0;
    }
    return finite;
  }

  // Rounds exactly as `box_iou` does in Python.
  C10_HOST_DEVICE T iou(const CenteredBox& other) const {
    T overlap[3];
    for (int axis = 0; axis < 3; ++axis) {
      const T offset = center[axis] - other.center[axis];
      const T reach = product(size[axis] + other.size[axis], 0.5) - (offset < 0 ? -offset : offset);
      const T narrower = size[axis] < other.size[axis] ? size[axis] : other.size[axis];
      overlap[axis] = reach < narrower ? reach : narrower;
      if (!(overlap[axis] > 0)) return 0;
    }
    const T shared = volume(overlap);
    return shared / ((volume(size) + volume(other.size)) - shared);
  }

  T center[3], size[3];

 private:
  C10_HOST_DEVICE static T volume(const T* edges) {
    return product(product(edges[0], edges[1]), edges[2]);
  }

  // Never contracted into an FMA.
  C10_HOST_DEVICE static T product(T a, T b) {
#ifdef __CUDA_ARCH__
    if constexpr (std::is_same_v<T, float>) {
      return __fmul_rn(a, b);
    } else {
      return __dmul_rn(a, b);
    }
#else
    return a * b;
#endif
  }
};

inline Tensor nms(Tensor boxes, OptionalTensor labels, double iou_threshold) {
  const Arguments arguments(boxes);
  boxes = arguments.floating(boxes, "boxes", {"B", "P", 6}, compute_type(boxes));
  const int64_t batch = boxes.size(0), num_boxes = boxes.size(1);
  check_count(num_boxes, "boxes");
  if (labels) labels = arguments.integer(*labels, "labels", {batch, num_boxes});
  require(iou_threshold >= 0 && iou_threshold <= 1, "iou_threshold must lie in [0, 1], but is ",
          iou_threshold);
  Tensor keep = allocate(boxes, {batch, num_boxes}, ScalarType::Bool);
  if (keep.numel() > 0) nms_kernel(boxes, labels, iou_threshold, keep);
  return keep;
}

PCDET3D_OP(nms, "(Tensor boxes, Tensor? labels, float iou_threshold) -> Tensor")

}  // namespace pcdet3d
