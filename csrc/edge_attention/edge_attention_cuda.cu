// Every pass recomputes the edges, V channels a thread. Only the scores need all channels at once.
#include "common/cuda/columns.h"
#include "common/cuda/neighbors.h"
#include "common/cuda/normalization.h"
#include "common/cuda/segments.h"
#include "edge_attention/edge_attention.h"

namespace pcdet3d {
namespace {

// Points and slots are numbered through the whole batch.
template <class T, int V>
struct EdgeValues {
  using Vector = Values<T, V>;

  explicit EdgeValues(const Edges& edges)
      : neighbors(edges.indices, edges.num_points),
        terms(input<T>(edges.terms)),
        distance_weight(input<T>(edges.distance_weight)),
        distances(input<T>(edges.distances)),
        channels(edges.channels) {}

  __device__ Vector s(int64_t point, int64_t channel) const {
    return load<T, V>(terms + 2 * point * channels + channel);
  }

  __device__ Vector t(int64_t point, int64_t channel) const { return s(point, channels + channel); }

  __device__ Vector value(Vector s, const Vector& t, const Vector& weight, int64_t slot) const {
    const T distance = distances[slot];
#pragma unroll
    for (int c = 0; c < V; ++c) s[c] = fma(weight[c], distance, s[c] + t[c]);
    return s;
  }

  // Calls `visit(slot, v)` for each edge of a centre.
  template <class Visit>
  __device__ void for_each(int64_t center, int64_t channel, Visit visit) const {
    const Vector own = t(center, channel), weight = load<T, V>(distance_weight + channel);
    const auto points = neighbors.of(center);
    for (int j = 0; j < neighbors.k; ++j) {
      const int64_t slot = center * neighbors.k + j, point = points[j];
      if (point >= 0) visit(slot, value(s(point, channel), own, weight, slot));
    }
  }

  Neighbors neighbors;
  const T *terms, *distance_weight, *distances;
  int64_t channels;
};

template <class T, int V>
struct EdgeMoments {
  __device__ Values<Moments, V> operator()(const Stripe& stripe) const {
    RunningMoments<T, V> moments;
    for (int64_t center = stripe.first; center < stripe.end; center += stripe.step) {
      edges.for_each(center, stripe.channel, [&](int64_t, const auto& v) { moments.add(v); });
    }
    return moments.totals();
  }

  EdgeValues<T, V> edges;
};

// A team of `lanes` threads for each centre. Lane l owns the slots l, l + lanes, ... of its centre.
// Threads past the last centre repeat it and own nothing, so that whole warps stay together.
struct Team {
  __device__ Team(int64_t threads, int lanes, int k)
      : center(min(thread_id(), threads - 1) / lanes),
        lanes(lanes),
        lane(threadIdx.x % lanes),
        owned_end(thread_id() < threads ? k : 0) {}

  __device__ bool owns(int j) const { return j < owned_end && (j & (lanes - 1)) == lane; }

  int64_t center;
  int lanes, lane, owned_end;
};

// Sets each owned slot of the centre's `dots` to `vector . h`, or to 0 if it is empty.
template <class T, int V>
__device__ void dot_edges(const EdgeValues<T, V>& edges, const NormParameters<T>& norm,
                          const Team& team, const T* vector, T* dots) {
  const auto points = edges.neighbors.of(team.center);
  for (int64_t first = 0; first < edges.channels; first += team.lanes * V) {
    const bool has_channels = first + team.lane * V < edges.channels;
    const int64_t channel = has_channels ? first + team.lane * V : 0;
    const Normalizer<T, V> normalizer(norm, channel);
    const auto own = edges.t(team.center, channel), factors = load<T, V>(vector + channel);
    const auto weight = load<T, V>(edges.distance_weight + channel);
    for (int j = 0; j < edges.neighbors.k; ++j) {
      const int64_t slot = team.center * edges.neighbors.k + j, point = points[j];
      T dot = 0;
      if (has_channels && point >= 0) {
        const auto v = edges.value(edges.s(point, channel), own, weight, slot);
#pragma unroll
        for (int c = 0; c < V; ++c) dot += factors[c] * normalizer.result(c, v[c]);
      }
      dot = team_sum(dot, team.lanes);
      if (team.owns(j)) dots[j] = first == 0 ? dot : dots[j] + dot;
    }
  }
}

template <class T, int V>
__global__ void __launch_bounds__(kBlock)
    attend(int64_t threads, int lanes, EdgeValues<T, V> edges, NormParameters<T> norm,
           const T* score_weight, T* attention) {
  const Team team(threads, lanes, edges.neighbors.k);
  const auto points = edges.neighbors.of(team.center);
  attention += team.center * edges.neighbors.k;
  dot_edges(edges, norm, team, score_weight, attention);
  T highest = -INFINITY, total = 0;
  for (int j = team.lane; j < team.owned_end; j += lanes) {
    if (points[j] >= 0) highest = fmax(highest, attention[j]);
  }
  highest = team_reduce(highest, lanes, [](T a, T b) { return fmax(a, b); });
  for (int j = team.lane; j < team.owned_end; j += lanes) {
    if (points[j] >= 0) total += attention[j] = exp(attention[j] - highest);
  }
  total = team_sum(total, lanes);
  for (int j = team.lane; j < team.owned_end; j += lanes) {
    if (points[j] >= 0) attention[j] /= total;
  }
}

template <class T, int V>
__global__ void __launch_bounds__(kBlock)
    pool(int64_t packs, EdgeValues<T, V> edges, NormParameters<T> norm, const T* attention,
         T* pooled) {
  if (thread_id() >= packs) return;
  const Place place = place_of<V>(thread_id(), edges.channels);
  const Normalizer<T, V> normalizer(norm, place.channel);
  Values<T, V> sum{};
  edges.for_each(place.row, place.channel, [&](int64_t slot, const auto& v) {
#pragma unroll
    for (int c = 0; c < V; ++c) sum[c] += attention[slot] * normalizer.result(c, v[c]);
  });
  store(pooled + thread_id() * V, sum);
}

// What the backward passes read.
template <class T, int V>
struct EdgeGradients {
  using Vector = Values<T, V>;

  EdgeGradients(const EdgeBackward& backward, const Tensor& grad_scores,
                const OptionalTensor& averages = std::nullopt)
      : edges(backward.edges),
        norm(backward.norm, averages),
        score_weight(input<T>(backward.score_weight)),
        attention(input<T>(backward.attention)),
        grad(input<T>(backward.grad)),
        grad_scores(input<T>(grad_scores)) {}

  __device__ Vector of_pooled(int64_t center, int64_t channel) const {
    return load<T, V>(grad + center * edges.channels + channel);
  }

  // h counts twice: as what is pooled, and in its score.
  __device__ Vector of_h(int64_t slot, Vector pooled, const Vector& score_weight) const {
    const T share = attention[slot], grad_score = grad_scores[slot];
#pragma unroll
    for (int c = 0; c < V; ++c) pooled[c] = share * pooled[c] + grad_score * score_weight[c];
    return pooled;
  }

  EdgeValues<T, V> edges;
  NormParameters<T> norm;
  const T *score_weight, *attention, *grad, *grad_scores;
};

template <class T, int V>
__global__ void __launch_bounds__(kBlock)
    attend_backward(int64_t threads, int lanes, EdgeGradients<T, V> grads, T* grad_scores) {
  const Team team(threads, lanes, grads.edges.neighbors.k);
  const T* attention = grads.attention + team.center * grads.edges.neighbors.k;
  grad_scores += team.center * grads.edges.neighbors.k;
  dot_edges(grads.edges, grads.norm, team, grads.grad + team.center * grads.edges.channels,
            grad_scores);
  T mean = 0;
  for (int j = team.lane; j < team.owned_end; j += lanes) mean += attention[j] * grad_scores[j];
  mean = team_sum(mean, lanes);
  for (int j = team.lane; j < team.owned_end; j += lanes) {
    grad_scores[j] = attention[j] * (grad_scores[j] - mean);
  }
}

// Totals the gradients of bias, weight and score_weight, and writes `center_sums` on the way.
template <class T, int V>
struct NormGradients {
  __device__ Values<Sums<3>, V> operator()(const Stripe& stripe) const {
    const Normalizer<T, V> normalizer(grads.norm, stripe.channel);
    const auto score_weight = load<T, V>(grads.score_weight + stripe.channel);
    Values<T, V> for_bias{}, for_weight{}, for_score_weight{};
    for (int64_t center = stripe.first; center < stripe.end; center += stripe.step) {
      const auto pooled = grads.of_pooled(center, stripe.channel);
      Values<T, V> sum{};
      grads.edges.for_each(center, stripe.channel, [&](int64_t slot, const auto& v) {
        const auto grad = grads.of_h(slot, pooled, score_weight);
#pragma unroll
        for (int c = 0; c < V; ++c) {
          const T inner = normalizer.inner_grad(c, v[c], grad[c]);
          sum[c] += inner;
          for_weight[c] += inner * normalizer.standard(c, v[c]);
          for_score_weight[c] += grads.grad_scores[slot] * normalizer.result(c, v[c]);
        }
      });
      for_bias += sum;
      store(center_sums + center * grads.edges.channels + stripe.channel, sum);
    }
    return sums_of(for_bias, for_weight, for_score_weight);
  }

  EdgeGradients<T, V> grads;
  T* center_sums;
};

// Totals the gradient of distance_weight, and writes that of t on the way.
template <class T, int V>
struct CenterGradients {
  __device__ Values<Sums<1>, V> operator()(const Stripe& stripe) const {
    const Normalizer<T, V> normalizer(grads.norm, stripe.channel);
    const auto score_weight = load<T, V>(grads.score_weight + stripe.channel);
    Values<T, V> for_distance_weight{};
    for (int64_t center = stripe.first; center < stripe.end; center += stripe.step) {
      const auto pooled = grads.of_pooled(center, stripe.channel);
      Values<T, V> sum{};
      grads.edges.for_each(center, stripe.channel, [&](int64_t slot, const auto& v) {
        const auto grad = grads.of_h(slot, pooled, score_weight);
#pragma unroll
        for (int c = 0; c < V; ++c) {
          const T grad_value = normalizer.value_grad(c, v[c], grad[c]);
          sum[c] += grad_value;
          for_distance_weight[c] += grad_value * grads.edges.distances[slot];
        }
      });
      store(grad_terms + (2 * center + 1) * grads.edges.channels + stripe.channel, sum);
    }
    return sums_of(for_distance_weight);
  }

  EdgeGradients<T, V> grads;
  T* grad_terms;
};

// The gradient of s, from the edges that end in a point.
template <class T, int V>
struct NeighborGradients {
  using Sum = Values<T, V>;

  __device__ Sum sum(const Segment<int32_t>& segment) const {
    const EdgeValues<T, V>& edges = grads.edges;
    const Normalizer<T, V> normalizer(grads.norm, segment.channel);
    const Sum own = edges.s(segment.point, segment.channel);
    const Sum weight = load<T, V>(edges.distance_weight + segment.channel);
    const Sum score_weight = load<T, V>(grads.score_weight + segment.channel);
    Sum sum{};
    for (int item = 0; item < segment.size; ++item) {
      const int in_cloud = segment.slot(item);
      const int64_t slot = segment.cloud * segment.num_slots + in_cloud;
      const int64_t center =
          segment.cloud * edges.neighbors.num_rows + in_cloud / edges.neighbors.k;
      const Sum v = edges.value(own, edges.t(center, segment.channel), weight, slot);
      const Sum grad = grads.of_h(slot, grads.of_pooled(center, segment.channel), score_weight);
#pragma unroll
      for (int c = 0; c < V; ++c) sum[c] += normalizer.value_grad(c, v[c], grad[c]);
    }
    return sum;
  }

  __device__ void write(int64_t point, int64_t channel, const Sum& sum, int) const {
    store(grad_terms + 2 * point * grads.edges.channels + channel, sum);
  }

  EdgeGradients<T, V> grads;
  T* grad_terms;
};

}  // namespace

void edge_moments_kernel(const Edges& edges, const Tensor& moments) {
  dispatch_real_packs(edges.terms, [&]<class T, int V>() {
    const EdgeMoments<T, V> source{EdgeValues<T, V>(edges)};
    total_columns<Moments, T, V>(source, edges.batch * edges.num_points, moments);
  });
}

void edge_attention_kernel(const Edges& edges, const Tensor& score_weight,
                           const Normalization& norm, const Tensor& pooled,
                           const Tensor& attention) {
  dispatch_real_packs(edges.terms, [&]<class T, int V>() {
    const EdgeValues<T, V> values(edges);
    const NormParameters<T> parameters(norm);
    const int lanes = team_size(edges.channels / V);
    launch_threads(pooled, attend<T, V>, edges.batch * edges.num_points * lanes, lanes, values,
                   parameters, input<T>(score_weight), output<T>(attention));
    launch_threads(pooled, pool<T, V>, pooled.numel() / V, values, parameters, input<T>(attention),
                   output<T>(pooled));
  });
}

void edge_attention_sums_kernel(const EdgeBackward& backward, const Tensor& sums,
                                const Tensor& grad_scores, const Tensor& center_sums) {
  dispatch_real_packs(backward.edges.terms, [&]<class T, int V>() {
    const EdgeGradients<T, V> grads(backward, grad_scores);
    const int64_t centers = backward.edges.batch * backward.edges.num_points;
    const int lanes = team_size(backward.edges.channels / V);
    launch_threads(sums, attend_backward<T, V>, centers * lanes, lanes, grads,
                   output<T>(grad_scores));
    total_columns<Sums<3>, T, V>(NormGradients<T, V>{grads, output<T>(center_sums)}, centers, sums);
  });
}

// The pass over the centres recomputes g for distance_weight, so it has no use for `center_sums`.
void edge_attention_backward_kernel(const EdgeBackward& backward, const Tensor& averages,
                                    const Tensor& grad_scores, const Tensor&,
                                    const Inverse& inverse, const Tensor& grad_terms,
                                    const Tensor& grad_distance_weight) {
  dispatch_real_packs(backward.edges.terms, [&]<class T, int V>() {
    const Edges& edges = backward.edges;
    const EdgeGradients<T, V> grads(backward, grad_scores, averages);
    total_columns<Sums<1>, T, V>(CenterGradients<T, V>{grads, output<T>(grad_terms)},
                                 edges.batch * edges.num_points, grad_distance_weight);
    sum_segments<V>(inverse.offsets, inverse.slots, edges.channels,
                    NeighborGradients<T, V>{grads, output<T>(grad_terms)});
  });
}

}  // namespace pcdet3d
