from typing import NamedTuple

import torch
from torch import Tensor

from pcdet3d.ops._library import native

_invert_indices = native.invert_indices.default


class Inverse(NamedTuple):
    """Point n of cloud b is named by `slots[b, offsets[b, n] : offsets[b, n + 1]]`, ascending.

    `offsets` is `(B, N + 1)` and `slots` `(B, M * K)`, both int32.
    """

    offsets: Tensor
    slots: Tensor


def invert_indices(indices: Tensor, num_points: int) -> Inverse:
    """List, for each point, the slots of `indices` `(B, M, K)` that name it.

    The backward passes of `neighbor_max` and `edge_attention` sum over these lists, which makes
    them deterministic. Layers on the same neighbours can share one result.
    """
    return Inverse(*_invert_indices(indices.flatten(1), num_points))


@torch.library.register_fake(_invert_indices)
def _fake(indices: Tensor, num_points: int) -> tuple[Tensor, Tensor]:
    slots = indices.new_empty(indices.shape, dtype=torch.int32)
    return slots.new_empty(indices.shape[0], num_points + 1), slots
