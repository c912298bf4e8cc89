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
  static constexpr int kFewKeys = 12;

  __device__ explicit Shortlist(int size) : size(size), mine(Key::none()), last(Key::none()) {}

  // Takes a key from each lane.
  __device__ void offer(Key key) {
    unsigned entering = lanes_where(key < last);
    if (!entering) return;
    if (__popc(entering) > kFewKeys) {
      merge(key);
    } else {
      for (; entering; entering &= entering - 1) insert(from_lane(key, lowest_lane(entering)));
    }
    last = from_lane(mine, size - 1);
  }

  __device__ void insert(const Key& key) {
    const Key before = from_lane(mine, lane_id() - 1);
    const bool moves_up = (lane_id() > 0) & (key < before);
    mine = lower(mine, moves_up ? before : key);
  }

  // Sorts the new keys descending, which makes the lower of each pair a bitonic sequence.
  __device__ void merge(Key key) {
#pragma unroll
    for (int span = 2; span <= kWarp; span *= 2) key = sort_bitonic(key, span, lane_id() & span);
    mine = sort_bitonic(lower(mine, key), kWarp, true);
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

constexpr int kNoLeaf = -1;

// Returns the `size` lowest keys, one a lane; if `resumed`, only those above `after` count.
// After the leaf `seed`, the walk is depth first and takes the lowest bound first. Each lane
// watches one box of a node.
template <class T, class Ranking, class Key = typename Ranking::Key>
__device__ Shortlist<Key> walk(const Tree<T>& tree, const Ranking& ranking, int seed, int size,
                               bool resumed, const Key& after) {
  __shared__ Key waiting_above[Tree<T>::kMaxDepth - 1][kBlock];
  Shortlist<Key> shortlist(size);
  const auto read_leaf = [&](int box) {
    const Key key = ranking.of(tree.leaf_point(box));
    shortlist.offer(!resumed | (after < key) ? key : Key::none());
  };
  const auto bound_in = [&](int node) {
    const int number = node * kWarp + lane_id();
    const Box<T> box = tree.boxes[number];
    const Key lowest = ranking.lowest(box);
    bool is_spent = (number == seed) | box.is_empty();
    if (resumed) is_spent |= !(after < ranking.highest(box));
    return is_spent ? Key::none() : lowest;
  };
  if (seed != kNoLeaf) read_leaf(seed);
  int node = 0, depth = 0;
  Key waiting = bound_in(node);
  while (true) {
    const Key lowest = warp_min(waiting);
    if (!(lowest < shortlist.last)) {
      if (depth == 0) return shortlist;
      node = (node - 1) / kWarp;
      waiting = waiting_above[--depth][threadIdx.x];
      continue;
    }
    // Boxes share no points, so the lowest index tells them apart.
    const int chosen = lowest_lane(lanes_where(waiting.index() == lowest.index()));
    const int box = node * kWarp + chosen;
    if (lane_id() == chosen) waiting = Key::none();
    if (box >= tree.first_leaf) {
      read_leaf(box);
    } else {
      waiting_above[depth++][threadIdx.x] = waiting;
      node = box + 1;
      waiting = bound_in(node);
    }
  }
}

// Calls `emit(rank, key)` in some lane for each of the up to k lowest keys, and returns their
// number. Each walk finds the next 32. A `seed` leaf that holds low keys only saves time.
template <class T, class Ranking, class Emit>
__device__ int find_lowest(const Tree<T>& tree, const Ranking& ranking, int seed, int k,
                           Emit emit) {
  auto after = Ranking::Key::none();
  int found = 0;
  do {
    const auto shortlist = walk(tree, ranking, seed, min(k - found, kWarp), found > 0, after);
    const bool is_found = lane_id() < shortlist.size && shortlist.mine.index() >= 0;
    if (is_found) emit(found + lane_id(), shortlist.mine);
    found += __popc(lanes_where(is_found));
    after = shortlist.last;
  } while (found < k && after.index() >= 0);
  return found;
}

}  // namespace pcdet3d
