// The index behind all searches: leaves of 16 points in curve order, under a 16-wide tree of
// bounding boxes. Both are stored by axis, so that one run of vector instructions tests all 16.
#pragma once

#include "common/cpu/curve_order.h"

namespace pcdet3d {

constexpr int kFanout = 16;
constexpr int32_t kNoIndex = INT32_MAX;

template <class T>
using Lanes = std::array<simd::Vec<T>, 3>;  // one point in each lane

template <class T>
PCDET3D_INLINE Lanes<T> splat_point(const Point<T>& point) {
  return {simd::splat(point[0]), simd::splat(point[1]), simd::splat(point[2])};
}

// Of 16 points stored by axis: those from `first` on, or the one `at` in every lane.
template <class T>
PCDET3D_INLINE Lanes<T> load_lanes(const T (&axes)[3][kFanout], int first) {
  return {simd::load(axes[0] + first), simd::load(axes[1] + first), simd::load(axes[2] + first)};
}

template <class T>
PCDET3D_INLINE Lanes<T> splat_point(const T (&axes)[3][kFanout], int at) {
  return splat_point(Point<T>{axes[0][at], axes[1][at], axes[2][at]});
}

template <class V>
PCDET3D_INLINE V squared_length(V x, V y, V z) {
  return (x * x + y * y) + z * z;
}

template <class V>
PCDET3D_INLINE V squared_distance(const std::array<V, 3>& a, const std::array<V, 3>& b) {
  return squared_length(a[0] - b[0], a[1] - b[1], a[2] - b[2]);
}

// Between two boxes. Rounding is monotonic, so no pair of their points computes as nearer.
template <class V>
PCDET3D_INLINE V squared_gap(const std::array<V, 3>& low, const std::array<V, 3>& high,
                             const std::array<V, 3>& other_low,
                             const std::array<V, 3>& other_high) {
  const auto gap = [&](int axis) {
    return simd::max(simd::max(low[axis] - other_high[axis], other_low[axis] - high[axis]), V{});
  };
  return squared_length(gap(0), gap(1), gap(2));
}

// Collects a bit for each of the 16 from test(first), which compares one vector of them.
template <class T, class Test>
PCDET3D_INLINE uint32_t select(Test&& test) {
  uint32_t chosen = 0;
  for (int first = 0; first < kFanout; first += simd::kLanes<T>) {
    chosen |= simd::bits(test(first)) << first;
  }
  return chosen;
}

// Combines part(first) over the vectors that make up the 16, lane by lane.
template <class T, class Part, class Combine>
PCDET3D_INLINE auto fold(Part&& part, Combine combine) {
  auto result = part(0);
  for (int first = simd::kLanes<T>; first < kFanout; first += simd::kLanes<T>) {
    result = combine(result, part(first));
  }
  return result;
}

// Places past the last point lie at infinity and have kNoIndex, so they lose every comparison.
template <class T>
struct alignas(64) Leaf {
  void place(int at, const Point<T>& point, int32_t its_index) {
    for (int axis = 0; axis < 3; ++axis) points[axis][at] = point[axis];
    index[at] = its_index;
  }

  T points[3][kFanout];
  simd::Int<T> index[kFanout];
};

// The boxes of 16 leaves or nodes. A missing child has an empty box and kNoIndex.
template <class T>
struct alignas(64) Node {
  PCDET3D_INLINE simd::Vec<T> gaps(int first, const Lanes<T>& from, const Lanes<T>& to) const {
    return squared_gap(load_lanes(low, first), load_lanes(high, first), from, to);
  }

  T low[3][kFanout], high[3][kFanout];
  simd::Int<T> lowest_index[kFanout];
};

// Child c of node n is node 16 n + c of the level below or, under level 0, leaf 16 n + c.
template <class T>
class SpatialIndex {
 public:
  SpatialIndex(Cloud<T> cloud, std::span<const Entry> order)
      : num_leaves_(ceil_div(order.size(), kFanout)),
        leaves_(num_leaves_),
        nodes_(lay_out_levels()) {
    parallel_ranges(starts_[1], grain_for(8 * kFanout * kFanout), [&](int64_t begin, int64_t end) {
      for (int64_t number = begin; number < end; ++number) {
        Leaf<T>* leaves = &leaves_[number * kFanout];
        gather(cloud, order, number * kFanout * kFanout, leaves);
        enclose(nodes_[number], [&](int child) {
          if (number * kFanout + child >= num_leaves_) return Child{};
          return Child{leaves[child].points, leaves[child].points, leaves[child].index};
        });
      }
    });
    for (int level = 1; level <= top_; ++level) {
      for (int64_t number = 0; number < level_size(level); ++number) {
        enclose(nodes_[position(level, number)], [&](int child) {
          const int64_t below = number * kFanout + child;
          if (below >= level_size(level - 1)) return Child{};
          const Node<T>& inner = node(level - 1, below);
          return Child{inner.low, inner.high, inner.lowest_index};
        });
      }
    }
  }

  int top() const { return top_; }  // the root's level
  int64_t num_leaves() const { return num_leaves_; }
  int64_t num_nodes() const { return starts_[top_ + 1]; }
  int64_t position(int level, int64_t number) const { return starts_[level] + number; }
  const Node<T>& node(int level, int64_t number) const { return nodes_[position(level, number)]; }
  const Leaf<T>& leaf(int64_t number) const { return leaves_[number]; }

 private:
  struct Child {
    const T (*low)[kFanout];
    const T (*high)[kFanout];
    const simd::Int<T>* index;
  };

  int64_t level_size(int level) const { return starts_[level + 1] - starts_[level]; }

  int64_t lay_out_levels() {
    starts_[1] = std::max<int64_t>(ceil_div(num_leaves_, kFanout), 1);
    for (; level_size(top_) > 1; ++top_) {
      starts_[top_ + 2] = starts_[top_ + 1] + ceil_div(level_size(top_), kFanout);
    }
    return num_nodes();
  }

  // Fills up to 16 leaves with the points from `order[first]` on.
  static void gather(Cloud<T> cloud, std::span<const Entry> order, size_t first, Leaf<T>* leaves) {
    constexpr size_t kCapacity = kFanout * kFanout;
    const auto place = [&](size_t at, const Point<T>& point, int32_t index) {
      leaves[at / kFanout].place(at % kFanout, point, index);
    };
    const size_t count = std::min(kCapacity, order.size() - first);
    for (size_t at = 0; at < count; ++at) {
      place(at, cloud[order[first + at].index], order[first + at].index);
    }
    for (size_t at = count; at % kFanout != 0; ++at) place(at, Bounds<T>().low, kNoIndex);
  }

  template <class ChildAt>
  static void enclose(Node<T>& node, const ChildAt& child_at) {
    const auto fill = [&]<class S>(S* target, S neutral, auto combine, auto values_of) {
      for (int first = 0; first < kFanout; first += simd::kLanes<T>) {
        simd::Vec<S> rows[simd::kLanes<T>];
        for (int lane = 0; lane < simd::kLanes<T>; ++lane) {
          const Child child = child_at(first + lane);
          const auto part = [&](int at) {
            return simd::load(child.index + at) == kNoIndex ? simd::splat(neutral)
                                                            : simd::load(values_of(child) + at);
          };
          rows[lane] = child.index ? fold<T>(part, combine) : simd::splat(neutral);
        }
        simd::store(target + first, simd::reduce_each(rows, combine));
      }
    };
    constexpr T kFar = simd::kInfinity<T>;
    for (int axis = 0; axis < 3; ++axis) {
      fill(node.low[axis], kFar, simd::kMin, [&](Child child) { return child.low[axis]; });
      fill(node.high[axis], -kFar, simd::kMax, [&](Child child) { return child.high[axis]; });
    }
    fill(node.lowest_index, simd::Int<T>(kNoIndex), simd::kMin,
         [](Child child) { return child.index; });
  }

  int top_ = 0;
  int64_t starts_[10] = {};  // of each level in `nodes_`
  int64_t num_leaves_;
  Buffer<Leaf<T>> leaves_;
  Buffer<Node<T>> nodes_;
};

}  // namespace pcdet3d
