// What kNN and ball query start from: the points' index, and the queries in a matching order.
#pragma once

#include "common/cpu/spatial_index.h"

namespace pcdet3d {

template <class T>
class SearchPlan {
  CurveOrder<T> order_;

 public:
  SearchPlan(Cloud<T> points, Cloud<T> given_queries)
      : order_(joint_order(points, given_queries)),
        queries(split_off_queries(points, given_queries)),
        index(points, order_.entries) {}

  // The finite queries along the curve. The key of each is its home: the leaf among whose points
  // the curve passes it.
  const std::span<const Entry> queries;
  const SpatialIndex<T> index;

 private:
  static bool are_same(Cloud<T> a, Cloud<T> b) {
    return a.data() == b.data() && a.size() == b.size();
  }

  static CurveOrder<T> joint_order(Cloud<T> points, Cloud<T> queries) {
    // An unsorted index prunes little, but looking at every point is then cheaper than sorting.
    const bool sorted = points.size() > 128 && queries.size() > 8;
    if (are_same(points, queries)) return {points, sorted};
    const auto point_of = [=](uint32_t index) -> const Point<T>& {
      return index < points.size() ? points[index] : queries[index - points.size()];
    };
    return {int64_t(points.size() + queries.size()), point_of, sorted};
  }

  std::span<const Entry> split_off_queries(Cloud<T> points, Cloud<T> queries) {
    std::span<Entry>& entries = order_.entries;
    if (are_same(points, queries)) {
      for (uint32_t at = 0; at < entries.size(); ++at) entries[at].key = at / kFanout;
      return entries;
    }
    uint32_t num_points = 0, num_queries = 0;
    for (const Entry entry : entries) {
      entries[num_points] = entry;
      order_.spare[num_queries] = {uint32_t(entry.index - points.size()),
                                   (std::max(num_points, 1u) - 1) / kFanout};
      const bool is_point = entry.index < points.size();
      num_points += is_point;
      num_queries += !is_point;
    }
    entries = entries.first(num_points);
    return {order_.spare, num_queries};
  }
};

}  // namespace pcdet3d
