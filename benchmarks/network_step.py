"""Time and peak memory of a network's step, each contender in a process of its own."""

import gc
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

import psutil
import torch

from benchmarks.timing import Timing, measure

Step = Callable[[], object]


class Cost(NamedTuple):
    """`megabytes` is the peak above what the process held before its first step.

    On the CPU that is resident memory, on CUDA the memory that torch allocated.
    """

    timing: Timing
    megabytes: float


def measure_alone(make_step: Callable[[], Step], device: str = "cpu", calls: int = 5) -> Cost:
    """Run the step that `make_step` returns at least `calls` times. It must be picklable."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_measure, make_step, device, calls).result()


def _measure(make_step: Callable[[], Step], device: str, calls: int) -> Cost:
    step = make_step()
    gc.collect()
    on_gpu = torch.device(device).type == "cuda"
    before = torch.cuda.memory_allocated(device) if on_gpu else psutil.Process().memory_info().rss
    timing = measure(step, device, budget=0.5 * calls, min_calls=calls)
    peak = torch.cuda.max_memory_allocated(device) if on_gpu else peak_resident_bytes()
    return Cost(timing, (peak - before) / 1e6)


def peak_resident_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
