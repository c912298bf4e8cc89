// The arguments that kNN and ball query share.
#pragma once

#include "common/checks.h"

namespace pcdet3d {

struct Search {
  Search(const Tensor& given_points, const Tensor& given_queries,
         const OptionalTensor& given_lengths, const OptionalTensor& given_query_lengths) {
    const Arguments arguments(given_points);
    const ScalarType dtype = compute_type(given_queries) == ScalarType::Double
                                 ? ScalarType::Double
                                 : compute_type(given_points);
    points = arguments.points(given_points, "points", "B", dtype);
    batch = points.size(0);
    queries = arguments.points(given_queries, "queries", batch, dtype);
    lengths = arguments.lengths(given_lengths, "lengths", batch);
    query_lengths = arguments.lengths(given_query_lengths, "query_lengths", batch);
    num_points = points.size(1);
    num_queries = queries.size(1);
    check_count(num_points + num_queries, "points and queries");
  }

  Tensor points, queries;                 // (B, N, 3) and (B, M, 3), both float32 or both float64
  OptionalTensor lengths, query_lengths;  // (B,) int64
  int64_t batch, num_points, num_queries;
};

}  // namespace pcdet3d
