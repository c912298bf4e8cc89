// Fresh host memory.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>

namespace pcdet3d {

// Touching fresh memory one 4 KiB page at a time costs more than most kernels do.
inline void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kPage = 4096;
  if (bytes < (4 << 20)) return;
  const uintptr_t skipped = -reinterpret_cast<uintptr_t>(data) % kPage;
  madvise(static_cast<char*>(data) + skipped, bytes - skipped, MADV_HUGEPAGE);
#endif
}

}  // namespace pcdet3d
