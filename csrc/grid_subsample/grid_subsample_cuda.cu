// Sorts the points by cell. The host waits twice: for their bounds, and for the number of cells.
#include "common/cuda/aten.h"
#include "common/cuda/columns.h"
#include "common/cuda/segments.h"
#include "grid_subsample/grid_subsample.h"

namespace pcdet3d {
namespace {

constexpr int64_t kNoCell = INT64_MAX;

template <class T>
__device__ bool is_finite(const T* point) {
  return isfinite(point[0]) && isfinite(point[1]) && isfinite(point[2]);
}

// A total for `total_columns`. It starts empty, with both ends at 0.
struct Interval {
  __device__ Interval operator+(const Interval& other) const {
    if (!is_filled || !other.is_filled) return is_filled ? *this : other;
    return {fmin(low, other.low), fmax(high, other.high), true};
  }

  __device__ void write(double* column, int64_t channels) const {
    column[0] = low;
    column[channels] = high;
  }

  double low, high;
  bool is_filled;
};

template <class T>
struct FiniteBounds {
  __device__ Values<Interval, 1> operator()(const Stripe& stripe) const {
    T low = INFINITY, high = -INFINITY;
    for (int64_t row = stripe.first; row < stripe.end; row += stripe.step) {
      if (!is_finite(points + 3 * row)) continue;
      low = fmin(low, points[3 * row + stripe.channel]);
      high = fmax(high, points[3 * row + stripe.channel]);
    }
    Values<Interval, 1> bounds{};
    if (low <= high) bounds[0] = {low, high, true};
    return bounds;
  }

  const T* points;
};

struct Grid {
  double low[3], cell_size;
  int64_t shape[3];
};

template <class T>
__global__ void __launch_bounds__(kBlock)
    find_keys(int64_t count, const T* points, Grid grid, int64_t* keys) {
  if (thread_id() >= count) return;
  const T* point = points + 3 * thread_id();
  int64_t key = kNoCell;
  if (is_finite(point)) {
    key = 0;
    for (int axis = 0; axis < 3; ++axis) {
      key = key * grid.shape[axis] + int64_t((point[axis] - grid.low[axis]) / grid.cell_size);
    }
  }
  keys[thread_id()] = key;
}

__global__ void __launch_bounds__(kBlock)
    mark_starts(int64_t count, const int64_t* keys, int64_t* is_start) {
  const int64_t at = thread_id();
  if (at < count) is_start[at] = keys[at] != kNoCell && (at == 0 || keys[at] != keys[at - 1]);
}

// `ordinals` numbers the cells of the sorted points from 1.
__global__ void __launch_bounds__(kBlock)
    number_cells(int64_t count, const int64_t* keys, const int64_t* ordinals,
                 const int64_t* members, int64_t* of_point, int64_t* offsets) {
  const int64_t at = thread_id();
  if (at >= count) return;
  const bool has_cell = keys[at] != kNoCell;
  of_point[members[at]] = has_cell ? ordinals[at] - 1 : -1;
  if (has_cell && (at + 1 == count || keys[at + 1] != keys[at])) offsets[ordinals[at]] = at + 1;
}

template <class T>
struct CellMeans {
  using Sum = Values<double, 1>;

  __device__ Sum sum(const Segment<int64_t>& segment) const {
    Sum sum{};
    for (int item = 0; item < segment.size; ++item) {
      sum[0] += Compute<T>(values[segment.slot(item) * channels + segment.channel]);
    }
    return sum;
  }

  __device__ void write(int64_t cell, int64_t channel, const Sum& sum, int size) const {
    means[cell * channels + channel] = Compute<T>(sum[0] / size);
  }

  const T* values;
  T* means;
  int64_t channels;
};

// A ballot is a point's cell + 1, then the place where its label first stands in the sorted labels.
__global__ void __launch_bounds__(kBlock)
    cast_ballots(int64_t count, const int64_t* sorted_labels, const int64_t* order,
                 const int64_t* of_point, int64_t* ballots) {
  const int64_t at = thread_id();
  if (at >= count) return;
  const int64_t label = first_failing<int64_t>(
      0, at, [&](int64_t other) { return sorted_labels[other] < sorted_labels[at]; });
  ballots[at] = (of_point[order[at]] + 1) << 32 | label;
}

// A score is the length of a run of equal ballots, then their label's place, inverted.
__global__ void __launch_bounds__(kBlock)
    count_votes(int64_t count, const int64_t* ballots, unsigned long long* scores) {
  const int64_t at = thread_id();
  if (at >= count) return;
  const int64_t ballot = ballots[at], cell = (ballot >> 32) - 1;
  if (cell < 0 || (at > 0 && ballots[at - 1] == ballot)) return;
  const int64_t end =
      first_failing(at, count, [&](int64_t other) { return ballots[other] == ballot; });
  atomicMax(scores + cell, uint64_t(end - at) << 32 | ~uint32_t(ballot));
}

__global__ void __launch_bounds__(kBlock)
    name_winners(int64_t count, const int64_t* sorted_labels, int64_t* scores) {
  if (thread_id() < count) scores[thread_id()] = sorted_labels[~uint32_t(scores[thread_id()])];
}

Tensor to_host(const Tensor& tensor) {
  return torch::stable::to(tensor, torch::stable::Device(torch::headeronly::DeviceType::CPU));
}

template <class T>
Tensor cell_keys(const Tensor& points, double cell_size) {
  const Tensor bounds = allocate(points, {2, 3}, ScalarType::Double);
  total_columns<Interval, double, 1>(FiniteBounds<T>{input<T>(points)}, points.size(0), bounds);
  const Tensor host_bounds = to_host(bounds);
  const double *low = input<double>(host_bounds), *high = low + 3;
  const auto shape = grid_shape(low, high, cell_size);
  const Grid grid{{low[0], low[1], low[2]}, cell_size, {shape[0], shape[1], shape[2]}};
  const Tensor keys = allocate(points, {points.size(0)}, ScalarType::Long);
  launch_threads(points, find_keys<T>, keys.numel(), input<T>(points), grid, output<int64_t>(keys));
  return keys;
}

}  // namespace

Cells grid_cells_kernel(const Tensor& points, double cell_size) {
  const int64_t size = points.size(0);
  const Sorted keys = stable_sort(
      dispatch_real(points, [&]<class T>() { return cell_keys<T>(points, cell_size); }));
  const Tensor is_start = allocate(keys.values, {size});
  launch_threads(points, mark_starts, size, input<int64_t>(keys.values), output<int64_t>(is_start));
  const int64_t count = *input<int64_t>(to_host(torch::stable::sum(is_start)));
  Cells cells{allocate(is_start, {size}), allocate(is_start, {count + 1}), keys.order};
  torch::stable::zero_(cells.offsets);
  const Tensor ordinals = running_sums(is_start);
  launch_threads(points, number_cells, size, input<int64_t>(keys.values), input<int64_t>(ordinals),
                 input<int64_t>(cells.members), output<int64_t>(cells.of_point),
                 output<int64_t>(cells.offsets));
  return cells;
}

void cell_means_kernel(const Cells& cells, const Tensor& values, const Tensor& means) {
  dispatch_floating(values, [&]<class T>() {
    const CellMeans<T> term{input<T>(values), output<T>(means), values.size(1)};
    sum_segments<1, int64_t>(cells.offsets, cells.members, values.size(1), term);
  });
}

void cell_majority_kernel(const Cells& cells, const Tensor& labels, const Tensor& majority) {
  const Sorted sorted_labels = stable_sort(labels);
  const Tensor ballots = allocate(labels, {labels.numel()});
  launch_threads(labels, cast_ballots, labels.numel(), input<int64_t>(sorted_labels.values),
                 input<int64_t>(sorted_labels.order), input<int64_t>(cells.of_point),
                 output<int64_t>(ballots));
  const Tensor sorted_ballots = stable_sort(ballots).values;
  Tensor scores = majority;
  torch::stable::zero_(scores);
  launch_threads(labels, count_votes, labels.numel(), input<int64_t>(sorted_ballots),
                 output<unsigned long long>(scores));
  launch_threads(labels, name_winners, majority.numel(), input<int64_t>(sorted_labels.values),
                 output<int64_t>(scores));
}

}  // namespace pcdet3d
