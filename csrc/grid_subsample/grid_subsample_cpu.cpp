// Points are radix-sorted by the number of their cell, and each run is one cell.
#include "common/cpu/cloud.h"
#include "common/cpu/radix_sort.h"
#include "grid_subsample/grid_subsample.h"

namespace pcdet3d {
namespace {

struct Member {
  uint64_t key;
  int64_t index;
};

template <class T>
void sort_by_cell(Cloud<T> cloud, double cell_size, std::span<Member> members) {
  const auto bounds = bounds_of<T>(
      members.size(), [&](int64_t at) -> const Point<T>& { return cloud[members[at].index]; });
  const double low[] = {bounds.low[0], bounds.low[1], bounds.low[2]};
  const double high[] = {bounds.high[0], bounds.high[1], bounds.high[2]};
  const auto shape = grid_shape(low, high, cell_size);
  parallel_ranges(members.size(), grain_for(8), [&](int64_t begin, int64_t end) {
    for (Member& member : members.subspan(begin, end - begin)) {
      int64_t key = 0;
      for (int axis = 0; axis < 3; ++axis) {
        key = key * shape[axis] + int64_t((cloud[member.index][axis] - low[axis]) / cell_size);
      }
      member.key = key;
    }
  });
  const Buffer<Member> spare(members.size());
  radix_sort(members, spare.data(), std::bit_width<uint64_t>(shape[0] * shape[1] * shape[2] - 1));
}

// Calls worker(cell, its members) with a copy of `worker` for each thread.
template <class Worker>
void for_each_cell(const Cells& cells, const Worker& worker) {
  const int64_t *offsets = input<int64_t>(cells.offsets), *members = input<int64_t>(cells.members);
  parallel_ranges(cells.offsets.size(0) - 1, grain_for(32), [&](int64_t begin, int64_t end) {
    Worker own = worker;
    for (int64_t cell = begin; cell < end; ++cell) {
      own(cell, std::span(members + offsets[cell], members + offsets[cell + 1]));
    }
  });
}

}  // namespace

Cells grid_cells_kernel(const Tensor& points, double cell_size) {
  const int64_t num_points = points.size(0);
  const Buffer<Member> sorted(num_points);
  int64_t size = 0;
  dispatch_real(points, [&]<class T>() {
    const Cloud<T> cloud(input<Point<T>>(points), num_points);
    for (int64_t index = 0; index < num_points; ++index) {
      sorted[size].index = index;
      size += is_finite(cloud[index]);
    }
    if (size > 0) sort_by_cell(cloud, cell_size, {sorted.data(), size_t(size)});
  });

  const auto starts_cell = [&](int64_t at) {
    return at == 0 || sorted[at].key != sorted[at - 1].key;
  };
  int64_t count = 0;
  for (int64_t at = 0; at < size; ++at) count += starts_cell(at);
  const Cells cells{allocate(points, {num_points}, ScalarType::Long),
                    allocate(points, {count + 1}, ScalarType::Long),
                    allocate(points, {size}, ScalarType::Long)};
  int64_t *offsets = output<int64_t>(cells.offsets), *members = output<int64_t>(cells.members);
  for (int64_t at = 0, cell = 0; at < size; ++at) {
    members[at] = sorted[at].index;
    offsets[cell] = at;
    cell += starts_cell(at);
  }
  offsets[count] = size;
  int64_t* of_point = output<int64_t>(cells.of_point);
  if (size < num_points) std::fill_n(of_point, num_points, -1);
  for_each_cell(cells, [=](int64_t cell, std::span<const int64_t> members) {
    for (const int64_t member : members) of_point[member] = cell;
  });
  return cells;
}

void cell_means_kernel(const Cells& cells, const Tensor& values, const Tensor& means) {
  const int64_t channels = values.size(1);
  dispatch_floating(values, [&]<class Stored>() {
    const Stored* const rows = input<Stored>(values);
    Stored* const result = output<Stored>(means);
    for_each_cell(cells, [=](int64_t cell, std::span<const int64_t> members) {
      for (int64_t c = 0; c < channels; ++c) {
        double sum = 0;
        for (const int64_t member : members) sum += double(rows[member * channels + c]);
        result[cell * channels + c] = Stored(sum / members.size());
      }
    });
  });
}

void cell_majority_kernel(const Cells& cells, const Tensor& labels, const Tensor& majority) {
  const int64_t* const label_of = input<int64_t>(labels);
  int64_t* const result = output<int64_t>(majority);
  for_each_cell(cells, [=, votes = std::vector<int64_t>()](int64_t cell, auto members) mutable {
    votes.clear();
    for (const int64_t member : members) votes.push_back(label_of[member]);
    if (!std::ranges::is_sorted(votes)) std::ranges::sort(votes);
    for (size_t at = 0, run = 0, longest = 0; at < votes.size(); ++at) {
      run = at > 0 && votes[at] == votes[at - 1] ? run + 1 : 1;
      if (run > longest) longest = run, result[cell] = votes[at];
    }
  });
}

}  // namespace pcdet3d
