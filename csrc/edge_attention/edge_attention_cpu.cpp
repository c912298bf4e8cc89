// Lanes hold channels. Every pass recomputes the edges of one point at a time, in the L1 cache.
#include "common/cpu/channel_sums.h"
#include "common/cpu/indices.h"
#include "common/cpu/normalization.h"
#include "edge_attention/edge_attention.h"
#include "edge_attention/softmax.h"

namespace pcdet3d {
namespace {

using namespace simd;

constexpr int64_t kUsualNeighbors = 16;  // for which loops are unrolled

// Points are counted through the whole batch here.
template <class T>
struct EdgeValues {
  explicit EdgeValues(const Edges& edges)
      : terms(input<T>(edges.terms)),
        distance_weight(input<T>(edges.distance_weight)),
        distances(input<T>(edges.distances)),
        indices(checked_indices(edges.indices, edges.num_points)),
        cloud_size(edges.num_points),
        points(edges.batch * edges.num_points),
        k(edges.k),
        channels(edges.channels) {}

  const T* s(int64_t point) const { return terms + 2 * point * channels; }
  const T* t(int64_t point) const { return s(point) + channels; }
  int64_t cloud_of(int64_t point) const { return point < cloud_size ? 0 : point / cloud_size; }

  PCDET3D_INLINE static Vec<T> value(Vec<T> s, Vec<T> t, Vec<T> weight, T distance) {
    return multiply_add(weight, splat(distance), s + t);
  }

  static void skip(int64_t) {}

  // Calls body(j) for the slots of a point that are edges, and on_empty(j) for the others.
  template <class Body, class OnEmpty = decltype(&skip)>
  PCDET3D_INLINE void for_each_slot(int64_t point, Body&& body, OnEmpty on_empty = skip) const {
    const int64_t* const neighbors = indices + point * k;
    const auto visit = [&](int64_t j) {
      __builtin_expect(neighbors[j] >= 0, true) ? body(j) : on_empty(j);
    };
    if (k == kUsualNeighbors) {
#pragma GCC unroll 16
      for (int64_t j = 0; j < kUsualNeighbors; ++j) visit(j);
    } else {
      for (int64_t j = 0; j < k; ++j) visit(j);
    }
  }

  // Calls body(j, v_ij) for the channels from c on.
  template <class Count, class Body, class OnEmpty = decltype(&skip)>
  PCDET3D_INLINE void for_each(int64_t point, int64_t c, Count n, Body&& body,
                               OnEmpty on_empty = skip) const {
    const T *const first_s = s(cloud_of(point) * cloud_size) + c, *const d = distances + point * k;
    const int64_t *const neighbors = indices + point * k, stride = 2 * channels;
    const Vec<T> own = load(t(point) + c, n), weight = load(distance_weight + c, n);
    const auto on_edge = [&](int64_t j) {
      body(j, value(load(first_s + stride * neighbors[j], n), own, weight, d[j]));
    };
    for_each_slot(point, on_edge, on_empty);
  }

  const T *terms, *distance_weight, *distances;
  const int64_t* indices;
  int64_t cloud_size, points, k, channels;
};

// The edges of a few points, and for each the dot product of its h with a vector. A softmax is one
// long chain of steps, and the processor only overlaps those of points that follow directly.
template <class T>
class EdgeTile {
 public:
  static constexpr int64_t kPoints = 8, kLookAhead = 64;

  // `missing` is the dot product where there is no edge.
  EdgeTile(const EdgeValues<T>& edges, T missing)
      : slots(ceil_div(edges.k, kLanes<T>) * kLanes<T>),
        vectors_(ceil_div(edges.channels, kLanes<T>)),
        missing_(missing),
        kept_(kPoints * vectors_ * slots),
        products_(slots),
        dots_(kPoints * slots) {
    std::fill_n(products_.data(), slots, splat(missing));
  }

  T* dots(int64_t point) const { return &dots_[point % kPoints * slots]; }
  Vec<T>* kept(int64_t point, int64_t c) const {
    return &kept_[(point % kPoints * vectors_ + c / kLanes<T>)*slots];
  }

  // Fills a point's `dots`, and keeps keep(standard, h) of each of its edges.
  template <class Keep>
  PCDET3D_INLINE void compute(const EdgeValues<T>& edges, const NormLanes<T>* norm, int64_t point,
                              const T* factors, Keep keep) {
    Vec<T>* const products = products_.data();
    for_each_vector<T>(edges.channels, [&](int64_t c, auto n) {
      const NormLanes<T> lanes = norm[c / kLanes<T>];
      const Vec<T> factor = load(factors + c, n);
      // In a backward pass the terms have left the cache, and neighbours run ahead of the point.
      const int64_t ahead = std::min(point + kLookAhead, edges.points - 1);
      __builtin_prefetch(edges.s(ahead) + c);
      __builtin_prefetch(edges.t(ahead) + c);
      Vec<T>* const row = kept(point, c);
      const auto add_to = [&](auto so_far) {
        return [=](int64_t j, Vec<T> value) {
          const Vec<T> standard = lanes.standardize(value), h = lanes.activate(standard);
          row[j] = keep(standard, h);
          products[j] = multiply_add(h, factor, so_far(j));
        };
      };
      if (c > 0) return edges.for_each(point, c, n, add_to([=](int64_t j) { return products[j]; }));
      edges.for_each(point, c, n, add_to([](int64_t) { return Vec<T>{}; }),
                     [&](int64_t j) { products[j] = splat(missing_); });
    });
    for (int64_t j = 0; j < slots; j += kLanes<T>) {
      store(dots(point) + j, reduce_each(products + j, kSum));
    }
  }

  // Runs each of the steps on a tile of points, then goes on to the next tile.
  template <class... Steps>
  PCDET3D_INLINE static void run(int64_t begin, int64_t end, Steps... steps) {
    for (; begin < end; begin += kPoints) {
      const auto on_tile = [&](auto& step) {
        for (int64_t point = begin; point < std::min(begin + kPoints, end); ++point) step(point);
      };
      (on_tile(steps), ...);
    }
  }

  const int64_t slots;  // k, rounded up to whole vectors

 private:
  int64_t vectors_;
  T missing_;
  Buffer<Vec<T>> kept_, products_;
  Buffer<T> dots_;
};

}  // namespace

void edge_moments_kernel(const Edges& given, const Tensor& moments) {
  dispatch_real(given.terms, [&]<class T>() {
    const EdgeValues<T> edges(given);
    const int64_t channels = edges.channels;
    std::vector<T> pivot(channels);
    const int64_t* const end = edges.indices + edges.points * edges.k;
    const int64_t* const first = std::find_if(edges.indices, end, [](int64_t j) { return j >= 0; });
    for_each_vector<T>(first == end ? 0 : channels, [&](int64_t c, auto n) {
      edges.for_each((first - edges.indices) / edges.k, c, n,
                     [&](int64_t, Vec<T> value) { store(&pivot[c], value, n); });
    });

    std::atomic<int64_t> count = 0;
    const auto sum_block = [&, edges](int64_t begin, int64_t end, auto* partials) {
      count += std::count_if(edges.indices + begin * edges.k, edges.indices + end * edges.k,
                             [](int64_t j) { return j >= 0; });
      for (int64_t point = begin; point < end; ++point) {
        for_each_vector<T>(channels, [&](int64_t c, auto n) {
          const Vec<T> center = load(&pivot[c], n);
          Vec<T> sum{}, squares{};
          edges.for_each(point, c, n, [&](int64_t, Vec<T> value) {
            sum += value - center;
            squares = multiply_add(value - center, value - center, squares);
          });
          partials[c / kLanes<T>][0] += sum;
          partials[c / kLanes<T>][1] += squares;
        });
      }
    };
    const ChannelSums<T, 2> sums(edges.points, edges.k * channels, channels,
                                 [&] { return sum_block; });
    sums.write_moments(count, pivot.data(), moments);
  });
}

void edge_attention_kernel(const Edges& given, const Tensor& score_weight,
                           const Normalization& given_norm, const Tensor& pooled,
                           const Tensor& attention) {
  dispatch_real(given.terms, [&]<class T>() {
    const EdgeValues<T> edges(given);
    const int64_t k = edges.k, channels = edges.channels;
    const auto norm = norm_lanes<T>(given_norm);
    const T* const factors = input<T>(score_weight);
    T *const all_pooled = output<T>(pooled), *const all_attention = output<T>(attention);
    const auto pool_range = [&, edges](int64_t begin, int64_t end) PCDET3D_FLATTEN {
      EdgeTile<T> tile(edges, -kInfinity<T>);
      const auto score = [&](int64_t point) {
        tile.compute(edges, norm.data(), point, factors, [](Vec<T>, Vec<T> h) { return h; });
      };
      const auto weigh = [&](int64_t point) {
        softmax(tile.dots(point), tile.slots / kLanes<T>);
        for_each_vector<T>(k, [&](int64_t j, auto n) {
          store(all_attention + point * k + j, load(tile.dots(point) + j), n);
        });
      };
      const auto pool = [&](int64_t point) {
        const T* const weights = tile.dots(point);
        for_each_vector<T>(channels, [&](int64_t c, auto n) {
          const Vec<T>* const h = tile.kept(point, c);
          Vec<T> sum{};
          edges.for_each_slot(point,
                              [&](int64_t j) { sum = multiply_add(splat(weights[j]), h[j], sum); });
          store(all_pooled + point * channels + c, sum, n);
        });
      };
      tile.run(begin, end, score, weigh, pool);
    };
    parallel_ranges(edges.points, grain_for(k * channels), pool_range);
  });
}

namespace {

// g_ij: h_ij reaches the result directly, and through its score.
template <class T>
PCDET3D_INLINE Vec<T> edge_gradient(const NormLanes<T>& lanes, Vec<T> standard, T attention,
                                    Vec<T> grad, T grad_score, Vec<T> score_weight) {
  const Vec<T> grad_h = multiply_add(splat(attention), grad, grad_score * score_weight);
  return lanes.through_activation(grad_h, standard);
}

}  // namespace

void edge_attention_sums_kernel(const EdgeBackward& backward, const Tensor& sums,
                                const Tensor& grad_scores, const Tensor& center_sums) {
  dispatch_real(backward.grad, [&]<class T>() {
    const EdgeValues<T> edges(backward.edges);
    const int64_t k = edges.k, channels = edges.channels;
    const auto norm = norm_lanes<T>(backward.norm);
    const T *const all_grads = input<T>(backward.grad), *const all_attention =
                                                            input<T>(backward.attention);
    const T* const score_weight = input<T>(backward.score_weight);
    T *const all_grad_scores = output<T>(grad_scores), *const all_centers = output<T>(center_sums);
    const auto sum_block = [&, edges](EdgeTile<T>& tile, int64_t begin, int64_t end,
                                      auto* partials) PCDET3D_FLATTEN {
      const auto to_attention = [&](int64_t point) {
        tile.compute(edges, norm.data(), point, all_grads + point * channels,
                     [](Vec<T> standard, Vec<T>) { return standard; });
      };
      const auto to_scores = [&](int64_t point) {
        softmax_backward(all_attention + point * k, tile.dots(point), k,
                         all_grad_scores + point * k);
      };
      const auto to_edges = [&](int64_t point) {
        const T *const attention = all_attention + point * k, *const grad_score =
                                                                  all_grad_scores + point * k;
        for_each_vector<T>(channels, [&](int64_t c, auto n) {
          const NormLanes<T> lanes = norm[c / kLanes<T>];
          const Vec<T>* const standard = tile.kept(point, c);
          const Vec<T> grad = load(all_grads + point * channels + c, n),
                       factor = load(score_weight + c, n);
          Vec<T> of_bias{}, of_weight{}, of_score_weight{};
          edges.for_each_slot(point, [&](int64_t j) {
            const Vec<T> g =
                edge_gradient(lanes, standard[j], attention[j], grad, grad_score[j], factor);
            of_bias += g;
            of_weight = multiply_add(g, standard[j], of_weight);
            of_score_weight =
                multiply_add(splat(grad_score[j]), lanes.activate(standard[j]), of_score_weight);
          });
          store(all_centers + point * channels + c, of_bias, n);
          auto& partial = partials[c / kLanes<T>];
          partial = {partial[0] + of_bias, partial[1] + of_weight, partial[2] + of_score_weight};
        });
      };
      tile.run(begin, end, to_attention, to_scores, to_edges);
    };
    const auto make_worker = [&] {
      return
          [&, tile = EdgeTile<T>(edges, 0)](auto... block) mutable { sum_block(tile, block...); };
    };
    ChannelSums<T, 3>(edges.points, k * channels, channels, make_worker).write(sums);
  });
}

void edge_attention_backward_kernel(const EdgeBackward& backward, const Tensor& averages,
                                    const Tensor& grad_scores, const Tensor& center_sums,
                                    const Inverse& inverse, const Tensor& grad_terms,
                                    const Tensor& grad_distance_weight) {
  dispatch_real(backward.grad, [&]<class T>() {
    const EdgeValues<T> edges(backward.edges);
    const int64_t k = edges.k, channels = edges.channels;
    const InverseLists lists(inverse, k);
    const auto norm = norm_lanes<T>(backward.norm, input<T>(averages));
    const T *const grads = input<T>(backward.grad), *const attention = input<T>(backward.attention);
    const T *const score_weight = input<T>(backward.score_weight), *const grad_score =
                                                                       input<T>(grad_scores);
    const T* const centers = input<T>(center_sums);
    T* const result = output<T>(grad_terms);
    const auto sum_block = [=, norm = norm.data()](int64_t begin, int64_t end, auto* partials) {
      for (int64_t point = begin; point < end; ++point) {
        const int64_t cloud = edges.cloud_of(point), first = cloud * edges.cloud_size;
        for_each_vector<T>(channels, [&](int64_t c, auto n) {
          const NormLanes<T> lanes = norm[c / kLanes<T>];
          const Vec<T> s = load(edges.s(point) + c, n), factor = load(score_weight + c, n);
          const Vec<T> distance_weight = load(edges.distance_weight + c, n);
          Vec<T> of_s{}, of_distance_weight{}, standards{};
          lists.for_each(cloud, point - first, [&](int64_t row, int64_t slot) {
            const int64_t center = first + row, edge = first * k + slot;
            const T distance = edges.distances[edge];
            const Vec<T> standard = lanes.standardize(
                edges.value(s, load(edges.t(center) + c, n), distance_weight, distance));
            const Vec<T> g =
                edge_gradient(lanes, standard, attention[edge],
                              load(grads + center * channels + c, n), grad_score[edge], factor);
            const Vec<T> of_value = lanes.through_norm(g, standard);
            of_s += of_value;
            of_distance_weight = multiply_add(of_value, splat(distance), of_distance_weight);
          });
          int count = 0;
          edges.for_each(point, c, n, [&](int64_t, Vec<T> value) {
            standards += lanes.standardize(value);
            ++count;
          });
          const Vec<T> of_t =
              lanes.through_norm(load(centers + point * channels + c, n), standards, count);
          store(result + 2 * point * channels + c, of_s, n);
          store(result + (2 * point + 1) * channels + c, of_t, n);
          partials[c / kLanes<T>][0] += of_distance_weight;
        });
      }
    };
    ChannelSums<T, 1>(edges.points, k * channels, channels, [&] {
      return sum_block;
    }).write(grad_distance_weight);
  });
}

}  // namespace pcdet3d
