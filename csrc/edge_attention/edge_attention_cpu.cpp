// Lanes hold channels. Every pass recomputes the edges of one point at a time, in the L1 cache.
#include "common/cpu/channel_sums.h"
#include "common/cpu/indices.h"
#include "common/cpu/normalization.h"
#include "edge_attention/edge_attention.h"
#include "edge_attention/softmax.h"

namespace pcdet3d {
namespace {

using namespace simd;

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

  // Calls body(j) for the slots of a point that are edges.
  template <class Body>
  PCDET3D_INLINE void for_each_slot(int64_t point, Body&& body) const {
    const int64_t* const neighbors = indices + point * k;
#pragma GCC unroll 4
    for (int64_t j = 0; j < k; ++j) {
      if (neighbors[j] >= 0) [[likely]]
        body(j);
    }
  }

  // Calls body(j, v_ij) for the channels from c on.
  template <class Count, class Body>
  PCDET3D_INLINE void for_each(int64_t point, int64_t c, Count n, Body&& body) const {
    const T* const first_s = s(cloud_of(point) * cloud_size) + c;
    const Vec<T> own = load(t(point) + c, n), weight = load(distance_weight + c, n);
    for_each_slot(point, [&](int64_t j) {
      const Vec<T> other = load(first_s + 2 * channels * indices[point * k + j], n);
      body(j, value(other, own, weight, distances[point * k + j]));
    });
  }

  const T *terms, *distance_weight, *distances;
  const int64_t* indices;
  int64_t cloud_size, points, k, channels;
};

// The edges of one point, and for each the dot product of its h with a vector.
template <class T>
struct EdgeScratch {
  explicit EdgeScratch(const EdgeValues<T>& edges)
      : vectors(ceil_div(edges.k, kLanes<T>)),
        kept(ceil_div(edges.channels, kLanes<T>) * edges.k),
        products(vectors * kLanes<T>),
        dots(vectors * kLanes<T>) {}

  // Fills `dots`, with `missing` where there is no edge, and keeps keep(standard, h) of each edge.
  template <class Keep>
  PCDET3D_INLINE void compute(const EdgeValues<T>& edges, const NormLanes<T>* norm, int64_t point,
                              const T* factors, T missing, Keep keep) {
    Vec<T>* const sums = products.data();
    const int64_t* const neighbors = edges.indices + point * edges.k;
    for (int64_t j = 0; j < vectors * kLanes<T>; ++j) {
      sums[j] = splat(j < edges.k && neighbors[j] >= 0 ? 0 : missing);
    }
    for_each_vector<T>(edges.channels, [&](int64_t c, auto n) {
      const NormLanes<T> lanes = norm[c / kLanes<T>];
      const Vec<T> factor = load(factors + c, n);
      Vec<T>* const row = &kept[c / kLanes<T> * edges.k];
      edges.for_each(point, c, n, [&](int64_t j, Vec<T> value) {
        const Vec<T> standard = lanes.standardize(value), h = lanes.activate(standard);
        row[j] = keep(standard, h);
        sums[j] = multiply_add(h, factor, sums[j]);
      });
    });
    for (int64_t j = 0; j < vectors * kLanes<T>; j += kLanes<T>) {
      store(&dots[j], reduce_each(sums + j, kSum));
    }
  }

  int64_t vectors;  // that hold one number for each slot
  Buffer<Vec<T>> kept, products;
  Buffer<T> dots;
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
    const EdgeValues<T> shared(given);
    const auto norm = norm_lanes<T>(given_norm);
    parallel_ranges(
        shared.points, grain_for(shared.k * shared.channels), [&](int64_t begin, int64_t end) {
          const EdgeValues<T> edges = shared;
          const int64_t k = edges.k, channels = edges.channels;
          const T* const factors = input<T>(score_weight);
          T *const all_pooled = output<T>(pooled), *const all_attention = output<T>(attention);
          EdgeScratch<T> scratch(edges);
          T* const weights = scratch.dots.data();
          for (int64_t point = begin; point < end; ++point) {
            scratch.compute(edges, norm.data(), point, factors, -kInfinity<T>,
                            [](Vec<T>, Vec<T> h) { return h; });
            softmax(weights, scratch.vectors);
            for_each_vector<T>(k, [&](int64_t j, auto n) {
              store(all_attention + point * k + j, load(weights + j), n);
            });
            for_each_vector<T>(channels, [&](int64_t c, auto n) {
              const Vec<T>* const h = &scratch.kept[c / kLanes<T> * k];
              Vec<T> sum{};
              edges.for_each_slot(
                  point, [&](int64_t j) { sum = multiply_add(splat(weights[j]), h[j], sum); });
              store(all_pooled + point * channels + c, sum, n);
            });
          }
        });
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
    const auto make_worker = [&] {
      return [=, norm = norm.data(), scratch = EdgeScratch<T>(edges)](int64_t begin, int64_t end,
                                                                      auto* partials) mutable {
        for (int64_t point = begin; point < end; ++point) {
          const T *const grads = all_grads + point * channels, *const attention =
                                                                   all_attention + point * k;
          T* const grad_score = all_grad_scores + point * k;
          scratch.compute(edges, norm, point, grads, 0,
                          [](Vec<T> standard, Vec<T>) { return standard; });
          softmax_backward(attention, scratch.dots.data(), k, grad_score);
          for_each_vector<T>(channels, [&](int64_t c, auto n) {
            const NormLanes<T> lanes = norm[c / kLanes<T>];
            const Vec<T>* const standard = &scratch.kept[c / kLanes<T> * k];
            const Vec<T> grad = load(grads + c, n), factor = load(score_weight + c, n);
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
        }
      };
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
