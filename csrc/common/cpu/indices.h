// Checks of index values. They run before a kernel, whose inner loops can then trust them.
#pragma once

#include <atomic>
#include <span>

#include "common/cpu/parallel.h"
#include "common/inverse.h"

namespace pcdet3d {

// Raises IndexError unless all values lie in [low, end).
template <class Index>
void check_range(const Tensor& tensor, const char* name, int64_t low, int64_t end) {
  using Unsigned = std::make_unsigned_t<Index>;
  const Index* values = input<Index>(tensor);
  const auto is_outside = [=](Index value) {
    return Unsigned(Unsigned(value) - Unsigned(low)) >= Unsigned(end - low);
  };
  std::atomic<bool> any_outside = false;
  parallel_ranges(tensor.numel(), grain_for(1), [&](int64_t begin, int64_t stop) {
    Index outside = 0;
    for (int64_t at = begin; at < stop; ++at) outside |= is_outside(values[at]);
    if (outside) any_outside = true;
  });
  if (!any_outside) return;
  require<std::out_of_range>(false, name, " holds ",
                             *std::find_if(values, values + tensor.numel(), is_outside),
                             ", but must lie in [", low, ", ", end, ")");
}

inline const int64_t* checked_indices(const Tensor& indices, int64_t num_points) {
  check_range<int64_t>(indices, "indices", -1, num_points);
  return input<int64_t>(indices);
}

// Walks the slots, of rows of k, that name a point.
class InverseLists {
 public:
  InverseLists(const Inverse& inverse, int64_t k)
      : offsets_(input<int32_t>(inverse.offsets)),
        slots_(input<int32_t>(inverse.slots)),
        num_offsets_(inverse.offsets.size(1)),
        num_slots_(inverse.slots.size(1)),
        shift_(31 + std::bit_width<uint64_t>(k - 1)),
        reciprocal_((uint64_t{1} << shift_) / k + 1) {
    check_range<int32_t>(inverse.offsets, "inverse.offsets", 0, num_slots_ + 1);
    check_range<int32_t>(inverse.slots, "inverse.slots", 0, num_slots_);
  }

  // Calls body(row, slot), both counted within the cloud.
  template <class Body>
  __attribute__((always_inline)) void for_each(int64_t cloud, int64_t point, Body&& body) const {
    const int32_t* offsets = offsets_ + cloud * num_offsets_ + point;
    const int32_t* slots = slots_ + cloud * num_slots_;
    for (int64_t at = offsets[0], end = offsets[1]; at < end; ++at) {
      const uint64_t slot = slots[at];
      body(int64_t(slot * reciprocal_ >> shift_), int64_t(slot));
    }
  }

 private:
  const int32_t *offsets_, *slots_;
  int64_t num_offsets_, num_slots_;
  int shift_;  // with `reciprocal_`, divides any 31-bit number by k exactly
  uint64_t reciprocal_;
};

}  // namespace pcdet3d
