"""A running average of a network's weights."""

import torch
from torch import Tensor, nn


@torch.no_grad()
def update_average(average: nn.Module, network: nn.Module, step: int) -> None:
    """Blend the weights and batch-norm statistics after `step` (from 1) into `average`.

    The average reaches back over about the last tenth of the steps so far, and 1,000 at most. It
    removes the noise of a high learning rate as a decay would, but without knowing when the run
    will end, so a run can be cut short or extended.
    """
    torch._foreach_lerp_(_floats(average), _floats(network), max(10 / (step + 9), 1e-3))


def _floats(module: nn.Module) -> list[Tensor]:
    return [t for t in (*module.parameters(), *module.buffers()) if t.is_floating_point()]
