// Builds the index: a merge sort, then the boxes, level by level.
#include "common/cuda/spatial_index.h"

namespace pcdet3d {
namespace {

constexpr int kMergedPerThread = 4;
constexpr int kSortTile = kBlock * kMergedPerThread;

// `points` holds sorted runs of `run` points. Gives the points that stand at `first` and after it,
// once each pair of runs is merged.
template <class T>
__device__ void merge(const Point<T>* points, unsigned size, unsigned run, unsigned first,
                      Point<T> (&merged)[kMergedPerThread]) {
  unsigned left = 0, left_end = 0, right = 0, right_end = 0;
#pragma unroll
  for (unsigned item = 0; item < kMergedPerThread; ++item) {
    const unsigned position = first + item;
    if (position >= size) break;
    const unsigned taken = position & (2 * run - 1);
    if (item == 0 || taken == 0) {
      const unsigned start = position - taken;
      left_end = min(start + run, size);
      right_end = min(left_end + run, size);
      // `taken` points come before `position`: the more from the left, the fewer from the right.
      const unsigned sum = left_end + position;
      left = first_failing(position - min(taken, right_end - left_end), min(position, left_end),
                           [&](unsigned at) { return precedes(points[at], points[sum - at - 1]); });
      right = sum - left;
    }
    const bool from_left =
        right == right_end || (left < left_end && precedes(points[left], points[right]));
    merged[item] = points[from_left ? left++ : right++];
  }
}

template <class T>
__device__ void put(const Point<T> (&merged)[kMergedPerThread], Point<T>* points, unsigned size,
                    unsigned first) {
#pragma unroll
  for (unsigned item = 0; item < kMergedPerThread; ++item) {
    if (first + item < size) points[first + item] = merged[item];
  }
}

template <class T>
__global__ void __launch_bounds__(kBlock)
    sort_tiles(Clouds<T> clouds, int tiles, Point<T>* sorted) {
  __shared__ Point<T> tile[kSortTile];
  const int64_t cloud = blockIdx.x / tiles, start = int64_t(blockIdx.x % tiles) * kSortTile;
  const unsigned size = min(clouds.size - start, int64_t(kSortTile));
  const unsigned first = threadIdx.x * kMergedPerThread;
  for (unsigned item = threadIdx.x; item < size; item += kBlock) {
    const Point<T> point = clouds.at(cloud, start + item);
    // Adding 0 turns -0 into 0, so that equal coordinates have equal bits.
    tile[item] = {point.x + 0, point.y + 0, point.z + 0, point.index};
  }
  __syncthreads();
  for (unsigned run = 1; run < size; run *= 2) {
    Point<T> merged[kMergedPerThread];
    merge(tile, size, run, first, merged);
    __syncthreads();
    put(merged, tile, size, first);
    __syncthreads();
  }
  for (unsigned item = threadIdx.x; item < size; item += kBlock) {
    sorted[cloud * clouds.size + start + item] = tile[item];
  }
}

template <class T>
__global__ void __launch_bounds__(kBlock)
    merge_runs(const Point<T>* runs, int64_t size, int tiles, unsigned run, Point<T>* sorted) {
  const int64_t cloud = blockIdx.x / tiles;
  const unsigned first = blockIdx.x % tiles * kSortTile + threadIdx.x * kMergedPerThread;
  Point<T> merged[kMergedPerThread];
  merge(runs + cloud * size, size, run, first, merged);
  put(merged, sorted + cloud * size, size, first);
}

// A warp for each of the `width` boxes of one level, which starts at box `first`.
template <class T>
__global__ void __launch_bounds__(kBlock)
    enclose_level(int64_t warps, Tree<T> trees, int first, int width) {
  const int64_t warp = warp_id();
  if (warp >= warps) return;
  const Tree<T> tree = trees.of_cloud(warp / width);
  const int box = first + warp % width;
  const int64_t child = int64_t(box + 1) * kWarp + lane_id();
  Box<T> part = child < tree.num_boxes ? tree.boxes[child] : Box<T>::empty();
  if (box >= tree.first_leaf) {
    const Point<T> point = tree.leaf_point(box);
    if (point.is_usable()) part = Box<T>::around(point);
  }
  const Box<T> whole = team_sum(part);
  if (lane_id() == 0) tree.boxes[box] = whole;
}

template <class T>
Tree<T> tree_shape(int64_t num_points) {
  const int64_t leaves = divide_up(num_points, kWarp * kWarp) * kWarp;
  int first_leaf = 0;
  for (int64_t width = kWarp; width < leaves; width *= kWarp) first_leaf += width;
  return {nullptr, nullptr, int(num_points), int(first_leaf + leaves), first_leaf};
}

}  // namespace

template <class T>
Scratch<Point<T>> sort_points(const Tensor& points, const OptionalTensor& lengths) {
  const int64_t batch = points.size(0), size = points.size(1), tiles = divide_up(size, kSortTile);
  Scratch<Point<T>> sorted(points, batch * size), runs(points, tiles > 1 ? batch * size : 0);
  launch(points, sort_tiles<T>, batch * tiles, kBlock, Clouds<T>(points, lengths), tiles,
         sorted.data());
  for (int64_t run = kSortTile; run < size; run *= 2) {
    std::swap(sorted, runs);
    launch(points, merge_runs<T>, batch * tiles, kBlock, runs.data(), size, tiles, run,
           sorted.data());
  }
  return sorted;
}

template <class T>
SpatialIndex<T>::SpatialIndex(const Tensor& points, const OptionalTensor& lengths)
    : points_(sort_points<T>(points, lengths)),
      trees_(tree_shape<T>(points.size(1))),
      boxes_(points, points.size(0) * trees_.num_boxes) {
  trees_.points = points_.data();
  trees_.boxes = boxes_.data();
  for (int first = trees_.first_leaf, end = trees_.num_boxes; end > 0;
       end = first, first = first / kWarp - 1) {
    launch_warps(points, enclose_level<T>, points.size(0) * (end - first), trees_, first,
                 end - first);
  }
}

template Scratch<Point<float>> sort_points(const Tensor&, const OptionalTensor&);
template Scratch<Point<double>> sort_points(const Tensor&, const OptionalTensor&);
template class SpatialIndex<float>;
template class SpatialIndex<double>;

}  // namespace pcdet3d
