// Each query collects the indices inside its ball. Whenever there are too many, the highest are
// dropped, and from then on so is every part of the index that has none lower.
#include "ball_query/ball_query.h"
#include "ball_query/first_points.h"
#include "common/cpu/search_plan.h"

namespace pcdet3d {
namespace {

using namespace simd;

template <class T>
class BallSearch {
  using Index = Int<T>;

 public:
  BallSearch(Cloud<T> cloud, const SpatialIndex<T>& index, T radius, int64_t k)
      : cloud_(cloud),
        index_(index),
        squared_radius_(radius * radius),
        k_(std::min(k, index.num_leaves() * kFanout)),
        hits_(crowd() + (kFanout + 1) * kFanout),
        sorted_(kRankedUpTo + kLanes<T>) {}

  // Fills `row` and returns the number of its slots that are not padding.
  int64_t run(const Point<T>& query, std::span<int64_t> row) {
    const Index* sorted = find(splat_point(query));
    const int64_t count = std::min(size_, k_);
    filled_early_ =
        count == std::ssize(row) &&
        size_t(sorted[count - 1]) < std::min(cloud_.size(), FirstPoints<T>::kMost) * 3 / 4;
    std::copy_n(sorted, count, row.begin());
    std::fill(row.begin() + count, row.end(), count ? sorted[0] : -1);
    return count;
  }

 private:
  static constexpr int64_t kRankedUpTo = 32 * kLanes<T>;

  int64_t crowd() const { return 2 * k_ + 128; }

  // Sets `size_`, and returns that many hits in order.
  const Index* find(const Lanes<T>& query) {
    if (filled_early_) {
      if (!first_points_) first_points_.emplace(cloud_);
      size_ = k_;
      if (first_points_->fill(query, squared_radius_, k_, hits_.data())) return hits_.data();
    }
    size_ = 0;
    limit_ = kNoIndex;
    visit(index_.top(), 0, query);
    drop_highest();
    return sort();
  }

  void visit(int level, int64_t number, const Lanes<T>& query) {
    const Node<T>& node = index_.node(level, number);
    uint32_t near =
        select<T>([&](int at) { return node.gaps(at, query, query) < squared_radius_; }) &
        select<T>([&](int at) { return load(node.lowest_index + at) < limit_; });
    if (level == 0) return scan(number, near, query);
    while (near != 0) {  // lowest indices first, so that the limit falls quickly
      const Index* lowest = node.lowest_index;
      int first = std::countr_zero(near);
      for_each_bit(near, [&](int child) { first = lowest[child] < lowest[first] ? child : first; });
      if (lowest[first] >= limit_) return;
      near ^= 1u << first;
      visit(level - 1, number * kFanout + first, query);
    }
  }

  PCDET3D_INLINE void scan(int64_t node, uint32_t leaves, const Lanes<T> query) {
    Index* next = &hits_[size_];
    const Index limit = limit_;
    const T squared_radius = squared_radius_;
    for_each_bit(leaves, [&](int child) {
      const Leaf<T>& leaf = index_.leaf(node * kFanout + child);
      for (int at = 0; at < kFanout; at += kLanes<T>) {
        const Vec<Index> indices = load(leaf.index + at);
        const Vec<T> distance = squared_distance(load_lanes(leaf.points, at), query);
        next += compress(next, indices, bits((distance < squared_radius) & (indices < limit)));
      }
    });
    size_ = next - hits_.data();
    if (size_ > crowd()) drop_highest();
  }

  // Lets whole vectors be read past the last hit.
  void pad() { store(&hits_[size_], splat<Index>(kNoIndex)); }

  // Bisects for a limit that keeps k hits, or just a few more.
  void drop_highest() {
    const int64_t enough = k_ + k_ / 8 + 8;
    if (size_ <= enough) return;
    pad();
    Vec<Index> lowest = splat<Index>(kNoIndex), highest{};
    for (int64_t at = 0; at < size_; at += kLanes<T>) {
      const Vec<Index> hits = load(&hits_[at]);
      lowest = min(lowest, hits);
      highest = max(highest, hits == kNoIndex ? 0 : hits);
    }
    int64_t low = reduce(lowest, kMin)[0], high = reduce(highest, kMax)[0] + 1;
    for (int64_t kept = size_; kept > enough;) {
      const Index middle = (low + high) / 2;
      int64_t below = 0;
      for (int64_t at = 0; at < size_; at += kLanes<T>) {
        below += std::popcount(bits(load(&hits_[at]) < middle));
      }
      low = below < k_ ? middle : low;
      high = below < k_ ? high : middle;
      kept = below < k_ ? kept : below;
    }
    const Index limit = limit_ = high;
    Index* next = hits_.data();
    for (int64_t at = 0; at < size_; at += kLanes<T>) {
      const Vec<Index> hits = load(&hits_[at]);
      next += compress(next, hits, bits(hits < limit));
    }
    size_ = next - hits_.data();
  }

  // The hits are distinct, so the number of lower ones is each one's place: no branch to
  // mispredict.
  const Index* sort() {
    const int64_t size = size_;
    Index *const hits = hits_.data(), *const sorted = sorted_.data();
    if (size > kRankedUpTo) return std::sort(hits, hits + size), hits;
    pad();
    for (int64_t at = 0; at < size; at += kLanes<T>) {
      const Vec<Index> own = load(hits + at);
      Vec<Index> places[2] = {};
      for (int64_t other = 0; other < size; other += 2) {
        for (int i = 0; i < 2; ++i) places[i] = hits[other + i] < own ? places[i] + 1 : places[i];
      }
      const Vec<Index> place = places[0] + places[1];
      for (int lane = 0; lane < kLanes<T>; ++lane) sorted[place[lane]] = hits[at + lane];
    }
    return sorted;
  }

  Cloud<T> cloud_;
  const SpatialIndex<T>& index_;
  std::optional<FirstPoints<T>> first_points_;
  bool filled_early_ = false;  // the previous ball, whose query was nearby
  const T squared_radius_;
  const int64_t k_;
  Buffer<Index> hits_, sorted_;
  int64_t size_;
  Index limit_;  // at least k hits are below it
};

}  // namespace

void ball_query_kernel(const Search& search, double radius, const Tensor& indices,
                       const Tensor& counts) {
  constexpr size_t kTaskSize = 64;
  const size_t k = indices.size(2), num_queries = search.num_queries;
  dispatch_real(search.points, [&]<class T>() {
    const Clouds<T> points(search.points, search.lengths);
    const Clouds<T> queries(search.queries, search.query_lengths);
    for_each_cloud(search.batch, search.num_points + num_queries, [&](int64_t cloud) {
      int64_t* const rows = output<int64_t>(indices) + cloud * num_queries * k;
      int64_t* const cloud_counts = output<int64_t>(counts) + cloud * num_queries;
      const SearchPlan<T> plan(points[cloud], queries[cloud]);
      if (plan.queries.size() < num_queries) {
        std::fill_n(rows, num_queries * k, -1);
        std::fill_n(cloud_counts, num_queries, 0);
      }
      parallel_workers(ceil_div(plan.queries.size(), kTaskSize), [&] {
        return
            [&, ball = BallSearch<T>(points[cloud], plan.index, radius, k)](int64_t task) mutable {
              const size_t end = std::min((task + 1) * kTaskSize, plan.queries.size());
              for (size_t at = task * kTaskSize; at < end; ++at) {
                const size_t query = plan.queries[at].index;
                cloud_counts[query] = ball.run(queries[cloud][query], {rows + query * k, k});
              }
            };
      });
    });
  });
}

}  // namespace pcdet3d
