"""Runs each contender in a process of its own.

No library then meets another's spinning threads or warmed-up allocator, and one that crashes or
turns quadratic costs a cell of the table and not the run.
"""

import math
import multiprocessing
import os
import signal
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch

from benchmarks.ops.contest import COPY, OURS, PEERS, Attempt, Case, Contender
from benchmarks.ops.suites import OPS
from benchmarks.timing import measure

HUGE_PAGES = "THP_MEM_ALLOC_ENABLE"

_BRUTE_FORCE_PAIRS = {"cpu": 2e8, "cuda": 2e11}
_SHORTEST_LIMIT = {"cpu": 1.0, "cuda": 60.0}  # a first CUDA call may compile its kernel
_LONGEST_LIMIT = 120.0
_ONE_CALL_SECONDS = 1.0  # a call this long is not repeated
_AUTOGRAD = "torch.fx.experimental.symbolic_shapes"  # a first backward pass would import it
_TUNING_SECONDS = 3.0  # no new setting is tried once single calls add up to this
_HOPELESS = 3  # times the fastest peer's time: no other setting makes up for that


@dataclass(frozen=True)
class Result:
    """A contender's best setting, or why there is none."""

    seconds: float | None = None
    setting: str = ""
    calls: int = 0
    agrees: bool | None = None
    stopped_after: float | None = None
    left_out: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class Runner:
    """Times the contenders of a case, repeating the best setting of each for `budget` seconds.

    A peer's call is stopped at `patience` times pcdet3d's time, or 1.5 times the fastest peer's.
    """

    peers: Collection[str]
    device: str
    threads: int
    budget: float
    patience: float

    def __post_init__(self) -> None:
        os.environ["OMP_NUM_THREADS"] = str(self.threads)  # for peers with their own OpenMP
        # pcdet3d asks for huge pages for its outputs. torch does so only if told to.
        os.environ.setdefault(HUGE_PAGES, "1")
        # Importing a peer may start CUDA, which does not survive a fork.
        modules = [__name__, *(PEERS[name].module for name in self.peers)]
        modules = modules if self.device == "cpu" else []
        multiprocessing.set_forkserver_preload([_AUTOGRAD, *modules])

    def run(self, case: Case, clouds: np.ndarray) -> dict[str, Result]:
        op = OPS[case.op]
        results: dict[str, Result] = {}
        fastest_peer, limit = math.inf, _LONGEST_LIMIT
        for name, contender in op.contenders.items():
            if name not in (OURS, COPY, *self.peers):
                continue
            pairs = case.batch * op.pairs(case)
            if name in op.brute_force and pairs > _BRUTE_FORCE_PAIRS[self.device]:
                results[name] = Result(left_out="brute force")
                continue
            result = results[name] = self.run_one(case, clouds, contender, limit, fastest_peer)
            if result.seconds and name == OURS:
                limit = min(limit, self.patience * result.seconds)
            elif result.seconds and result.agrees:
                fastest_peer = min(fastest_peer, result.seconds)
                limit = min(limit, 1.5 * fastest_peer)
        return results

    def run_one(
        self, case: Case, clouds: np.ndarray, contender: Contender, limit: float, rival: float
    ) -> Result:
        limit = max(limit, _SHORTEST_LIMIT[self.device])
        context = multiprocessing.get_context("forkserver")
        receiver, sender = context.Pipe(duplex=False)
        arguments = (sender, case, clouds, contender, limit, rival)
        process = context.Process(target=self._contend, args=arguments, daemon=True)
        process.start()
        sender.close()
        best = None
        with receiver, suppress(EOFError):
            while True:
                best = receiver.recv()
        process.join()
        if best is not None:
            return best
        if process.exitcode == -signal.SIGALRM:
            return Result(stopped_after=limit)
        return Result(error=f"crashed with exit code {process.exitcode}")

    def _contend(
        self,
        sender: Connection,
        case: Case,
        clouds: np.ndarray,
        contender: Contender,
        limit: float,
        rival: float,
    ) -> None:
        torch.set_num_threads(self.threads)
        op, best = OPS[case.op], None
        try:
            inputs = op.prepare(case, torch.from_numpy(clouds).to(self.device))
            is_copy = contender is op.contenders.get(COPY)
            agrees = (lambda result: True) if is_copy else partial(op.agrees, inputs)
            for best in self._improvements(contender(inputs), agrees, limit, rival):
                sender.send(best)
        except Exception as error:
            if best is None:
                sender.send(Result(error=f"{type(error).__name__}: {error}".splitlines()[0]))

    def _improvements(
        self, attempts: Iterable[Attempt], agrees: Callable[[Any], bool], limit: float, rival: float
    ) -> Iterator[Result]:
        """Each result that beats the last. One that agrees beats any that does not."""
        best, best_seconds, spent = Result(), math.inf, 0.0
        for setting, call, read in attempts:
            promising = min(best_seconds, _HOPELESS * rival) if best.agrees else _HOPELESS * rival
            seconds, calls, output = self._time(call, limit, promising)
            if seconds < best_seconds or not best.agrees:
                right = agrees(read(output))
                if right or (not best.agrees and seconds < best_seconds):
                    best_call, best_seconds = call, seconds
                    yield (best := Result(seconds, setting, calls, right))
            spent += seconds
            if best.agrees and (best_seconds > _HOPELESS * rival or spent > _TUNING_SECONDS):
                break
        # Memory that a process is the first to touch can stay slow for several calls.
        if best_seconds < min(5 * self.budget, _HOPELESS * rival):
            with _ending_after(limit + 60 * self.budget):
                timing = measure(best_call, self.device, budget=self.budget, min_calls=10)
            seconds = min(best_seconds, timing.best)
            yield replace(best, seconds=seconds, calls=best.calls + timing.calls)

    def _time(
        self, call: Callable[[], object], limit: float, promising: float
    ) -> tuple[float, int, object]:
        """The best time, the number of calls and an output. Past `limit`, the process ends.

        A call that takes much longer than `promising` is repeated only if that is cheap.
        """
        outputs = []
        with _ending_after(limit):
            first = measure(lambda: outputs.append(call()), self.device, budget=0, min_calls=1)
        if (
            first.best > max(min(_ONE_CALL_SECONDS, 1.2 * promising), self.budget / 2)
            and self.device == "cpu"
        ):
            return first.best, 1, outputs[0]
        calls = 2 if first.best > 0.2 else 4
        with _ending_after(calls * limit + self.budget):
            rest = measure(call, self.device, budget=self.budget, min_calls=calls)
        return min(first.best, rest.best), 1 + rest.calls, outputs[0]


@contextmanager
def _ending_after(seconds: float) -> Iterator[None]:
    """Ends this process if the block takes longer, even one that hangs in native code."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
