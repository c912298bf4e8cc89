// A stable, parallel sort of items by the low bits of their member `key`.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <span>
#include <vector>

#include "common/cpu/parallel.h"

namespace pcdet3d {
namespace radix {

constexpr int kDigitBits = 11;
using Counts = std::array<uint32_t, 1 << kDigitBits>;

struct Digit {
  uint32_t of(uint64_t key) const { return (key >> shift) & (values() - 1); }
  uint32_t values() const { return 1u << width; }
  int shift, width;
};

template <class Item>
void count(std::span<Item> items, Digit digit, Counts& counts) {
  std::fill_n(counts.begin(), digit.values(), 0);
  for (const Item& item : items) ++counts[digit.of(item.key)];
}

template <class Item>
void scatter(std::span<Item> items, Digit digit, Counts& positions, Item* target) {
  for (const Item& item : items) target[positions[digit.of(item.key)]++] = item;
}

// Least significant digit first, between `items` and `spare`; returns the one with the result.
template <class Item>
Item* sort_serially(Item* items, Item* spare, size_t size, int bits) {
  if (size <= 24) {
    for (size_t next = 1; next < size; ++next) {
      for (size_t at = next; at > 0 && items[at].key < items[at - 1].key; --at) {
        std::swap(items[at], items[at - 1]);
      }
    }
    return items;
  }
  const int passes = ceil_div(bits, std::clamp<int>(std::bit_width(size), 9, kDigitBits));
  Counts counts;
  for (int pass = 0; pass < passes; ++pass) {
    const int width = ceil_div(bits, passes);
    const Digit digit{pass * width, width};
    count(std::span(items, size), digit, counts);
    std::exclusive_scan(counts.begin(), counts.begin() + digit.values(), counts.begin(), 0u);
    scatter(std::span(items, size), digit, counts, spare);
    std::swap(items, spare);
  }
  return items;
}

}  // namespace radix

// `spare` has room for as many items. All keys are below 2^bits.
template <class Item>
void radix_sort(std::span<Item> items, Item* spare, int bits) {
  const auto sort_part = [&](Item* from, Item* other, size_t begin, size_t end, int bits) {
    const Item* sorted = radix::sort_serially(from + begin, other + begin, end - begin, bits);
    if (sorted != items.data() + begin) std::copy_n(sorted, end - begin, items.data() + begin);
  };
  if (items.size() < (1 << 17)) return sort_part(items.data(), spare, 0, items.size(), bits);

  // Split by the top digit first, so that the other passes stay in cache and share out the work.
  const int width = std::min(bits, 10);
  const radix::Digit top{bits - width, width};
  const size_t chunks = torch::stable::get_num_threads();
  const auto chunk = [&](size_t number) {
    const size_t begin = items.size() * number / chunks;
    return items.subspan(begin, items.size() * (number + 1) / chunks - begin);
  };
  std::vector<radix::Counts> positions(chunks);
  parallel_tasks(chunks, [&](int64_t c) { radix::count(chunk(c), top, positions[c]); });
  uint32_t position = 0;
  for (uint32_t bucket = 0; bucket < top.values(); ++bucket) {
    for (radix::Counts& counts : positions) position += std::exchange(counts[bucket], position);
  }
  parallel_tasks(chunks, [&](int64_t c) { radix::scatter(chunk(c), top, positions[c], spare); });
  const radix::Counts& ends = positions.back();
  parallel_tasks(top.values(), [&](int64_t bucket) {
    sort_part(spare, items.data(), bucket ? ends[bucket - 1] : 0, ends[bucket], top.shift);
  });
}

}  // namespace pcdet3d
