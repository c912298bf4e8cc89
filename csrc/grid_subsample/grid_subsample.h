#pragma once

#include <array>
#include <cmath>

#include "common/op.h"

namespace pcdet3d {

// A point lies in cell floor((point - low) / cell_size), computed in float64, where `low` is the
// minimum corner of the finite points. Occupied cells are numbered in the order of (x, y, z).
struct Cells {
  Tensor of_point;  // (N,) int64; -1 for a non-finite point
  Tensor offsets;   // (M + 1,) int64: cell m holds `members[offsets[m] : offsets[m + 1]]`
  Tensor members;   // int64 point indices, ascending within a cell
};

// The number of cells along each axis, whose product fits 62 bits.
inline std::array<int64_t, 3> grid_shape(const double* low, const double* high, double cell_size) {
  std::array<double, 3> sizes;
  for (int axis = 0; axis < 3; ++axis) {
    sizes[axis] = std::floor((high[axis] - low[axis]) / cell_size) + 1;
  }
  require(sizes[0] * sizes[1] * sizes[2] <= 0x1p62, "the points span ", sizes[0], " x ", sizes[1],
          " x ", sizes[2], " cells of size ", cell_size,
          ", more than 2^62 in all: remove far outliers or use larger cells");
  return {int64_t(sizes[0]), int64_t(sizes[1]), int64_t(sizes[2])};
}

// `points` (N, 3) is float32 or float64; N may be 0.
Cells grid_cells_kernel(const Tensor& points, double cell_size);
// Fills `means` (M, C) from `values` (N, C) of the same dtype, summed in float64.
void cell_means_kernel(const Cells& cells, const Tensor& values, const Tensor& means);
// Fills `majority` (M,) with each cell's commonest label, the lowest among equals.
void cell_majority_kernel(const Cells& cells, const Tensor& labels, const Tensor& majority);

inline std::tuple<Tensor, Tensor, Tensor, Tensor> grid_subsample(Tensor points, double cell_size,
                                                                 Tensor features,
                                                                 OptionalTensor labels) {
  const Arguments arguments(points);
  points = arguments.floating(points, "points", {"N", 3});
  const int64_t num_points = points.size(0);
  check_count(num_points, "points");
  require(cell_size > 0 && std::isfinite(cell_size), "cell_size must be positive, but is ",
          cell_size);
  features = arguments.floating(features, "features", {num_points, "C"});
  if (labels) labels = arguments.integer(*labels, "labels", {num_points});

  const Cells cells = grid_cells_kernel(dense(points, compute_type(points)), cell_size);
  const int64_t count = cells.offsets.size(0) - 1;
  const auto means_of = [&](const Tensor& values) {
    Tensor means = allocate(values, {count, values.size(1)});
    if (means.numel() > 0) cell_means_kernel(cells, values, means);
    return means;
  };
  Tensor majority = allocate(points, {labels ? count : 0}, ScalarType::Long);
  if (majority.numel() > 0) cell_majority_kernel(cells, *labels, majority);
  return {means_of(points), means_of(features), majority, cells.of_point};
}

PCDET3D_OP(grid_subsample,
           "(Tensor points, float cell_size, Tensor features, Tensor? labels)"
           " -> (Tensor, Tensor, Tensor, Tensor)")

}  // namespace pcdet3d
