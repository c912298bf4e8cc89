from typing import Any, NamedTuple

import torch
from torch import Tensor

from pcdet3d.ops._autograd import differentiable
from pcdet3d.ops._group import group
from pcdet3d.ops._library import native


class Subsampled(NamedTuple):
    """One row for each of M occupied cells, in the order of their (x, y, z).

    `points` `(M, 3)` and `features` `(M, C)` are means, and `labels` `(M,)` the commonest, the
    lowest among equals. `cells` `(N,)` is each input point's row, or -1 if it is not finite.
    """

    points: Tensor
    features: Tensor | None
    labels: Tensor | None
    cells: Tensor


def grid_subsample(
    points: Tensor, cell_size: float, features: Tensor | None = None, labels: Tensor | None = None
) -> Subsampled:
    """Merge the points of each cell of a grid that starts at the cloud's minimum corner.

    The size of the result depends on the values, so this op takes one cloud and waits for the
    device.

    Args:
        points: `(N, 3)`.
        cell_size: The edge of a cell.
        features: `(N, C)`, floating.
        labels: `(N,)`, integers.
    """
    if labels is not None and not labels.is_floating_point():
        labels = labels.long()
    given = points.new_empty(points.shape[0], 0) if features is None else features
    centers, means, majority, cells = _grid_subsample(points, cell_size, given, labels)
    return Subsampled(
        centers, None if features is None else means, None if labels is None else majority, cells
    )


@torch.library.register_fake(native.grid_subsample.default)
def _fake(
    points: Tensor, cell_size: float, features: Tensor, labels: Tensor | None
) -> tuple[Tensor, ...]:
    count = torch.library.get_ctx().new_dynamic_size()
    return (
        points.new_empty(count, 3),
        features.new_empty(count, features.shape[1]),
        points.new_empty(0 if labels is None else count, dtype=torch.int64),
        points.new_empty(points.shape[0], dtype=torch.int64),
    )


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(output[3])


def _backward(
    ctx: Any, grad_points: Tensor, grad_features: Tensor, *_: Tensor
) -> tuple[Tensor | None, ...]:
    (cells,) = ctx.saved_tensors
    # Sized by the points, since tracing cannot carry the number of cells into this pass.
    sizes = cells.new_zeros(cells.shape[0] + 1).index_add(0, cells + 1, torch.ones_like(cells))

    def spread(grad: Tensor) -> Tensor:
        return group(grad[None], cells[None])[0] / sizes[cells + 1, None]

    return spread(grad_points), None, spread(grad_features), None


_grid_subsample = differentiable(native.grid_subsample.default, _save, _backward)
