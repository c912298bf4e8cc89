// The (B, M, K) indices of a gather from (B, N, C) features.
#pragma once

#include "common/cuda/launch.h"

namespace pcdet3d {

// Rows and points are numbered through the whole batch.
struct Neighbors {
  struct Row {
    // The point in slot j, or -1.
    __device__ int64_t operator[](int j) const {
      const int64_t index = indices[j];
      return is_filled(index, num_points) ? first_point + index : -1;
    }

    const int64_t* indices;
    int64_t first_point, num_points;
  };

  Neighbors(const Tensor& indices, int64_t num_points)
      : indices(input<int64_t>(indices)),
        num_points(num_points),
        num_rows(indices.size(1)),
        k(indices.size(2)) {}

  __device__ Row of(int64_t row) const {
    return {indices + row * k, row / num_rows * num_points, num_points};
  }

  const int64_t* indices;
  int64_t num_points, num_rows;
  int k;
};

}  // namespace pcdet3d
