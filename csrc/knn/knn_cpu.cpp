// Queries that follow one another on the curve walk the index together, one in each lane. Their
// home leaves give first bounds, which prune most of the tree.
#include "common/cpu/search_plan.h"
#include "knn/knn.h"
#include "knn/nearest_list.h"
#include "knn/selection.h"

namespace pcdet3d {
namespace {

using namespace simd;

template <class T, class List>
class PacketSearch {
 public:
  PacketSearch(const SpatialIndex<T>& index, int64_t k)
      : index_(index), k_(k), reach_(k <= 3 ? 0 : ceil_div(k, 2 * kFanout)), list_(k), found_(k) {}

  void run(Cloud<T> queries, std::span<const Entry> packet, T* distances, int64_t* indices) {
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const Entry& entry = packet[std::min<size_t>(lane, packet.size() - 1)];
      for (int axis = 0; axis < 3; ++axis) queries_[axis][lane] = queries[entry.index][axis];
      homes_[lane] = entry.key;
    }
    for (int axis = 0; axis < 3; ++axis) {
      low_[axis] = reduce(queries_[axis], kMin);
      high_[axis] = reduce(queries_[axis], kMax);
    }
    list_.clear();
    tighten();
    scan_homes(packet);
    visit(index_.top(), 0);
    list_.flush();
    write(packet, distances, indices);
  }

 private:
  void tighten() { bound_ = list_[k_ - 1].distance(); }

  void scan(int64_t leaf) {
    list_.offer(index_.leaf(leaf), queries_, bound_);
    tighten();
  }

  bool is_near_home(Int<T> leaf, Int<T> reach) const {
    return bits(max(homes_ - leaf, leaf - homes_) <= reach) != 0;
  }

  void scan_homes(std::span<const Entry> packet) {
    for (const int64_t reach : {int64_t{0}, reach_}) {
      int64_t leaf = 0;
      for (const Entry& entry : packet) {
        const int64_t end = std::min(entry.key + reach + 1, index_.num_leaves());
        for (leaf = std::max(leaf, entry.key - reach); leaf < end; ++leaf) {
          if (reach == 0 || !is_near_home(leaf, 0)) scan(leaf);
        }
      }
      if (reach == reach_) break;
    }
  }

  // Ties are settled by the lowest index below the child, or duplicates would all be visited.
  bool is_wanted(const Node<T>& node, int child) const {
    const Vec<T> gap = squared_gap(splat_point(node.low, child), splat_point(node.high, child),
                                   queries_, queries_);
    return bits(gap < bound_) ||
           (bits(gap == bound_) & bits(node.lowest_index[child] < list_[k_ - 1].index()));
  }

  void visit(int level, int64_t number) {
    const Node<T>& node = index_.node(level, number);
    const Vec<T> widest = reduce(bound_, kMax);
    alignas(64) T gaps[kFanout];
    uint32_t near = select<T>([&](int at) {
      store(gaps + at, node.gaps(at, low_, high_));
      return load(gaps + at) <= widest;
    });
    if (level == 0) {
      return for_each_bit(near, [&](int child) {
        const int64_t leaf = number * kFanout + child;
        if (!is_near_home(leaf, reach_) && is_wanted(node, child)) scan(leaf);
      });
    }
    while (near != 0) {  // nearest first, for queries whose homes were no help
      int nearest = std::countr_zero(near);
      for_each_bit(near,
                   [&](int child) { nearest = gaps[child] < gaps[nearest] ? child : nearest; });
      near ^= 1u << nearest;
      if (is_wanted(node, nearest)) visit(level - 1, number * kFanout + nearest);
    }
  }

  void write(std::span<const Entry> packet, T* distances, int64_t* indices) {
    const int64_t k = k_;
    Found* const found = found_.data();
    for (int64_t rank = 0; rank < k; ++rank) {
      const Vec<Int<T>> index = list_[rank].index();
      store(found[rank].distance, simd::sqrt(list_[rank].distance()));
      store(found[rank].index, index == kNoIndex ? -1 : index);
    }
    for (size_t lane = 0; lane < packet.size(); ++lane) {
      const int64_t row = packet[lane].index * k;
      for (int64_t rank = 0; rank < k; ++rank) {
        distances[row + rank] = found[rank].distance[lane];
        indices[row + rank] = found[rank].index[lane];
      }
    }
  }

  struct Found {
    T distance[kLanes<T>];
    Int<T> index[kLanes<T>];
  };

  const SpatialIndex<T>& index_;
  const int64_t k_;
  const int64_t reach_;  // the leaves on either side of a home that are scanned with it
  List list_;
  Buffer<Found> found_;
  Lanes<T> queries_, low_, high_;
  Vec<Int<T>> homes_;
  Vec<T> bound_;  // each query's k-th squared distance so far
};

template <class T, class List>
void search_packets(const SearchPlan<T>& plan, Cloud<T> queries, int64_t k, T* distances,
                    int64_t* indices) {
  const size_t task_size = kLanes<T> * ceil_div(256, k + 8);
  parallel_workers(ceil_div(plan.queries.size(), task_size), [&] {
    return [&, search = PacketSearch<T, List>(plan.index, k)](int64_t task) mutable {
      const size_t end = std::min((task + 1) * task_size, plan.queries.size());
      for (size_t first = task * task_size; first < end; first += kLanes<T>) {
        const auto packet = plan.queries.subspan(first, std::min<size_t>(kLanes<T>, end - first));
        search.run(queries, packet, distances, indices);
      }
    };
  });
}

}  // namespace

void knn_kernel(const Search& search, const Tensor& distances, const Tensor& indices) {
  const int64_t k = indices.size(2), slots = search.num_queries * k;
  dispatch_real(search.points, [&]<class T>() {
    const Clouds<T> points(search.points, search.lengths);
    const Clouds<T> queries(search.queries, search.query_lengths);
    const auto search_cloud = k == 1   ? search_packets<T, nearest::InsertionList<T, 1>>
                              : k <= 3 ? search_packets<T, nearest::InsertionList<T, 3>>
                                       : search_packets<T, nearest::MergeList<T>>;
    for_each_cloud(search.batch, search.num_queries, [&](int64_t cloud) {
      T* const cloud_distances = output<T>(distances) + cloud * slots;
      int64_t* const cloud_indices = output<int64_t>(indices) + cloud * slots;
      if (nearest::suits_selection(search.num_queries, k)) {
        return parallel_tasks(search.num_queries, [&](size_t row) {
          const Point<T> query =
              row < queries[cloud].size() ? queries[cloud][row] : Bounds<T>().low;
          nearest::select_nearest(points[cloud], query, k, cloud_distances + row * k,
                                  cloud_indices + row * k);
        });
      }
      const SearchPlan<T> plan(points[cloud], queries[cloud]);
      if (std::ssize(plan.queries) < search.num_queries) {
        std::fill_n(cloud_distances, slots, kInfinity<T>);
        std::fill_n(cloud_indices, slots, -1);
      }
      search_cloud(plan, queries[cloud], k, cloud_distances, cloud_indices);
    });
  });
}

}  // namespace pcdet3d
