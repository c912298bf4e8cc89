"""Wall-clock timing that holds up on a noisy machine."""

import gc
import platform
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import torch

# OpenMP workers spin for some milliseconds after their last task, on cores the next library needs.
_SETTLE_SECONDS = 0.02


class Timing(NamedTuple):
    """Seconds for one call. Noise only ever adds time, so comparisons use `best`."""

    best: float
    median: float
    calls: int


def measure(
    call: Callable[[], object],
    device: torch.device | str = "cpu",
    *,
    budget: float = 0.3,
    min_calls: int = 3,
) -> Timing:
    """Repeat `call` for `budget` seconds and at least `min_calls` times, waiting for `device`.

    There is no separate warm-up: a slow first call is simply not the best one.
    """
    wait = torch.cuda.synchronize if torch.device(device).type == "cuda" else torch.cpu.synchronize
    seconds: list[float] = []
    time.sleep(_SETTLE_SECONDS)
    gc.disable()
    try:
        wait(device)
        deadline = time.perf_counter() + budget
        while len(seconds) < min_calls or time.perf_counter() < deadline:
            start = time.perf_counter()
            call()
            wait(device)
            seconds.append(time.perf_counter() - start)
    finally:
        gc.enable()
    return Timing(min(seconds), median(seconds), len(seconds))


def describe_machine(device: torch.device | str = "cpu") -> dict[str, str | int]:
    """What a reader needs to know to judge figures measured here."""
    machine: dict[str, str | int] = {
        "cpu": _cpu_name(),
        "simd": torch.backends.cpu.get_cpu_capability(),
        "threads": torch.get_num_threads(),
        "torch": str(torch.__version__),
    }
    if torch.device(device).type == "cuda":
        machine["gpu"] = torch.cuda.get_device_name(device)
    return machine


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
