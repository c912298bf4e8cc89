// Runs a launch on the host, with a fiber for each thread.
//
// Blocks, warps and lanes all go in a shuffled order. A warp runs ahead until it has to wait for
// its block, and a lane until it has to wait for its warp, which is what exposes a missing barrier.
#include <cuda_runtime.h>

#include <algorithm>
#include <mutex>
#include <numeric>
#include <random>
#include <span>

dim3 threadIdx, blockIdx, blockDim;

// Saves the caller's stack pointer in `from`, and continues on the stack `to`. `swapcontext` would
// make a system call each time.
extern "C" void switch_stack(void** from, void* to);
asm(R"(
  .pushsection .text
switch_stack:
  push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx
  ret
  .popsection
)");

namespace emulator {
namespace {

constexpr int kWarp = 32, kMaxThreads = 1024, kSavedRegisters = 6;

struct Thread {
  unsigned id;
  Thread* next;  // in this turn of its warp
  void* stack_pointer;
  Stop stop;
  int line, source;
  uint64_t value, result;
};

Thread threads[kMaxThreads];
// An odd number of cache lines, so that the tops of the stacks do not evict each other.
alignas(64) void* stacks[kMaxThreads][4096 + 8];
Thread* current;
void* scheduler;
const std::function<void()>* kernel;
std::minstd_rand shuffler;
uint64_t warp_steps;

thread_local const char* error;
thread_local int guards;
thread_local char current_stream;

void resume(Thread* thread, void** from) {
  current = thread;
  if (thread) threadIdx.x = thread->id;
  switch_stack(from, thread ? thread->stack_pointer : scheduler);
}

void thread_main() {
  (*kernel)();
  meet(Stop::kExit, 0);
}

void restart(unsigned id) {
  // What `switch_stack` pops, then a null return address.
  void** top = std::end(stacks[id]);
  top[-1] = nullptr;
  top[-2] = reinterpret_cast<void*>(thread_main);
  threads[id] = {.id = id, .stack_pointer = top - 2 - kSavedRegisters};
}

bool is_at_one_stop(std::span<const Thread> group) {
  return std::ranges::all_of(group, [&](const Thread& thread) {
    return thread.stop == group[0].stop && thread.line == group[0].line;
  });
}

void exchange(std::span<Thread> lanes) {
  uint64_t ballot = 0, minimum = UINT64_MAX;
  for (const Thread& lane : lanes) {
    ballot |= uint64_t(lane.value != 0) << lane.id % kWarp;
    minimum = std::min(minimum, lane.value);
  }
  for (Thread& lane : lanes) {
    lane.result = lane.stop == Stop::kShuffle  ? lanes[unsigned(lane.source) % kWarp].value
                  : lane.stop == Stop::kBallot ? ballot
                                               : minimum;
  }
}

// Until the warp exits or reaches a barrier.
void run_warp(std::span<Thread> lanes) {
  while (true) {
    ++warp_steps;
    const unsigned first = shuffler(), step = shuffler() | 1;  // an odd step visits every lane
    const auto lane = [&](unsigned turn) { return &lanes[(first + turn * step) % kWarp]; };
    for (int turn = 0; turn < kWarp; ++turn) {
      lane(turn)->next = turn + 1 < kWarp ? lane(turn + 1) : nullptr;
    }
    resume(lane(0), &scheduler);
    if (!error && !is_at_one_stop(lanes)) error = "the lanes of a warp wait in different places";
    if (error || lanes[0].stop == Stop::kExit || lanes[0].stop == Stop::kBarrier) return;
    exchange(lanes);
  }
}

std::vector<unsigned> shuffled(unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, shuffler);
  return order;
}

void run_block() {
  const std::span block(threads, blockDim.x);
  for (unsigned id = 0; id < block.size(); ++id) restart(id);
  while (!error && block[0].stop != Stop::kExit) {
    for (const unsigned warp : shuffled(block.size() / kWarp)) {
      if (!error) run_warp(block.subspan(warp * kWarp, kWarp));
    }
    if (!error && !is_at_one_stop(block)) error = "not all threads of a block reach a barrier";
  }
}

const char* check(const cudaLaunchConfig_t& config) {
  const dim3 grid = config.gridDim, block = config.blockDim;
  if (grid.x < 1 || grid.x > INT32_MAX) return "the grid is empty or too large";
  if (block.x < 1 || block.x > kMaxThreads) return "the block is empty or too large";
  if (guards == 0) return "no device guard is active";
  if (config.stream != cudaStream_t(&current_stream)) return "not in torch's current stream";
  const bool is_flat = (grid.y | grid.z | block.y | block.z) == 1;
  if (!is_flat || block.x % kWarp || config.dynamicSmemBytes)
    return "such a launch is not emulated";
  return nullptr;
}

}  // namespace

uint64_t meet(Stop stop, int line, unsigned mask, uint64_t value, int source) {
  if (mask != ~0u) fail("only whole warps are emulated");
  Thread& thread = *current;
  thread.stop = stop, thread.line = line, thread.value = value, thread.source = source;
  resume(thread.next, &thread.stack_pointer);
  return thread.result;
}

void fail(const char* message) {
  error = message;
  resume(nullptr, &current->stack_pointer);
}

cudaError_t run(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  static std::mutex device;
  const std::lock_guard lock(device);
  if ((error = check(config))) return cudaErrorLaunchFailure;
  kernel = &thread;
  blockDim = config.blockDim;
  for (const unsigned block : shuffled(config.gridDim.x)) {
    blockIdx.x = block;
    run_block();
    if (error) return cudaErrorLaunchFailure;
  }
  return cudaSuccess;
}

}  // namespace emulator

const char* cudaGetErrorString(cudaError_t) { return emulator::error; }

extern "C" {

// A measure of work that no clock disturbs: how often any warp has been resumed.
[[gnu::visibility("default")]] uint64_t emulated_warp_steps() { return emulator::warp_steps; }

AOTITorchError aoti_torch_create_cuda_guard(int32_t, CUDAGuardHandle* guard) {
  *guard = reinterpret_cast<CUDAGuardHandle>(&++emulator::guards);
  return AOTI_TORCH_SUCCESS;
}

AOTITorchError aoti_torch_delete_cuda_guard(CUDAGuardHandle) {
  --emulator::guards;
  return AOTI_TORCH_SUCCESS;
}

AOTITorchError aoti_torch_get_current_cuda_stream(int32_t, void** stream) {
  *stream = &emulator::current_stream;
  return AOTI_TORCH_SUCCESS;
}
}
