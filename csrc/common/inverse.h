// The result of `invert_indices`, as an argument of the backward passes that read it.
#pragma once

#include "common/checks.h"

namespace pcdet3d {

// Point n of cloud b is named by the slots `slots[b, offsets[b, n] : offsets[b, n + 1]]`.
struct Inverse {
  Inverse checked(const Tensor& like, int64_t num_points, int64_t num_slots) const {
    const Arguments arguments(like);
    const int64_t batch = like.size(0);
    return {arguments.integer(offsets, "inverse.offsets", {batch, num_points + 1}, ScalarType::Int),
            arguments.integer(slots, "inverse.slots", {batch, num_slots}, ScalarType::Int)};
  }

  Tensor offsets;  // (B, N + 1) int32
  Tensor slots;    // (B, S) int32
};

}  // namespace pcdet3d
