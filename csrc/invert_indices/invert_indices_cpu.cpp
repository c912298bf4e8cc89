// A counting sort for each cloud.
#include <numeric>

#include "common/cpu/indices.h"
#include "invert_indices/invert_indices.h"

namespace pcdet3d {

void invert_indices_kernel(const Tensor& indices, const Inverse& inverse) {
  const int64_t num_slots = indices.size(1), num_lists = inverse.offsets.size(1);
  const int64_t* const all_indices = checked_indices(indices, num_lists - 1);
  parallel_tasks(indices.size(0), [&](int64_t cloud) {
    const int64_t* const targets = all_indices + cloud * num_slots;
    int32_t* const slots = output<int32_t>(inverse.slots) + cloud * num_slots;
    // List 0 has the empty slots. Filling moves each list's start on to that of the next.
    int32_t* const starts = output<int32_t>(inverse.offsets) + cloud * num_lists;
    std::fill_n(starts, num_lists, 0);
    for (int64_t slot = 0; slot < num_slots; ++slot) ++starts[targets[slot] + 1];
    std::exclusive_scan(starts, starts + num_lists, starts, 0);
    for (int32_t slot = 0; slot < num_slots; ++slot) slots[starts[targets[slot] + 1]++] = slot;
  });
}

}  // namespace pcdet3d
