// A warp finds the k points of a tree with the lowest keys. kNN and ball query differ in the key.
//
// A `Ranking` has a type `Key` and three functions: `of(point)`, which is none for a point that
// does not count, and `lowest(box)` and `highest(box)`, which bound the keys inside a box.
#pragma once

#include "common/cuda/key.h"
#include "common/cuda/spatial_index.h"

namespace pcdet3d {

// The lowest keys seen so far, one a lane, ascending. The first `size` of them are kept exact.
template <class Key>
struct Shortlist {
  // Up to this many, inserting keys one by one takes fewer instructions than a sorting network.
  static constexpr int kFewKeys = 8;

  __device__ explicit Shortlist(int size) : size(size), mine(Key::none()), last(Key::none()) {}

  // Takes a key from each lane.
  __device__ void offer(Key key) {
    const int entering = min(__popc(lanes_where(key < last)), size);
    if (entering > kFewKeys) return merge(key);
    for (int count = 0; count < entering; ++count) {
      const Key next = warp_min(key), before = from_lane(mine, lane_id() - 1);
      if (!(next < last)) break;
      if (next < mine) mine = lane_id() > 0 && next < before ? before : next;
      if (key.index() == next.index()) key = Key::none();
      last = from_lane(mine, size - 1);
    }
  }

  // Sorts the new keys descending, which makes the lower of each pair a bitonic sequence.
  __device__ void merge(Key key) {
#pragma unroll
    for (int span = 2; span <= kWarp; span *= 2) key = sort_bitonic(key, span, lane_id() & span);
    mine = sort_bitonic(lower(mine, key), kWarp, true);
    last = from_lane(mine, size - 1);
  }

  __device__ static Key sort_bitonic(Key key, int span, bool ascending) {
#pragma unroll
    for (int step = span / 2; step > 0; step /= 2) {
      const Key other = from_lane(key, lane_id() ^ step);
      const bool keeps_lower = ascending == !(lane_id() & step);
      if ((other < key) == keeps_lower) key = other;
    }
    return key;
  }

  int size;
  Key mine, last;
};

// Returns the `size` lowest keys, one a lane; if `resumed`, only those above `after` count.
// The walk is depth first and takes the lowest bound first. Each lane watches one box of a node.
template <class T, class Ranking, class Key = typename Ranking::Key>
__device__ Shortlist<Key> walk(const Tree<T>& tree, const Ranking& ranking, int size, bool resumed,
                               const Key& after) {
  __shared__ Key waiting_above[Tree<T>::kMaxDepth - 1][kBlock];
  const auto bound_in = [&](int node) {
    const Box<T> box = tree.boxes[node * kWarp + lane_id()];
    const bool is_spent = box.is_empty() || (resumed && !(after < ranking.highest(box)));
    return is_spent ? Key::none() : ranking.lowest(box);
  };
  Shortlist<Key> shortlist(size);
  int node = 0, depth = 0;
  Key waiting = bound_in(node);
  while (true) {
    if (!lanes_where(waiting < shortlist.last)) {
      if (depth == 0) return shortlist;
      node = (node - 1) / kWarp;
      waiting = waiting_above[--depth][threadIdx.x];
      continue;
    }
    // Boxes share no points, so the lowest index tells them apart.
    const int chosen = lowest_lane(lanes_where(waiting.index() == warp_min(waiting).index()));
    const int box = node * kWarp + chosen;
    if (lane_id() == chosen) waiting = Key::none();
    if (box >= tree.first_leaf) {
      const Key key = ranking.of(tree.leaf_point(box));
      shortlist.offer(!resumed || after < key ? key : Key::none());
    } else {
      waiting_above[depth++][threadIdx.x] = waiting;
      node = box + 1;
      waiting = bound_in(node);
    }
  }
}

// Calls `emit(rank, key)` in some lane for each of the up to k lowest keys, and returns their
// number. Each walk finds the next 32.
template <class T, class Ranking, class Emit>
__device__ int find_lowest(const Tree<T>& tree, const Ranking& ranking, int k, Emit emit) {
  auto after = Ranking::Key::none();
  int found = 0;
  do {
    const auto shortlist = walk(tree, ranking, min(k - found, kWarp), found > 0, after);
    const bool is_found = lane_id() < shortlist.size && shortlist.mine.index() >= 0;
    if (is_found) emit(found + lane_id(), shortlist.mine);
    found += __popc(lanes_where(is_found));
    after = shortlist.last;
  } while (found < k && after.index() >= 0);
  return found;
}

}  // namespace pcdet3d
