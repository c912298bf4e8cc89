#include "common/cpu/curve_order.h"
#include "spatial_order/spatial_order.h"

namespace pcdet3d {

void spatial_order_kernel(const Tensor& points, const Tensor& order) {
  const int64_t size = points.size(1);
  int64_t* const rows = output<int64_t>(order);
  dispatch_real(points, [&]<class T>() {
    const Clouds<T> clouds(points, std::nullopt);
    for_each_cloud(points.size(0), size, [&](int64_t cloud) {
      const CurveOrder<T> finite(clouds[cloud], true);
      int64_t* next = rows + cloud * size;
      int64_t* const end = next + size;
      for (const Entry& entry : finite.entries) *next++ = entry.index;
      for (int64_t index = 0; next != end; ++index) {
        if (!is_finite(clouds[cloud][index])) *next++ = index;
      }
    });
  });
}

}  // namespace pcdet3d
