// Attention pooling over the edges from each point i to its K neighbours j, none of them stored:
//   v_ij = s_j + t_i + distance_weight * d_ij          where terms = [s, t]
//   h_ij = leaky_relu(batch_norm(v_ij))                see common/normalization.h
//   a_ij = softmax over j of (score_weight . h_ij)
//   pooled_i = sum over j of a_ij h_ij
// An empty slot is no edge: it has a = 0, its distance is never used, and a point without edges
// pools to 0. Kernels see float32 or float64 throughout, K > 0 and C > 0; B and N may be 0.
#pragma once

#include "common/inverse.h"
#include "common/normalization.h"
#include "common/op.h"

#define PCDET3D_EDGES "Tensor terms, Tensor distance_weight, Tensor indices, Tensor distances"

namespace pcdet3d {

struct Edges {
  Edges(const Tensor& given_terms, const Tensor& given_weight, const Tensor& given_indices,
        const Tensor& given_distances) {
    terms = Arguments(given_terms)
                .floating(given_terms, "terms", {"B", "N", 2, "C"}, compute_type(given_terms));
    batch = terms.size(0), num_points = terms.size(1), channels = terms.size(3);
    indices = Arguments(terms).integer(given_indices, "indices", {batch, num_points, "K"});
    k = indices.size(2);
    require(k > 0 && channels > 0, "edge attention needs at least one neighbour and one channel");
    check_count(num_points * k, "slots");
    distance_weight = per_channel(given_weight, "distance_weight");
    distances = per_point(given_distances, "distances", k);
  }

  Tensor per_channel(const Tensor& tensor, const char* name) const {
    return Arguments(terms).floating(tensor, name, {channels}, terms.scalar_type());
  }

  Tensor per_point(const Tensor& tensor, const char* name, int64_t width) const {
    return Arguments(terms).floating(tensor, name, {batch, num_points, width}, terms.scalar_type());
  }

  Tensor terms;               // (B, N, 2, C)
  Tensor distance_weight;     // (C,)
  Tensor indices, distances;  // (B, N, K)
  int64_t batch, num_points, k, channels;
};

// What both steps of the backward pass read.
struct EdgeBackward {
  Edges edges;
  Tensor score_weight;  // (C,)
  Normalization norm;
  Tensor attention;  // (B, N, K): a_ij
  Tensor grad;       // (B, N, C): the gradient of `pooled`
};

// Fills `moments` with those of v.
void edge_moments_kernel(const Edges& edges, const Tensor& moments);

void edge_attention_kernel(const Edges& edges, const Tensor& score_weight,
                           const Normalization& norm, const Tensor& pooled,
                           const Tensor& attention);

// The first step, per centre i. With g_ij the gradient in front of the leaky ReLU, it fills
// `sums` (3, C) with the gradients of bias, weight and score_weight, `grad_scores` (B, N, K) with
// those of the scores, and `center_sums` (B, N, C) with the sum of g_ij over j.
void edge_attention_sums_kernel(const EdgeBackward& backward, const Tensor& sums,
                                const Tensor& grad_scores, const Tensor& center_sums);

// The second step, per neighbour j: fills `grad_terms` (B, N, 2, C) and `grad_distance_weight`.
void edge_attention_backward_kernel(const EdgeBackward& backward, const Tensor& averages,
                                    const Tensor& grad_scores, const Tensor& center_sums,
                                    const Inverse& inverse, const Tensor& grad_terms,
                                    const Tensor& grad_distance_weight);

inline Tensor edge_moments(Tensor terms, Tensor distance_weight, Tensor indices, Tensor distances) {
  const Edges edges(terms, distance_weight, indices, distances);
  Tensor moments = allocate(edges.terms, {4, edges.channels});
  edge_moments_kernel(edges, moments);
  return moments;
}

inline std::tuple<Tensor, Tensor> edge_attention(Tensor terms, Tensor distance_weight,
                                                 Tensor indices, Tensor distances,
                                                 Tensor score_weight, Tensor weight, Tensor bias,
                                                 Tensor mean, Tensor variance, double eps,
                                                 double slope, OptionalTensor, OptionalTensor,
                                                 OptionalTensor) {
  const Edges edges(terms, distance_weight, indices, distances);
  const Normalization norm{weight, bias, mean, variance, eps, slope};
  Tensor pooled = allocate(edges.terms, {edges.batch, edges.num_points, edges.channels});
  Tensor attention = allocate(edges.terms, {edges.batch, edges.num_points, edges.k});
  edge_attention_kernel(edges, edges.per_channel(score_weight, "score_weight"),
                        norm.checked(edges.terms, edges.channels), pooled, attention);
  return {pooled, attention};
}

inline EdgeBackward checked_backward(const Edges& edges, const Tensor& score_weight,
                                     const Normalization& norm, const Tensor& attention,
                                     const Tensor& grad) {
  return {edges, edges.per_channel(score_weight, "score_weight"),
          norm.checked(edges.terms, edges.channels),
          edges.per_point(attention, "attention", edges.k),
          edges.per_point(grad, "grad", edges.channels)};
}

inline std::tuple<Tensor, Tensor, Tensor> edge_attention_sums(
    Tensor grad, Tensor attention, Tensor terms, Tensor distance_weight, Tensor indices,
    Tensor distances, Tensor score_weight, Tensor weight, Tensor bias, Tensor mean, Tensor variance,
    double eps, double slope) {
  const Edges edges(terms, distance_weight, indices, distances);
  const Normalization norm{weight, bias, mean, variance, eps, slope};
  Tensor sums = allocate(edges.terms, {3, edges.channels});
  Tensor grad_scores = allocate(edges.terms, {edges.batch, edges.num_points, edges.k});
  Tensor center_sums = allocate(edges.terms, {edges.batch, edges.num_points, edges.channels});
  edge_attention_sums_kernel(checked_backward(edges, score_weight, norm, attention, grad), sums,
                             grad_scores, center_sums);
  return {sums, grad_scores, center_sums};
}

inline std::tuple<Tensor, Tensor> edge_attention_backward(
    Tensor averages, Tensor grad_scores, Tensor center_sums, Tensor offsets, Tensor slots,
    Tensor grad, Tensor attention, Tensor terms, Tensor distance_weight, Tensor indices,
    Tensor distances, Tensor score_weight, Tensor weight, Tensor bias, Tensor mean, Tensor variance,
    double eps, double slope) {
  const Edges edges(terms, distance_weight, indices, distances);
  const Normalization norm{weight, bias, mean, variance, eps, slope};
  Tensor grad_terms = allocate(edges.terms, {edges.batch, edges.num_points, 2, edges.channels});
  Tensor grad_distance_weight = allocate(edges.terms, {edges.channels});
  edge_attention_backward_kernel(
      checked_backward(edges, score_weight, norm, attention, grad),
      Arguments(terms).floating(averages, "averages", {2, edges.channels}, compute_type(terms)),
      edges.per_point(grad_scores, "grad_scores", edges.k),
      edges.per_point(center_sums, "center_sums", edges.channels),
      Inverse{offsets, slots}.checked(terms, edges.num_points, edges.num_points * edges.k),
      grad_terms, grad_distance_weight);
  return {grad_terms, grad_distance_weight};
}

PCDET3D_OP(edge_moments, "(" PCDET3D_EDGES ") -> Tensor")
// The last three arguments are for the backward pass, as in `batch_norm` and `neighbor_max`.
PCDET3D_OP(edge_attention, "(" PCDET3D_EDGES ", Tensor score_weight, " PCDET3D_NORMALIZATION
                           ", Tensor? count, Tensor? offsets, Tensor? slots) -> (Tensor, Tensor)")
PCDET3D_OP(edge_attention_sums,
           "(Tensor grad, Tensor attention, " PCDET3D_EDGES
           ", Tensor score_weight, " PCDET3D_NORMALIZATION ") -> (Tensor, Tensor, Tensor)")
PCDET3D_OP(edge_attention_backward,
           "(Tensor averages, Tensor grad_scores, Tensor center_sums, Tensor offsets, Tensor slots,"
           " Tensor grad, Tensor attention, " PCDET3D_EDGES
           ", Tensor score_weight, " PCDET3D_NORMALIZATION ") -> (Tensor, Tensor)")

}  // namespace pcdet3d
