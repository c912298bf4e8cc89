#pragma once

#include "common/inverse.h"
#include "common/op.h"

namespace pcdet3d {

// Fills `inverse.slots` with the stable argsort of `indices` (B, S), so that empty slots come
// first, and `inverse.offsets[b, n]` with the number of indices below n. S and N may be 0.
void invert_indices_kernel(const Tensor& indices, const Inverse& inverse);

inline std::tuple<Tensor, Tensor> invert_indices(Tensor indices, int64_t num_points) {
  indices = Arguments(indices).integer(indices, "indices", {"B", "S"});
  const int64_t batch = indices.size(0);
  check_count(num_points, "points");
  check_count(indices.size(1), "slots");
  const Inverse inverse{allocate(indices, {batch, num_points + 1}, ScalarType::Int),
                        allocate(indices, {batch, indices.size(1)}, ScalarType::Int)};
  if (batch > 0) invert_indices_kernel(indices, inverse);
  return {inverse.offsets, inverse.slots};
}

PCDET3D_OP(invert_indices, "(Tensor indices, SymInt num_points) -> (Tensor, Tensor)")

}  // namespace pcdet3d
