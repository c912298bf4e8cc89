"""kNN, three-NN and ball query. Every contender builds its index inside the timed call.

Results are read as indices `(B, M, k)`, in which anything outside the cloud marks an empty slot.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchmarks.ops.contest import OURS, Attempt, Case, Op, sample_count, spread
from benchmarks.ops.interop import flat_offsets, from_open3d, to_open3d
from pcdet3d import ops

RADIUS = 0.2
_LEAF_SIZES = (32, 16, 64)
_CHECKED_QUERIES = 4096
_ROUNDING = 1e-5


class Search(NamedTuple):
    points: Tensor
    queries: Tensor
    k: int
    radius: float | None = None

    def each_cloud(self, convert: Callable[[Tensor], Any]) -> list[tuple[Any, Any]]:
        pairs = zip(self.points, self.queries, strict=True)
        return [(convert(points), convert(queries)) for points, queries in pairs]

    def stacked(self, indices: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.array(indices, np.int64)).view(*self.queries.shape[:2], self.k)

    def thread_counts(self) -> list[int]:
        """Libraries that start their threads anew on each call are faster without, when small."""
        threads = torch.get_num_threads()
        return [threads, 1] if threads > 1 and self.queries.shape[1] < 10_000 else [threads]


def _ours(inputs: Search) -> Iterator[Attempt]:
    points, queries, k, radius = inputs
    if radius is None:
        yield Attempt("", lambda: ops.knn(points, queries, k).indices)
    else:
        yield Attempt("", lambda: ops.ball_query(points, queries, radius, k).indices)


def _pykdtree(inputs: Search) -> Iterator[Attempt]:
    from pykdtree.kdtree import KDTree

    clouds = inputs.each_cloud(Tensor.numpy)
    query = partial(KDTree.query, k=inputs.k, distance_upper_bound=inputs.radius, sqr_dists=True)

    def search(leaf: int) -> list[np.ndarray]:
        return [query(KDTree(points, leaf), queries)[1] for points, queries in clouds]

    for leaf in _LEAF_SIZES:
        yield Attempt(f"leaf {leaf}", partial(search, leaf), inputs.stacked)


def _pynanoflann(inputs: Search) -> Iterator[Attempt]:
    from pynanoflann import KDTree, batched_kneighbors

    clouds = inputs.each_cloud(Tensor.numpy)

    def search_one(points: np.ndarray, queries: np.ndarray, leaf: int, threads: int) -> Any:
        tree = KDTree(leaf_size=leaf)
        tree.fit(points)
        if inputs.radius is None:
            return tree.kneighbors(queries, inputs.k, threads)[1]
        return tree.radius_neighbors(queries, inputs.radius, False, threads)

    def search(leaf: int, threads: int) -> Any:
        return [search_one(*cloud, leaf, threads) for cloud in clouds]

    def search_batch(leaf: int) -> Any:
        threads = torch.get_num_threads()
        return batched_kneighbors(*zip(*clouds, strict=True), inputs.k, "l2", leaf, threads)[1]

    def padded(balls: list[list[np.ndarray]]) -> Tensor:
        empty = np.full(inputs.k, -1)
        return inputs.stacked([np.append(b, empty)[: inputs.k] for cloud in balls for b in cloud])

    for leaf, threads in product(_LEAF_SIZES, inputs.thread_counts()):
        read = inputs.stacked if inputs.radius is None else padded
        yield Attempt(f"leaf {leaf}, threads {threads}", partial(search, leaf, threads), read)
    # Last, because it can hang or crash: the settings above have then been recorded.
    for leaf in _LEAF_SIZES if inputs.radius is None and len(clouds) > 1 else ():
        yield Attempt(f"leaf {leaf}, batched", partial(search_batch, leaf), inputs.stacked)


def _scipy(inputs: Search) -> Iterator[Attempt]:
    from scipy.spatial import cKDTree

    clouds = inputs.each_cloud(lambda tensor: tensor.double().numpy())
    options = {"k": inputs.k, "distance_upper_bound": inputs.radius or np.inf}

    def search(leaf: int, threads: int) -> list[np.ndarray]:
        build = partial(cKDTree, leafsize=leaf, balanced_tree=False, compact_nodes=False)
        return [build(p).query(q, workers=threads, **options)[1] for p, q in clouds]

    for leaf, threads in product(_LEAF_SIZES, inputs.thread_counts()):
        setting = f"midpoint splits, leaf {leaf}, threads {threads}"
        yield Attempt(setting, partial(search, leaf, threads), inputs.stacked)


def _cupy(inputs: Search) -> Iterator[Attempt]:
    import cupy
    from cupyx.scipy.spatial import KDTree

    clouds = inputs.each_cloud(cupy.from_dlpack)
    options = {"k": inputs.k, "distance_upper_bound": inputs.radius or np.inf}
    yield Attempt(
        "",
        lambda: [KDTree(points).query(queries, **options)[1] for points, queries in clouds],
        lambda indices: inputs.stacked([cloud.get() for cloud in indices]),
    )


def _open3d(inputs: Search) -> Iterator[Attempt]:
    import open3d

    clouds = inputs.each_cloud(to_open3d)

    def search(points: Any, queries: Any) -> Any:
        index = open3d.core.nns.NearestNeighborSearch(points, open3d.core.int32)
        if inputs.radius is None:
            index.knn_index()
            return index.knn_search(queries, inputs.k)[0]
        index.hybrid_index(inputs.radius)
        return index.hybrid_search(queries, inputs.radius, inputs.k)[0]

    yield Attempt(
        "",
        lambda: [search(*cloud) for cloud in clouds],
        lambda indices: torch.stack([from_open3d(cloud) for cloud in indices]).long(),
    )


def _torch_cluster(inputs: Search) -> Iterator[Attempt]:
    import torch_cluster  # noqa: F401

    points, queries, k, radius = inputs
    # The native ops take offsets, which the Python functions would derive on every call.
    flat = points.flatten(0, 1), queries.flatten(0, 1), flat_offsets(points), flat_offsets(queries)

    def read(edges: Tensor) -> Tensor:
        rows, columns = edges.contiguous()
        slots = torch.arange(len(rows), device=rows.device) - torch.searchsorted(rows, rows)
        indices = rows.new_full((len(flat[1]), k), -1)
        indices[rows, slots] = columns % points.shape[1]
        return indices.view(len(points), -1, k)

    native, threads = torch.ops.torch_cluster, torch.get_num_threads()
    if radius is None:
        yield Attempt("", partial(native.knn, *flat, k, False, threads), read)
    else:
        yield Attempt("", partial(native.radius, *flat, radius, k, threads), read)


def _torch(inputs: Search) -> Iterator[Attempt]:
    points, queries, k, radius = inputs
    pairs_at_once = 2**28 if points.is_cuda else 2**21
    chunks = queries.split(max(pairs_at_once // points[..., 0].numel(), 1), 1)
    size = points.shape[1]
    positions = torch.arange(size, device=points.device, dtype=torch.int32)

    def select(distances: Tensor) -> Tensor:
        if radius is None:
            return distances.topk(k, largest=False).indices
        return positions.where(distances < radius, size).topk(k, largest=False).values

    def search(mode: str) -> Tensor:
        return torch.cat([select(torch.cdist(q, points, compute_mode=mode)) for q in chunks], 1)

    for mode in ("donot_use_mm_for_euclid_dist", "use_mm_for_euclid_dist"):
        yield Attempt(f"cdist, {mode}", partial(search, mode), Tensor.long)


def _distances(points: Tensor, queries: Tensor, indices: Tensor) -> Tensor:
    """Ascending distances `(B, M, k)` to the distinct points named, then infinity."""
    indices = indices.to(points.device).sort().values
    named = (indices >= 0) & (indices < points.shape[1])
    named[..., 1:] &= indices.diff() != 0
    neighbors = points[:, None].take_along_dim(indices.where(named, 0)[..., None], 2)
    distances = (neighbors.double() - queries[:, :, None]).norm(dim=-1)
    return distances.where(named, torch.inf).sort().values


def _agrees(inputs: Search, indices: Tensor) -> bool:
    """Ties may fall either way, and an overfull ball may keep any k of its points."""
    points, queries, k, radius = inputs
    queries, indices = spread(queries, _CHECKED_QUERIES), spread(indices, _CHECKED_QUERIES)
    distances = _distances(points, queries, indices)
    if radius is None:
        expected = ops.knn(points, queries, k).distances.double()
        return torch.allclose(distances, expected, rtol=_ROUNDING, atol=0)
    found = distances.isfinite()
    fewest = ops.ball_query(points, queries, radius * (1 - _ROUNDING), k).counts
    inside = distances[found] < radius * (1 + _ROUNDING)
    return bool(inside.all() and (found.sum(-1) >= fewest).all())


def _knn_inputs(case: Case, points: Tensor) -> Search:
    return Search(points, spread(points, case.subset or case.size), _k(case, 16))


def _k(case: Case, default: int) -> int:
    return case.k or min(default, case.size)


def source_count(case: Case) -> int:
    """How many coarse points the whole cloud is interpolated from."""
    return case.subset or max(case.size // 4, 3)


_CONTENDERS = {
    OURS: _ours,
    "pykdtree": _pykdtree,
    "pynanoflann": _pynanoflann,
    "open3d": _open3d,
    "scipy": _scipy,
    "cupy": _cupy,
    "torch-cluster": _torch_cluster,
    "torch": _torch,
}

OPS = {
    "knn": Op(
        lambda case: f"{case.subset or case.size:,} in {case.size:,}, k {_k(case, 16)}",
        _knn_inputs,
        _CONTENDERS,
        _agrees,
        brute_force=("torch",),
        pairs=lambda case: case.size * (case.subset or case.size),
    ),
    "three_nn": Op(
        lambda case: f"{case.size:,} in {source_count(case):,}",
        lambda case, points: Search(spread(points, source_count(case)), points, 3),
        _CONTENDERS,
        _agrees,
        brute_force=("torch",),
        pairs=lambda case: case.size * source_count(case),
    ),
    "ball_query": Op(
        lambda case: f"{sample_count(case):,} in {case.size:,}, r {RADIUS}, k {_k(case, 64)}",
        lambda case, points: Search(
            points, spread(points, sample_count(case)), _k(case, 64), RADIUS
        ),
        _CONTENDERS,
        _agrees,
        brute_force=("torch",),
        pairs=lambda case: case.size * sample_count(case),
    ),
}
