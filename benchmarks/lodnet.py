"""LOD-Net's training step and inference at full size, beside the same network in plain torch.

Both sides sample and search in every step, and share the loss and the optimiser.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.mdnn import peer_nearest
from benchmarks.network_step import Step, measure_alone
from benchmarks.timing import describe_machine, measure
from pcdet3d.data.detection import generate_scene
from pcdet3d.data.scannet import find_scans
from pcdet3d.data.scene_loading import TrainingScene, collate_scenes
from pcdet3d.data.scenes import DetectorInput
from pcdet3d.models import LODNet
from pcdet3d.models.lodnet import BoxPredictions, scene_bounds
from pcdet3d.models.lodnet_reference import Searches, lodnet_predictions
from pcdet3d.tasks.detection_loss import DetectionLoss

INPUT = DetectorInput(num_points=40_000)
NETWORKS: dict[str, dict[str, Any]] = {
    "3DETR + MSA": {},
    "3DETR-m + MSA": {"encoder": "masked"},
}


def scenes(batch: int, scannet: Path | None) -> TrainingScene:
    """The first scans under `scannet`, or else generated rooms."""
    if scannet is None:
        whole = [generate_scene(seed, density=2000) for seed in range(batch)]
    else:
        whole = [source.read() for source in find_scans(scannet)[:batch]]
    drawn = [s.subset(INPUT.draw(len(s.points), np.random.default_rng(0))) for s in whole]
    return collate_scenes([TrainingScene(*map(torch.from_numpy, scene)) for scene in drawn])


def peer_sample(points: Tensor, size: int) -> Tensor:
    """fpsample's kd-line sampling, the fastest peer."""
    import fpsample

    picks = [fpsample.bucket_fps_kdline_sampling(p, size, h=7, start_idx=0) for p in points.numpy()]
    return torch.from_numpy(np.stack(picks).astype(np.int64))


def peer_ball(points: Tensor, centers: Tensor, radius: float, k: int) -> Tensor:
    """pykdtree, the fastest peer, though it finds a ball's nearest points instead of its first."""
    from pykdtree.kdtree import KDTree

    pairs = zip(points.numpy(), centers.contiguous().numpy(), strict=True)
    found = [KDTree(p).query(c, k, distance_upper_bound=radius)[1] for p, c in pairs]
    indices = torch.from_numpy(np.stack(found).astype(np.int64))
    return indices.where(indices < points.shape[1], indices[..., :1])


def make_step(
    options: argparse.Namespace, training: bool, settings: dict[str, Any], plain: bool
) -> Step:
    torch.manual_seed(0)
    points, _, boxes, labels = scenes(options.batch, options.scannet)
    net = LODNet(**settings).train(training)
    optimizer = torch.optim.AdamW(net.parameters(), lr=5e-4, weight_decay=0.1)
    peers = Searches(peer_sample, peer_ball, peer_nearest)

    def predict() -> BoxPredictions:
        return lodnet_predictions(net, points, None, peers) if plain else net(points)

    def train() -> None:
        optimizer.zero_grad()
        extent, count = scene_bounds(points)[1], (labels >= 0).sum()
        terms = DetectionLoss().terms(predict(), boxes, labels, extent, count)
        torch.stack(list(terms.values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 0.1)
        optimizer.step()

    return train if training else torch.inference_mode()(predict)


def cost_of_msa(options: argparse.Namespace, training: bool, settings: dict[str, Any]) -> float:
    """The share of time that MSA adds. Both networks take turns, or noise would swamp it."""
    variants = settings, settings | {"dense_memory": "none"}
    steps = [make_step(options, training, variant, plain=False) for variant in variants]
    rounds = options.calls * (2 if training else 4)
    seconds = [[measure(step, budget=0, min_calls=1).best for step in steps] for _ in range(rounds)]
    return median(with_msa / without for with_msa, without in seconds) - 1


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.lodnet", description=__doc__)
    parser.add_argument("--scannet", type=Path, help="a ScanNet folder, instead of generated rooms")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--calls", type=int, default=5, help="the least number of timed steps")
    options = parser.parse_args()

    print(describe_machine())
    print("| Network | Step | pcdet3d | Plain torch | Speed-up | Memory | Plain | Share | MSA |")
    print("|---" * 9 + "|")
    for network, settings in NETWORKS.items():
        for name, training in (("training", True), ("inference", False)):
            step = partial(make_step, options, training, settings)
            ours, plain = (
                measure_alone(partial(step, plain), calls=options.calls) for plain in (False, True)
            )
            print(
                f"| {network} | {name} | {1e3 * ours.timing.best:.0f} ms"
                f" | {1e3 * plain.timing.best:.0f} ms | {plain.timing.best / ours.timing.best:.1f}x"
                f" | {ours.megabytes:.0f} MB | {plain.megabytes:.0f} MB"
                f" | {ours.megabytes / plain.megabytes:.0%}"
                f" | {cost_of_msa(options, training, settings):+.0%} |"
            )


if __name__ == "__main__":
    main()
