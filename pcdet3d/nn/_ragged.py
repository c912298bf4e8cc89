"""Keeps the padding of a ragged batch out of batch statistics and gradients."""

from collections.abc import Callable

import torch
from torch import Tensor


def _within(values: Tensor, lengths: Tensor) -> Tensor:
    return torch.arange(values.shape[1], device=values.device) < lengths[:, None]


def zero_padding(values: Tensor, lengths: Tensor | None) -> Tensor:
    """`values` `(B, N, C)` with zeros past each length, where even NaN may have stood."""
    return values if lengths is None else values.where(_within(values, lengths)[..., None], 0)


def skip_padding(
    layers: Callable[[Tensor], Tensor], values: Tensor, lengths: Tensor | None
) -> Tensor:
    """Apply `layers` to the rows of `values` `(B, N, ...)` within `lengths`; others give zeros."""
    if lengths is None:
        return layers(values.flatten(0, 1)).unflatten(0, values.shape[:2])
    rows = _within(values, lengths).nonzero(as_tuple=True)
    results = layers(values[rows])
    return results.new_zeros(*values.shape[:2], results.shape[1]).index_put_(rows, results)
