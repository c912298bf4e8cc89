#pragma once

#include "common/op.h"
#include "common/search.h"

namespace pcdet3d {

// Fills `distances` and `indices` (B, M, k) in the order of (squared distance, index). Slots that
// cannot be filled get infinity and -1.
void knn_kernel(const Search& search, const Tensor& distances, const Tensor& indices);

inline std::tuple<Tensor, Tensor> knn(Tensor points, Tensor queries, int64_t k,
                                      OptionalTensor lengths, OptionalTensor query_lengths) {
  const Search search(points, queries, lengths, query_lengths);
  require(k >= 0 && k <= search.num_points, "cannot find ", k, " neighbours among ",
          search.num_points, " points");
  Tensor distances = allocate(search.points, {search.batch, search.num_queries, k});
  Tensor indices = allocate(points, {search.batch, search.num_queries, k}, ScalarType::Long);
  if (indices.numel() > 0) knn_kernel(search, distances, indices);
  return {distances, indices};
}

PCDET3D_OP(knn,
           "(Tensor points, Tensor queries, SymInt k, Tensor? lengths, Tensor? query_lengths)"
           " -> (Tensor, Tensor)")

}  // namespace pcdet3d
