#include "common/cuda/spatial_index.h"
#include "spatial_order/spatial_order.h"

namespace pcdet3d {
namespace {

template <class T>
__global__ void __launch_bounds__(kBlock)
    list_indices(int64_t count, const Point<T>* sorted, int64_t* order) {
  if (thread_id() < count) order[thread_id()] = sorted[thread_id()].index;
}

}  // namespace

void spatial_order_kernel(const Tensor& points, const Tensor& order) {
  dispatch_real(points, [&]<class T>() {
    const auto sorted = sort_points<T>(points, std::nullopt);
    launch_threads(points, list_indices<T>, order.numel(), sorted.data(), output<int64_t>(order));
  });
}

}  // namespace pcdet3d
