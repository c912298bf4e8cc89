// A block for each cloud, with one barrier a pick. Small clouds stay in registers. Larger ones are
// sorted into buckets, and a pick reads only the buckets that it can bring closer.
#include "common/cuda/key.h"
#include "common/cuda/spatial_index.h"
#include "furthest_point_sample/furthest_point_sample.h"

namespace pcdet3d {
namespace {

constexpr int kSamplerWarps = 16;
constexpr int kSamplerThreads = kSamplerWarps * kWarp;
constexpr int kPerLane = 4;  // points that a lane loads at once from a bucket
constexpr int kSmallestBucket = kPerLane * kWarp;

// A point's gap is its squared distance to the picks so far; this marks one that cannot be picked.
constexpr int kGone = -1;

template <class T>
__device__ T first_gap(const Point<T>& point) {
  return point.is_usable() ? T(INFINITY) : T(kGone);
}

template <class T>
__device__ T next_gap(T gap, const Point<T>& point, const Point<T>& pick) {
  return fmin(point.index == pick.index ? T(kGone) : gap, squared_distance(point, pick));
}

template <int Words>
__device__ Key<Words> flip_distance(Key<Words> key) {
  for (int word = 0; word < Words - 1; ++word) key.words[word] = ~key.words[word];
  return key;
}

// The lowest key belongs to the widest gap.
template <class T>
__device__ DistanceKey<T> gap_key(T gap, int index) {
  return gap < 0 ? DistanceKey<T>::none() : flip_distance(distance_key(gap, index));
}

// `Cloud::add(pick)` updates a thread's share of the cloud, and `best()` gives its lowest key.
template <class T, class Cloud>
__device__ void pick_samples(Cloud& share, const Clouds<T>& clouds, int start, unsigned num_samples,
                             int64_t* samples) {
  // Picks alternate between two rows, so a fast warp cannot overwrite what a slow one still reads.
  __shared__ DistanceKey<T> offers[2][kSamplerWarps];
  samples += int64_t(blockIdx.x) * num_samples;
  const bool has_start = clouds.at(blockIdx.x, start).is_usable();
  const int rival = lane_id() % (blockDim.x / kWarp);
  unsigned step = 0;
  for (; step < num_samples; ++step) {
    const DistanceKey<T> offer = warp_min(share.best());
    if (lane_id() == 0) offers[step % 2][threadIdx.x / kWarp] = offer;
    __syncthreads();
    const int best = warp_min(offers[step % 2][rival]).index();
    if (best < 0) break;
    const int pick = step == 0 && has_start ? start : best;
    if (threadIdx.x == 0) samples[step] = pick;
    share.add(clouds.unchecked(blockIdx.x, pick));
  }
  for (step += threadIdx.x; step < num_samples; step += blockDim.x) samples[step] = -1;
}

// P consecutive points for each thread.
template <class T, int P>
class InRegisters {
 public:
  __device__ explicit InRegisters(const Clouds<T>& clouds) {
#pragma unroll
    for (int item = 0; item < P; ++item) {
      points_[item] = clouds.at(blockIdx.x, threadIdx.x * P + item);
      points_[item].index = item;  // a constant, which needs no register
      gaps_[item] = first_gap(points_[item]);
    }
  }

  __device__ void add(Point<T> pick) {
    pick.index -= int(threadIdx.x) * P;
#pragma unroll
    for (int item = 0; item < P; ++item) gaps_[item] = next_gap(gaps_[item], points_[item], pick);
  }

  __device__ DistanceKey<T> best() const {
    T widest = gaps_[0];
    int best = 0;
#pragma unroll
    for (int item = 1; item < P; ++item) {
      if (gaps_[item] > widest) widest = gaps_[item], best = item;
    }
    return gap_key(widest, threadIdx.x * P + best);
  }

 private:
  Point<T> points_[P];
  T gaps_[P];
};

template <class T, int P>
__global__ void __launch_bounds__(kSamplerThreads, 1)
    sample_in_registers(Clouds<T> clouds, int start, unsigned num_samples, int64_t* samples) {
  InRegisters<T, P> share(clouds);
  pick_samples(share, clouds, start, num_samples, samples);
}

// What a lane knows of a bucket (level 0) or of 32 buckets (level 1).
template <class T>
struct Summary {
  Box<T> box;
  DistanceKey<T> best;
};

template <class T>
struct Buckets {
  const Point<T>* points;  // (B, N), sorted
  T* gaps;                 // (B, N)
  Summary<T>* summaries;   // (B, warps, 32 * 32), if there are two levels
  int64_t size, bucket_size;
};

// The buckets are dealt out to the warps in turn, so that those near a pick are updated side by
// side. Each lane keeps one summary of level `Top` in registers. No memory is shared by threads.
template <class T, int Top>
class InBuckets {
 public:
  __device__ explicit InBuckets(const Buckets<T>& all) : cloud_(all), warp_(warp_in_block()) {
    cloud_.points += blockIdx.x * all.size;
    cloud_.gaps += blockIdx.x * all.size;
    if (Top > 0) cloud_.summaries += thread_id() / kWarp * kWarp * kWarp;
    mine_ = summarize_each<Top>(0);
  }

  __device__ void add(const Point<T>& pick) { update_each<Top>(0, mine_, pick); }
  __device__ DistanceKey<T> best() const { return mine_.best; }

 private:
  __device__ int64_t start_of(int bucket) const {
    return (bucket * kSamplerWarps + warp_) * cloud_.bucket_size;
  }

  // Lane l gets the summary of entry `first + l`.
  template <int Level>
  __device__ Summary<T> summarize_each(int first) {
    Summary<T> mine{Box<T>::empty(), DistanceKey<T>::none()};
    for (int lane = 0; lane < kWarp; ++lane) {
      const int entry = first + lane;
      if (start_of(Level == 0 ? entry : entry * kWarp) >= cloud_.size) break;
      const Summary<T> part = summarize<Level>(entry);
      const Summary<T> whole{team_sum(part.box), warp_min(part.best)};
      if (lane == lane_id()) mine = whole;
    }
    return mine;
  }

  // This lane's part of an entry.
  template <int Level>
  __device__ Summary<T> summarize(int entry) {
    if constexpr (Level > 0) {
      return cloud_.summaries[entry * kWarp + lane_id()] = summarize_each<0>(entry * kWarp);
    } else {
      Summary<T> part{Box<T>::empty(), DistanceKey<T>::none()};
      const int64_t end = min(start_of(entry) + cloud_.bucket_size, cloud_.size);
      for (int64_t at = start_of(entry) + lane_id(); at < end; at += kWarp) {
        const Point<T> point = cloud_.points[at];
        const T gap = cloud_.gaps[at] = first_gap(point);
        part = {part.box + Box<T>::around(point), lower(part.best, gap_key(gap, point.index))};
      }
      return part;
    }
  }

  // Lane l holds the summary of entry `first + l`. Returns whether the pick reached that entry.
  template <int Level>
  __device__ bool update_each(int first, Summary<T>& mine, const Point<T>& pick) {
    const T widest = distance_of(flip_distance(mine.best));
    const bool is_reached =
        mine.box.least_squared_distance(pick) < widest || mine.best.index() == pick.index;
    for (unsigned lanes = lanes_where(is_reached); lanes; lanes &= lanes - 1) {
      const DistanceKey<T> best = warp_min(update<Level>(first + lowest_lane(lanes), pick));
      if (lowest_lane(lanes) == lane_id()) mine.best = best;
    }
    return is_reached;
  }

  // Updates this lane's part of an entry, and returns its lowest key.
  template <int Level>
  __device__ DistanceKey<T> update(int entry, const Point<T>& pick) {
    if constexpr (Level > 0) {
      Summary<T>& stored = cloud_.summaries[entry * kWarp + lane_id()];
      Summary<T> part = stored;
      if (update_each<0>(entry * kWarp, part, pick)) stored.best = part.best;
      return part.best;
    } else {
      DistanceKey<T> best = DistanceKey<T>::none();
      const unsigned start = start_of(entry), end = min(start + cloud_.bucket_size, cloud_.size);
      for (unsigned first = start + lane_id(); first < end; first += kSmallestBucket) {
        // All the loads come before the first store, so that they overlap.
        Point<T> points[kPerLane];
        T gaps[kPerLane];
#pragma unroll
        for (int item = 0; item < kPerLane; ++item) {
          const unsigned at = first + item * kWarp;
          points[item] = cloud_.points[at < end ? at : first];
          gaps[item] = at < end ? cloud_.gaps[at] : T(kGone);
        }
#pragma unroll
        for (int item = 0; item < kPerLane; ++item) {
          const T gap = next_gap(gaps[item], points[item], pick);
          if (gap < gaps[item]) cloud_.gaps[first + item * kWarp] = gap;
          best = lower(best, gap_key(gap, points[item].index));
        }
      }
      return best;
    }
  }

  Buckets<T> cloud_;
  int warp_;
  Summary<T> mine_;
};

template <class T, int Top>
__global__ void __launch_bounds__(kSamplerThreads, 1)
    sample_in_buckets(Buckets<T> buckets, Clouds<T> clouds, int start, unsigned num_samples,
                      int64_t* samples) {
  InBuckets<T, Top> share(buckets);
  pick_samples(share, clouds, start, num_samples, samples);
}

}  // namespace

void furthest_point_sample_kernel(const Tensor& points, const OptionalTensor& lengths,
                                  int64_t start, const Tensor& samples) {
  const int64_t batch = points.size(0), size = points.size(1);
  dispatch_real(points, [&]<class T>() {
    const auto run = [&](auto kernel, int threads, const auto&... buckets) {
      launch(points, kernel, batch, threads, buckets..., Clouds<T>(points, lengths), start,
             samples.size(1), output<int64_t>(samples));
    };
    constexpr int kFew = 4, kMany = 64 / sizeof(T);  // points a thread; kMany fill 64 registers
    if (size <= kFew * kSamplerThreads) {
      return run(sample_in_registers<T, kFew>, divide_up(size, kFew * kWarp) * kWarp);
    }
    if (size <= kMany * kSamplerThreads) {
      return run(sample_in_registers<T, kMany>, divide_up(size, kMany * kWarp) * kWarp);
    }
    constexpr int64_t kMostBuckets = kSamplerThreads * kWarp;
    const bool has_two_levels = size > kSamplerThreads * kSmallestBucket;
    const auto sorted = sort_points<T>(points, lengths);
    const Scratch<T> gaps(points, batch * size);
    const Scratch<Summary<T>> summaries(points, has_two_levels ? batch * kMostBuckets : 0);
    const int64_t bucket_size = divide_up(size, kMostBuckets * kSmallestBucket) * kSmallestBucket;
    run(has_two_levels ? sample_in_buckets<T, 1> : sample_in_buckets<T, 0>, kSamplerThreads,
        Buckets<T>{sorted.data(), gaps.data(), summaries.data(), size, bucket_size});
  });
}

}  // namespace pcdet3d
