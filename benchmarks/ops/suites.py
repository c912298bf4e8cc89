"""The cases that are run together, and the goal of each."""

from dataclasses import replace

import torch

from benchmarks.ops import features, neighbors, sampling
from benchmarks.ops.contest import Case

OPS = {**sampling.OPS, **neighbors.OPS, **features.OPS}
SEARCHES = ("fps", "knn", "three_nn", "ball_query")
_FUSED = ("neighbor_max", "edge_attention", "batch_norm", "invert_indices")


def standard() -> list[Case]:
    """The sizes of indoor networks. The goals hold for scans of 40,000 points and more."""
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    goals = dict(zip(SEARCHES, (5, 5, 3, 4) if wide else (2, 2, 2, 2), strict=True))
    return [
        Case("fps", 2048, goal=1),
        Case("fps", 40_000, subset=4096, goal=goals["fps"]),
        Case("three_nn", 4096, subset=2048, goal=1),
        *(Case(op, size, goal=goals[op]) for op in SEARCHES for size in (40_000, 1_000_000)),
        *(
            Case(op, size, goal=2, goal_copies=1.5)
            for op in ("group", "three_interpolate")
            for size in (40_000, 120_000)
        ),
        *(Case(op, 40_000, goal=1) for op in ("group_forward", *_FUSED, "spatial_order")),
        *(Case("grid_subsample", size, goal=1) for size in (40_000, 1_000_000)),
    ]


def stress() -> list[Case]:
    """Extreme sizes and awkward clouds. The time per point shows whether an op turns quadratic."""
    shapes = [(100, 1), (1000, 1), (10_000, 1), (100, 64), (2048, 64), (40_000, 8)]
    awkward = ("lattice", "duplicates", "outlier")
    cases = [
        *(Case(op, size, batch) for op in SEARCHES for size, batch in shapes),
        *(
            Case(op, size, 1, cloud)
            for op in SEARCHES
            for cloud in awkward
            for size in (20_000, 200_000)
        ),
        *(Case(op, 10_000_000) for op in (*SEARCHES, "grid_subsample")),
        *(Case("grid_subsample", 100_000, 1, cloud) for cloud in awkward),
        Case("grid_subsample", 100),
        *(
            Case(op, size, batch, cloud)
            for op in ("group", "three_interpolate", *_FUSED)
            for size, batch, cloud in [
                (100, 1, "scan"),
                (256, 64, "scan"),
                (20_000, 1, "duplicates"),
            ]
        ),
    ]
    return [replace(case, goal=1) for case in cases]


def gpu() -> list[Case]:
    """Training batches, and single clouds that must fill a GPU. The times are goals for an H100."""
    return [
        Case("fps", 40_000, 8, goal=2, goal_ms=1),
        Case("knn", 40_960, 6, goal=2, goal_ms=0.5),
        Case("ball_query", 40_000, 8, goal=2, goal_ms=0.15),
        Case("three_nn", 40_000, 8, goal=2),
        Case("fps", 2048, 8, goal=2),
        *(Case(op, size, goal=2) for op in SEARCHES for size in (40_000, 1_000_000)),
        Case("group_forward", 40_960, 6, goal_bandwidth=0.7),
        *(Case(op, 40_960, 6, goal=1) for op in ("group", "three_interpolate", *_FUSED)),
        *(Case(op, 1_000_000, goal=1) for op in ("grid_subsample", "spatial_order")),
    ]


SUITES = {"standard": standard, "stress": stress, "gpu": gpu}
