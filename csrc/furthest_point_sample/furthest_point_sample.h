#pragma once

#include "common/op.h"

namespace pcdet3d {

// Fills `samples` (B, num_samples). The first is `start` or, if that point is not finite or lies
// past its cloud's length, the lowest usable index. Slots past the usable points get -1.
void furthest_point_sample_kernel(const Tensor& points, const OptionalTensor& lengths,
                                  int64_t start, const Tensor& samples);

inline Tensor furthest_point_sample(Tensor points, int64_t num_samples, OptionalTensor lengths,
                                    int64_t start) {
  const Arguments arguments(points);
  points = arguments.points(points, "points", "B", compute_type(points));
  const int64_t batch = points.size(0), num_points = points.size(1);
  lengths = arguments.lengths(lengths, "lengths", batch);
  require(num_samples >= 0 && num_samples <= num_points, "cannot take ", num_samples,
          " samples from ", num_points, " points");
  require<std::out_of_range>(num_samples == 0 || (start >= 0 && start < num_points), "start is ",
                             start, ", but there are ", num_points, " points");
  Tensor samples = allocate(points, {batch, num_samples}, ScalarType::Long);
  if (samples.numel() > 0) furthest_point_sample_kernel(points, lengths, start, samples);
  return samples;
}

PCDET3D_OP(furthest_point_sample,
           "(Tensor points, SymInt num_samples, Tensor? lengths, SymInt start) -> Tensor")

}  // namespace pcdet3d
