"""MDNN's training step and inference beside the same network in plain torch.

Both sides build their pyramid in every step, and share the linear layers, loss and optimiser.
"""

import argparse
from functools import partial

import torch
from torch import Tensor

from benchmarks.network_step import Step, measure_alone
from benchmarks.timing import describe_machine
from pcdet3d.data.generated import generate_room
from pcdet3d.models import MDNN
from pcdet3d.models.mdnn_reference import mdnn_logits
from pcdet3d.tasks.losses import multi_head_loss

CLASSES = 13
POINTS_PER_ROOM_AT_UNIT_DENSITY = 50  # fewer than any generated room has


def crops(batch: int, size: int) -> list[Tensor]:
    """Points `(B, N, 3)`, features `(B, N, 6)` and labels `(B, N)`, around the rooms' centres."""
    samples = []
    for seed in range(batch):
        room = generate_room(seed, density=max(size, 1000) / POINTS_PER_ROOM_AT_UNIT_DENSITY)
        points = torch.from_numpy(room.points - room.points.mean(0))
        kept = points.norm(dim=1).argsort()[:size][torch.randperm(size)]
        features = torch.cat([points, torch.from_numpy(room.colors) / 255], dim=1)
        samples.append((points[kept], features[kept], torch.from_numpy(room.labels)[kept].long()))
    return [torch.stack(tensors) for tensors in zip(*samples, strict=True)]


def peer_nearest(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """pykdtree, the fastest peer on the CPU; on a GPU, brute force in pieces."""
    if points.is_cuda:
        pieces = (torch.cdist(piece, points) for piece in queries.split(4096, dim=1))
        return torch.cat([piece.topk(k, largest=False).indices for piece in pieces], dim=1)
    from pykdtree.kdtree import KDTree

    pairs = zip(points.numpy(), queries.numpy(), strict=True)
    found = [torch.from_numpy(KDTree(p).query(q, k)[1].astype("int64")) for p, q in pairs]
    return torch.stack(found).view(*queries.shape[:2], k)


def make_step(plain: bool, training: bool, batch: int, size: int, device: str) -> Step:
    torch.manual_seed(0)
    points, features, labels = (tensor.to(device) for tensor in crops(batch, size))
    net = MDNN(features.shape[-1], CLASSES, multi_loss=training).to(device).train(training)
    optimizer = torch.optim.Adam(net.parameters(), fused=True)
    weights = torch.ones(CLASSES, device=device)

    def logits() -> list[Tensor]:
        if not plain:
            return net.all_logits(points, features)
        return mdnn_logits(net, points, features, torch.randperm(size, device=device), peer_nearest)

    def train() -> None:
        optimizer.zero_grad()
        multi_head_loss(logits(), labels, weights, auxiliary_weight=0.2).backward()
        optimizer.step()

    return train if training else torch.inference_mode()(logits)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mdnn", description=__doc__)
    parser.add_argument("--points", type=int, default=40_960, help="in each crop")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--calls", type=int, default=5, help="the least number of timed steps")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    print(describe_machine(options.device))
    print("| Step | pcdet3d | Plain torch | Speed-up | Memory | Plain torch | Share |")
    print("|---" * 7 + "|")
    for name, training in (("training", True), ("inference", False)):
        ours, plain = (
            measure_alone(
                partial(make_step, plain, training, options.batch, options.points, options.device),
                options.device,
                options.calls,
            )
            for plain in (False, True)
        )
        print(
            f"| {name} | {1e3 * ours.timing.best:.0f} ms | {1e3 * plain.timing.best:.0f} ms"
            f" | {plain.timing.best / ours.timing.best:.1f}x | {ours.megabytes:.0f} MB"
            f" | {plain.megabytes:.0f} MB | {ours.megabytes / plain.megabytes:.0%} |"
        )


if __name__ == "__main__":
    main()
