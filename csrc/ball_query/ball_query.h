#pragma once

#include "common/op.h"
#include "common/search.h"

namespace pcdet3d {

// Fills `indices` (B, M, k) with the k lowest indices strictly inside each ball, padded with the
// first (-1 if there is none), and `counts` (B, M). The radius is rounded to the points' type,
// then squared. N may be 0.
void ball_query_kernel(const Search& search, double radius, const Tensor& indices,
                       const Tensor& counts);

inline std::tuple<Tensor, Tensor> ball_query(Tensor points, Tensor queries, double radius,
                                             int64_t k, OptionalTensor lengths,
                                             OptionalTensor query_lengths) {
  const Search search(points, queries, lengths, query_lengths);
  require(radius >= 0, "radius must not be negative, but is ", radius);
  require(k >= 1 && k <= kMaxPerCloud, "k must lie in [1, ", kMaxPerCloud, "], but is ", k);
  Tensor indices = allocate(points, {search.batch, search.num_queries, k}, ScalarType::Long);
  Tensor counts = allocate(points, {search.batch, search.num_queries}, ScalarType::Long);
  if (indices.numel() > 0) ball_query_kernel(search, radius, indices, counts);
  return {indices, counts};
}

PCDET3D_OP(ball_query,
           "(Tensor points, Tensor queries, float radius, SymInt k, Tensor? lengths,"
           " Tensor? query_lengths) -> (Tensor, Tensor)")

}  // namespace pcdet3d
