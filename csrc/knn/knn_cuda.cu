// A warp for each query.
#include "common/cuda/tree_search.h"
#include "knn/knn.h"

namespace pcdet3d {
namespace {

template <class T>
struct ByDistance {
  using Key = DistanceKey<T>;

  __device__ Key of(const Point<T>& point) const {
    const Key key = distance_key(squared_distance(point, query), point.index);
    return point.is_usable() ? key : Key::none();
  }

  __device__ Key lowest(const Box<T>& box) const {
    return distance_key(box.least_squared_distance(query), box.low.index);
  }

  __device__ Key highest(const Box<T>& box) const {
    return distance_key(box.greatest_squared_distance(query), box.high.index);
  }

  Point<T> query;
};

// Queries that are the points themselves are taken in the tree's order, which keeps leaves cached.
template <class T>
__global__ void __launch_bounds__(kBlock, 4)
    find_neighbors(int64_t warps, Tree<T> trees, Clouds<T> queries, bool are_the_points, int k,
                   T* distances, int64_t* indices) {
  const int64_t warp = warp_id(), cloud = warp / queries.size;
  if (warp >= warps) return;
  const Tree<T> tree = trees.of_cloud(cloud);
  const int turn = warp - cloud * queries.size;
  const int index = are_the_points ? tree.points[turn].index : turn;
  const ByDistance<T> ranking{queries.at(cloud, index)};
  distances += (cloud * queries.size + index) * k;
  indices += (cloud * queries.size + index) * k;
  int64_t found = 0;
  if (ranking.query.is_usable()) {
    const int seed = tree.leaf_at(are_the_points ? turn : tree.position_of(ranking.query));
    found = find_lowest(tree, ranking, seed, k, [&](int rank, DistanceKey<T> key) {
      distances[rank] = sqrt(distance_of(key));
      indices[rank] = key.index();
    });
  }
  for (int64_t rank = found + lane_id(); rank < k; rank += kWarp) {
    distances[rank] = INFINITY;
    indices[rank] = -1;
  }
}

}  // namespace

void knn_kernel(const Search& search, const Tensor& distances, const Tensor& indices) {
  const bool are_the_points = search.num_queries == search.num_points &&
                              search.queries.const_data_ptr() == search.points.const_data_ptr();
  dispatch_real(search.points, [&]<class T>() {
    const SpatialIndex<T> index(search.points, search.lengths);
    launch_warps(indices, find_neighbors<T>, search.batch * search.num_queries, index.trees(),
                 Clouds<T>(search.queries, search.query_lengths), are_the_points, indices.size(2),
                 output<T>(distances), output<int64_t>(indices));
  });
}

}  // namespace pcdet3d
