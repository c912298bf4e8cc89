// Every leaf and node of the index remembers its point that is farthest from the picks so far. A
// new pick only updates those whose box is nearer to it than that, and the root names the next.
#include "common/cpu/spatial_index.h"
#include "furthest_point_sample/furthest_point_sample.h"

namespace pcdet3d {
namespace {

using namespace simd;

template <class T>
class Sampler {
 public:
  Sampler(Cloud<T> cloud, const SpatialIndex<T>& index)
      : cloud_(cloud),
        index_(index),
        nearest_(index.num_leaves() * kFanout),
        children_(index.num_nodes()) {
    const auto reset = [](T* distances, const Int<T>* indices) {
      for (int at = 0; at < kFanout; ++at) {
        distances[at] = indices[at] == kNoIndex ? kTaken : kInfinity<T>;
      }
    };
    for (int64_t leaf = 0; leaf < index.num_leaves(); ++leaf) {
      reset(&nearest_[leaf * kFanout], index.leaf(leaf).index);
    }
    for (int64_t position = 0; position < index.num_nodes(); ++position) {
      Children& children = children_[position];
      std::copy_n(index.node(0, position).lowest_index, kFanout, children.index);
      reset(children.distance, children.index);
    }
  }

  // Takes `pick`, and returns the point to take next.
  int64_t take(int64_t pick) {
    return update(index_.top(), 0, splat_point(cloud_[pick]), pick).index;
  }

 private:
  static constexpr T kTaken = -1;

  struct Farthest {
    T distance;
    Int<T> index;
  };
  struct alignas(64) Children {
    T distance[kFanout];
    Int<T> index[kFanout];
  };

  PCDET3D_INLINE static Farthest farthest_of(const T* distances, const Int<T>* indices) {
    const Vec<T> top = reduce(fold<T>([&](int at) { return load(distances + at); }, kMax), kMax);
    const auto tied = [&](int at) {
      return load(distances + at) == top ? load(indices + at) : kNoIndex;
    };
    return {top[0], reduce(fold<T>(tied, kMin), kMin)[0]};
  }

  PCDET3D_INLINE Farthest update_leaf(int64_t number, const Lanes<T>& point, Int<T> pick) {
    const Leaf<T>& leaf = index_.leaf(number);
    T* nearest = &nearest_[number * kFanout];
    for (int at = 0; at < kFanout; at += kLanes<T>) {
      const Vec<T> distance = squared_distance(load_lanes(leaf.points, at), point);
      store(nearest + at,
            load(leaf.index + at) == pick ? kTaken : min(distance, load(nearest + at)));
    }
    return farthest_of(nearest, leaf.index);
  }

  Farthest update(int level, int64_t number, const Lanes<T>& point, Int<T> pick) {
    const Node<T>& node = index_.node(level, number);
    Children& children = children_[index_.position(level, number)];
    // Among duplicates no distance shrinks, but the pick itself must still be struck out.
    const uint32_t affected = select<T>([&](int at) {
                                return node.gaps(at, point, point) < load(children.distance + at);
                              }) |
                              select<T>([&](int at) { return load(children.index + at) == pick; });
    const auto update_each = [&](auto&& update_child) {
      for_each_bit(affected, [&](int child) {
        const Farthest farthest = update_child(number * kFanout + child);
        children.distance[child] = farthest.distance;
        children.index[child] = farthest.index;
      });
    };
    if (level == 0) {
      update_each([&, point](int64_t leaf) { return update_leaf(leaf, point, pick); });
    } else {
      update_each([&](int64_t inner) { return update(level - 1, inner, point, pick); });
    }
    return farthest_of(children.distance, children.index);
  }

  Cloud<T> cloud_;
  const SpatialIndex<T>& index_;
  Buffer<T> nearest_;  // each point's squared distance from the picks, in the order of the leaves
  Buffer<Children> children_;
};

template <class T>
void sample(Cloud<T> cloud, size_t start, std::span<int64_t> samples) {
  const CurveOrder<T> order(cloud, cloud.size() > 128 && samples.size() > 16);
  const size_t count = std::min(samples.size(), order.entries.size());
  std::fill(samples.begin() + count, samples.end(), -1);
  if (count == 0) return;
  if (start >= cloud.size() || !is_finite(cloud[start])) {
    start = std::find_if(cloud.begin(), cloud.end(), is_finite<T>) - cloud.begin();
  }
  const SpatialIndex<T> index(cloud, order.entries);
  Sampler<T> sampler(cloud, index);
  samples[0] = start;
  for (size_t next = 1; next < count; ++next) samples[next] = sampler.take(samples[next - 1]);
}

}  // namespace

void furthest_point_sample_kernel(const Tensor& points, const OptionalTensor& lengths,
                                  int64_t start, const Tensor& samples) {
  int64_t* const rows = output<int64_t>(samples);
  const size_t num_samples = samples.size(1);
  dispatch_real(points, [&]<class T>() {
    const Clouds<T> clouds(points, lengths);
    // Picks follow one another, so even two clouds are best given a thread each.
    parallel_tasks(points.size(0), [&](int64_t cloud) {
      sample<T>(clouds[cloud], start, {rows + cloud * num_samples, num_samples});
    });
  });
}

}  // namespace pcdet3d
