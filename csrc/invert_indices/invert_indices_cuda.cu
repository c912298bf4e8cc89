#include "common/cuda/segments.h"
#include "invert_indices/invert_indices.h"

namespace pcdet3d {

void invert_indices_kernel(const Tensor& indices, const Inverse& inverse) {
  invert(indices, inverse);
}

}  // namespace pcdet3d
