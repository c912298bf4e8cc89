import torch
from torch import Tensor

from pcdet3d.ops._library import native

_furthest_point_sample = native.furthest_point_sample.default


def furthest_point_sample(
    points: Tensor, num_samples: int, *, lengths: Tensor | None = None, start: int = 0
) -> Tensor:
    """Pick points one by one, each as far as possible from those picked before.

    Args:
        points: `(B, N, 3)`.
        num_samples: At most N.
        lengths: `(B,)`, how many leading points of each cloud count.
        start: The first pick. If it does not count or is not finite, the lowest usable index is.

    Returns:
        Distinct indices `(B, num_samples)`, then -1 where a cloud has run out of points.
    """
    return _furthest_point_sample(points, num_samples, lengths, start)


@torch.library.register_fake(_furthest_point_sample)
def _fake(points: Tensor, num_samples: int, lengths: Tensor | None, start: int) -> Tensor:
    return points.new_empty(points.shape[0], num_samples, dtype=torch.int64)
