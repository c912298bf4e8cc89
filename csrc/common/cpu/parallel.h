// Loops on torch's threads. Inside another parallel loop they run on the calling thread.
// Bodies must not throw: torch 2.10 loses the message.
#pragma once

#include <torch/csrc/stable/ops.h>

#include <algorithm>
#include <atomic>

#include "common/cpu/buffer.h"

namespace pcdet3d {

// How many of `count` items, each of `size` simple operations, are worth waking a thread for.
constexpr int64_t grain_for(int64_t size) { return ceil_div(1 << 15, std::max<int64_t>(size, 1)); }

// Calls body(begin, end) once a thread, for work that is evenly spread.
template <class Body>
void parallel_ranges(int64_t count, int64_t grain, const Body& body) {
  if (count > grain) return torch::stable::parallel_for(0, count, grain, body);
  body(int64_t{0}, count);
}

// Calls worker(task) for each task, handing them out as threads come free. Each thread gets its
// own worker, and so its own scratch memory, from `make_worker`.
template <class MakeWorker>
void parallel_workers(int64_t tasks, const MakeWorker& make_worker) {
  std::atomic<int64_t> next = 0;
  parallel_ranges(tasks, 1, [&](int64_t, int64_t) {
    auto worker = make_worker();
    for (int64_t task; (task = next.fetch_add(1, std::memory_order_relaxed)) < tasks;) worker(task);
  });
}

template <class Body>
void parallel_tasks(int64_t tasks, const Body& body) {
  parallel_workers(tasks, [&] { return std::cref(body); });
}

// Calls body(cloud) for a batch: a cloud a thread where that keeps all threads busy, else one cloud
// after another, each free to use them all.
template <class Body>
void for_each_cloud(int64_t batch, int64_t cloud_size, const Body& body) {
  constexpr int64_t kSmallCloud = 4096;
  if (batch > 1 && (cloud_size < kSmallCloud || batch >= torch::stable::get_num_threads())) {
    return parallel_tasks(batch, body);
  }
  for (int64_t cloud = 0; cloud < batch; ++cloud) body(cloud);
}

// Calls body(cloud, begin, end) on each thread's share of `rows` rows in each of `batch` clouds.
template <class Body>
void parallel_rows(int64_t batch, int64_t rows, int64_t row_size, const Body& body) {
  parallel_ranges(batch * rows, grain_for(row_size), [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t cloud = begin / rows, stop = std::min(end, (cloud + 1) * rows);
      body(cloud, begin - cloud * rows, stop - cloud * rows);
      begin = stop;
    }
  });
}

}  // namespace pcdet3d
