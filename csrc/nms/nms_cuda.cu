// Boxes are settled a tile at a time; then the whole GPU tests the later ones against that tile.
#include "common/cuda/warp.h"
#include "nms/nms.h"

namespace pcdet3d {
namespace {

// Boxes are numbered through the whole batch.
template <class T>
struct Ranked {
  __device__ bool suppresses(int64_t earlier, int64_t later) const {
    return (!labels || labels[earlier] == labels[later]) &&
           boxes[earlier].iou(boxes[later]) > threshold;
  }

  // Whether a box has outlasted the tiles in front of the one that starts at rank `first`.
  __device__ bool is_alive(int64_t box, int64_t first) const {
    return first == 0 ? boxes[box].is_finite() : keep[box];
  }

  const CenteredBox<T>* boxes;
  const int64_t* labels;
  bool* keep;
  int64_t size;
  T threshold;
};

// A block for each cloud. Its warps take turns, and each settles its own 32 boxes.
template <class T>
__global__ void __launch_bounds__(kBlock) settle_tile(Ranked<T> ranked, int64_t first) {
  __shared__ unsigned kept_in[kBlock / kWarp];
  const int64_t tile = blockIdx.x * ranked.size + first, box = tile + threadIdx.x;
  const int warp = threadIdx.x / kWarp;
  const bool exists = first + threadIdx.x < ranked.size;
  bool is_alive = exists && ranked.is_alive(box, first);
  unsigned rivals = 0;
  for (int lane = 0; is_alive && lane < lane_id(); ++lane) {
    rivals |= unsigned(ranked.suppresses(tile + warp * kWarp + lane, box)) << lane;
  }
  for (int turn = 0; turn < kBlock / kWarp; ++turn) {
    if (turn == warp) {
      unsigned kept = lanes_where(is_alive);
      for (int lane = 0; lane < kWarp; ++lane) {
        if (kept >> lane & 1) kept &= ~lanes_where(rivals >> lane & 1);
      }
      if (lane_id() == 0) kept_in[turn] = kept;
      if (exists) ranked.keep[box] = kept >> lane_id() & 1;
    }
    __syncthreads();
    for (unsigned kept = kept_in[turn]; turn < warp && is_alive && kept; kept &= kept - 1) {
      is_alive = !ranked.suppresses(tile + turn * kWarp + lowest_lane(kept), box);
    }
  }
}

// A thread for each of the `later` boxes of a cloud that follow the tile.
template <class T>
__global__ void __launch_bounds__(kBlock)
    suppress_later(int64_t count, Ranked<T> ranked, int64_t first, int64_t later) {
  if (thread_id() >= count) return;
  const int64_t tile = thread_id() / later * ranked.size + first;
  const int64_t box = tile + kBlock + thread_id() % later;
  bool is_alive = ranked.is_alive(box, first);
  for (int64_t earlier = tile; is_alive && earlier < tile + kBlock; ++earlier) {
    is_alive = !(ranked.keep[earlier] && ranked.suppresses(earlier, box));
  }
  ranked.keep[box] = is_alive;
}

}  // namespace

void nms_kernel(const Tensor& boxes, const OptionalTensor& labels, double iou_threshold,
                const Tensor& keep) {
  const int64_t batch = boxes.size(0), size = boxes.size(1);
  dispatch_real(boxes, [&]<class T>() {
    const Ranked<T> ranked{input<CenteredBox<T>>(boxes), input<int64_t>(labels), output<bool>(keep),
                           size, T(iou_threshold)};
    for (int64_t first = 0; first < size; first += kBlock) {
      const int64_t later = std::max<int64_t>(size - first - kBlock, 0);
      launch(boxes, settle_tile<T>, batch, kBlock, ranked, first);
      launch_threads(boxes, suppress_later<T>, batch * later, ranked, first, later);
    }
  });
}

}  // namespace pcdet3d
