"""What a benchmark is made of: a case, an op, and the libraries that contend for it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

OURS = "pcdet3d"
COPY = "copy"  # one copy of the op's output: a yardstick, not a peer


class Peer(NamedTuple):
    module: str
    devices: tuple[str, ...] = ("cpu", "cuda")


PEERS = {
    "fpsample": Peer("fpsample", ("cpu",)),
    "torch-quickfps": Peer("torch_quickfps"),
    "torch-fps": Peer("torch_fps"),
    "pykdtree": Peer("pykdtree.kdtree", ("cpu",)),
    "pynanoflann": Peer("pynanoflann", ("cpu",)),
    "scipy": Peer("scipy.spatial", ("cpu",)),
    "open3d": Peer("open3d"),
    "torch-cluster": Peer("torch_cluster"),
    "cupy": Peer("cupyx.scipy.spatial", ("cuda",)),
    "torch": Peer("torch"),
}


@dataclass(frozen=True)
class Case:
    """One row of the table. `cloud` is a kind of cloud, or a file that is taken as it is."""

    op: str
    size: int
    batch: int = 1
    cloud: str = "scan"
    subset: int | None = None  # the samples, queries or sources; each op has a default
    k: int | None = None
    goal: float | None = None  # times the speed of the fastest peer
    goal_copies: float | None = None  # or at most this many copies of the output
    goal_bandwidth: float | None = None  # share of copy bandwidth
    goal_ms: float | None = None


class Attempt(NamedTuple):
    """One setting of one library. Only `call` is timed; `read` puts its result in the op's form."""

    setting: str
    call: Callable[[], Any]
    read: Callable[[Any], Any] = lambda result: result


Contender = Callable[[Any], Iterator[Attempt]]


class Op(NamedTuple):
    """An op's inputs, its contenders with the likeliest winners first, and what counts as right."""

    describe: Callable[[Case], str]
    prepare: Callable[[Case, Tensor], Any]
    contenders: Mapping[str, Contender]
    agrees: Callable[[Any, Any], bool]
    brute_force: tuple[str, ...] = ()
    pairs: Callable[[Case], int] = lambda case: 0  # distances that brute force computes per cloud
    traffic: Callable[[Case], float] | None = None  # bytes moved, in copies of the output


def sample_count(case: Case) -> int:
    """How many centres a network would pick in a cloud of this size."""
    return case.subset or min(max(case.size // 8, 1), 2048 if case.size < 200_000 else 16_384)


def spread(points: Tensor, count: int) -> Tensor:
    """`count` rows of `points` `(B, N, ...)`, evenly spaced in their order."""
    return points[:, :: max(points.shape[1] // count, 1)][:, :count].contiguous()
