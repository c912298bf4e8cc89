// Vectors of the widest size that this build's instruction set has. They are the compiler's own
// vector types, with operators; intrinsics only fill the gaps. The baseline level uses none, so it
// builds on any processor.
#pragma once

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#define PCDET3D_INLINE inline __attribute__((always_inline))
// Inlines all that a function calls, so that the vectors of its lambdas stay in registers.
#define PCDET3D_FLATTEN __attribute__((flatten))

namespace pcdet3d::simd {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#define PCDET3D_X86(name) _mm512_##name
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#define PCDET3D_X86(name) _mm256_##name
#else
constexpr int kVectorBytes = 16;
#endif

template <class T>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kVectorBytes)));
};
template <class T>
using Vec = typename VectorOf<T>::Type;
template <class V>
using Lane = std::remove_cvref_t<decltype(std::declval<V>()[0])>;
template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

// The integer as wide as T, so that both have the same lanes. Comparisons give vectors of it.
template <class T>
using Int = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();

template <class T>
PCDET3D_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

// Stands for the count of a vector that is not cut short by the end of a row.
struct AllLanes {};

template <class T>
PCDET3D_INLINE Vec<T> load(const T* source, AllLanes = {}) {
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(alignof(T))));
  return *reinterpret_cast<const Unaligned*>(source);
}

template <class T>
PCDET3D_INLINE void store(T* target, Vec<T> values, AllLanes = {}) {
  typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(alignof(T))));
  *reinterpret_cast<Unaligned*>(target) = values;
}

#if defined(__AVX2__) && !defined(__AVX512F__)
PCDET3D_INLINE __m256i first_words(int count) {
  return __m256i(Vec<int32_t>{0, 1, 2, 3, 4, 5, 6, 7} < count);
}
#endif

// The first `count` lanes, then zeros.
template <class T>
PCDET3D_INLINE Vec<T> load(const T* source, int count) {
  [[maybe_unused]] const int words = count * sizeof(T) / 4;
#if defined(__AVX512F__)
  return Vec<T>(_mm512_maskz_loadu_epi32((1u << words) - 1, source));
#elif defined(__AVX2__)
  return Vec<T>(_mm256_maskload_epi32(reinterpret_cast<const int*>(source), first_words(words)));
#else
  Vec<T> values{};
  for (int lane = 0; lane < kLanes<T>; ++lane) values[lane] = lane < count ? source[lane] : 0;
  return values;
#endif
}

template <class T>
PCDET3D_INLINE void store(T* target, Vec<T> values, int count) {
  [[maybe_unused]] const int words = count * sizeof(T) / 4;
#if defined(__AVX512F__)
  _mm512_mask_storeu_epi32(target, (1u << words) - 1, __m512i(values));
#elif defined(__AVX2__)
  _mm256_maskstore_epi32(reinterpret_cast<int*>(target), first_words(words), __m256i(values));
#else
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if (lane < count) target[lane] = values[lane];
  }
#endif
}

// Like x86's own instructions, min and max give `b` if either is NaN.
template <class V>
PCDET3D_INLINE V min(V a, V b) {
#ifdef PCDET3D_X86
  if constexpr (std::is_same_v<Lane<V>, float>) return PCDET3D_X86(min_ps)(a, b);
  if constexpr (std::is_same_v<Lane<V>, double>) return PCDET3D_X86(min_pd)(a, b);
#endif
  return a < b ? a : b;
}

template <class V>
PCDET3D_INLINE V max(V a, V b) {
#ifdef PCDET3D_X86
  if constexpr (std::is_same_v<Lane<V>, float>) return PCDET3D_X86(max_ps)(a, b);
  if constexpr (std::is_same_v<Lane<V>, double>) return PCDET3D_X86(max_pd)(a, b);
#endif
  return a > b ? a : b;
}

// a * b + c. The build forbids the compiler to fuse these by itself.
template <class V>
PCDET3D_INLINE V multiply_add(V a, V b, V c) {
#ifdef PCDET3D_X86
  if constexpr (std::is_same_v<Lane<V>, float>) return PCDET3D_X86(fmadd_ps)(a, b, c);
  if constexpr (std::is_same_v<Lane<V>, double>) return PCDET3D_X86(fmadd_pd)(a, b, c);
#endif
  return a * b + c;
}

template <class V>
PCDET3D_INLINE V sqrt(V values) {
  for (int lane = 0; lane < kLanes<Lane<V>>; ++lane) values[lane] = std::sqrt(values[lane]);
  return values;
}

// Bit l is set where lane l of a comparison is true.
template <class Mask>
PCDET3D_INLINE uint32_t bits(Mask mask) {
  [[maybe_unused]] constexpr bool narrow = sizeof(Lane<Mask>) == 4;
#if defined(__AVX512F__)
  return narrow ? _mm512_movepi32_mask(__m512i(mask)) : _mm512_movepi64_mask(__m512i(mask));
#elif defined(__AVX2__)
  return narrow ? _mm256_movemask_ps(__m256(mask)) : _mm256_movemask_pd(__m256d(mask));
#else
  uint32_t result = 0;
  for (int lane = 0; lane < kLanes<Lane<Mask>>; ++lane) result |= mask[lane] & (1 << lane);
  return result;
#endif
}

template <class Body>
PCDET3D_INLINE void for_each_bit(uint32_t set, Body&& body) {
  for (; set != 0; set &= set - 1) body(std::countr_zero(set));
}

// Writes the `chosen` lanes one after another and counts them. `target` needs room for all lanes.
template <class T>
PCDET3D_INLINE int compress(T* target, Vec<T> values, uint32_t chosen) {
#ifdef __AVX512F__
  store(target, Vec<T>(sizeof(T) == 4 ? _mm512_maskz_compress_epi32(chosen, __m512i(values))
                                      : _mm512_maskz_compress_epi64(chosen, __m512i(values))));
#else
  for (int lane = 0, count = 0; lane < kLanes<T>; count += (chosen >> lane++) & 1) {
    target[count] = values[lane];
  }
#endif
  return std::popcount(chosen);
}

// Lane l of the result is lane (l * Stride) ^ Flip of a followed by b.
template <int Stride, int Flip, class V>
PCDET3D_INLINE V shuffle(V a, V b) {
  return [&]<int... L>(std::integer_sequence<int, L...>) -> V {
#ifdef __clang__
    return __builtin_shufflevector(a, b, ((L * Stride) ^ Flip)...);
#else
    return __builtin_shuffle(a, b, Vec<Int<Lane<V>>>{((L * Stride) ^ Flip)...});
#endif
  }(std::make_integer_sequence<int, kLanes<Lane<V>>>());
}

constexpr auto kMin = [](auto a, auto b) { return min(a, b); };
constexpr auto kMax = [](auto a, auto b) { return max(a, b); };
constexpr auto kSum = [](auto a, auto b) { return a + b; };

// Combines all lanes, and leaves the result in each.
template <int Step = 1, class V, class Combine>
PCDET3D_INLINE V reduce(V values, Combine combine) {
  if constexpr (Step == kLanes<Lane<V>>) {
    return values;
  } else {
    return reduce<2 * Step>(combine(values, shuffle<1, Step>(values, values)), combine);
  }
}

// Lane l of the result combines all lanes of `rows[l]`: far fewer shuffles than one by one.
template <class V, int Count = kLanes<Lane<V>>, class Combine>
PCDET3D_INLINE V reduce_each(const V* rows, Combine combine) {
  if constexpr (Count == 1) {
    return *rows;
  } else {
    const V a = reduce_each<V, Count / 2>(rows, combine);
    const V b = reduce_each<V, Count / 2>(rows + Count / 2, combine);
    return combine(shuffle<2, 0>(a, b), shuffle<2, 1>(a, b));
  }
}

}  // namespace pcdet3d::simd
