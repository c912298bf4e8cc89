// A warp for each query. It searches the tree or, where that cannot pay, scans the points in order.
#include "ball_query/ball_query.h"
#include "common/cuda/tree_search.h"

namespace pcdet3d {
namespace {

constexpr int64_t kMaxScanned = 4096;

template <class T>
struct ByIndexInBall {
  using Key = pcdet3d::Key<1>;

  __device__ Key key_if_inside(T squared, int index) const {
    return {{squared < squared_radius ? unsigned(index) : ~0u}};
  }

  __device__ Key of(const Point<T>& point) const {
    return key_if_inside(squared_distance(point, center), point.index);
  }

  __device__ Key lowest(const Box<T>& box) const {
    return key_if_inside(box.least_squared_distance(center), box.low.index);
  }

  __device__ Key highest(const Box<T>& box) const { return {{unsigned(box.high.index)}}; }

  Point<T> center;
  T squared_radius;
};

// Both forms write the up to k lowest indices in the ball, and return their number.
template <class T>
__device__ int fill_ball(const Tree<T>& trees, int64_t cloud, const ByIndexInBall<T>& ball, int k,
                         int64_t* indices) {
  return find_lowest(trees.of_cloud(cloud), ball, kNoLeaf, k,
                     [&](int rank, Key<1> key) { indices[rank] = key.index(); });
}

template <class T>
__device__ int fill_ball(const Clouds<T>& points, int64_t cloud, const ByIndexInBall<T>& ball,
                         int k, int64_t* indices) {
  int found = 0;
  for (int64_t first = 0; first < points.size && found < k; first += kWarp) {
    const int index = ball.of(points.at(cloud, first + lane_id())).index();
    const unsigned inside = lanes_where(index >= 0);
    const int rank = found + __popc(inside & ((1u << lane_id()) - 1));
    if (index >= 0 && rank < k) indices[rank] = index;
    found += __popc(inside);
  }
  return min(found, k);
}

template <class T, class Points>
__global__ void __launch_bounds__(kBlock)
    fill_balls(int64_t rows, Points points, Clouds<T> queries, T squared_radius, int k,
               int64_t* indices, int64_t* counts) {
  const int64_t row = warp_id(), cloud = row / queries.size;
  if (row >= rows) return;
  const ByIndexInBall<T> ball{queries.at(cloud, row - cloud * queries.size), squared_radius};
  indices += row * k;
  const int64_t found = ball.center.is_usable() ? fill_ball(points, cloud, ball, k, indices) : 0;
  __syncwarp();  // any lane may have written the first index
  const int64_t padding = found > 0 ? indices[0] : -1;
  for (int64_t rank = found + lane_id(); rank < k; rank += kWarp) indices[rank] = padding;
  if (lane_id() == 0) counts[row] = found;
}

}  // namespace

void ball_query_kernel(const Search& search, double radius, const Tensor& indices,
                       const Tensor& counts) {
  const int64_t k = indices.size(2);
  dispatch_real(search.points, [&]<class T>() {
    const auto run = [&]<class Points>(const Points& points) {
      launch_warps(indices, fill_balls<T, Points>, counts.numel(), points,
                   Clouds<T>(search.queries, search.query_lengths), T(radius) * T(radius), k,
                   output<int64_t>(indices), output<int64_t>(counts));
    };
    // The k / 32 walks through a full ball can visit k * k / 64 leaves; a scan takes N / 32 steps.
    if (search.num_points <= std::max(kMaxScanned, k * k / 4)) {
      run(Clouds<T>(search.points, search.lengths));
    } else {
      run(SpatialIndex<T>(search.points, search.lengths).trees());
    }
  });
}

}  // namespace pcdet3d
