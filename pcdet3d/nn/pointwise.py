"""Layers that treat each point alone, channels last."""

import torch
from torch import Tensor, nn

from pcdet3d import ops
from pcdet3d.nn.standard import Linear


class BatchNorm(nn.Module):
    """Batch norm and a leaky ReLU on `(..., C)`. Slope 1 is no activation, and 0 is a ReLU."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(
        self, channels: int, negative_slope: float = 1.0, momentum: float = 0.1, eps: float = 1e-5
    ) -> None:
        super().__init__()
        self.negative_slope, self.momentum, self.eps = negative_slope, momentum, eps
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))

    @property
    def state(self) -> ops.Normalization:
        """This layer as an argument, for ops that apply it to values they never store."""
        return ops.Normalization(
            self.weight,
            self.bias,
            self.running_mean,
            self.running_var,
            self.training,
            self.momentum,
            self.eps,
            self.negative_slope,
        )

    def forward(self, features: Tensor) -> Tensor:
        return ops.batch_norm(features, self.state)

    def extra_repr(self) -> str:
        return f"{len(self.weight)}, negative_slope={self.negative_slope}"


class Pointwise(nn.Module):
    """Linear, batch norm and leaky ReLU: `(..., in_channels)` to `(..., out_channels)`."""

    def __init__(self, in_channels: int, out_channels: int, negative_slope: float = 0.2) -> None:
        super().__init__()
        self.linear = Linear(in_channels, out_channels, bias=False)
        self.norm = BatchNorm(out_channels, negative_slope)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(self.linear(features))
