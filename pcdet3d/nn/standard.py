"""Two of torch's layers, with the same results and a quicker way to them on the CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_weight

# Below this many multiplications, a convolution's set-up costs more than it saves.
_LARGE_PRODUCT = 1 << 22
# It changes nothing in a 1 x 1 kernel, but without it torch passes oneDNN over on a single thread.
_DILATION = (1, 2)
# torch also passes it over for an input of up to this many values.
_SMALL_INPUT = 20480


def is_eager_on_cpu(features: Tensor) -> bool:
    return features.is_cpu and not torch.compiler.is_compiling()


def _suits_convolution(features: Tensor, outputs: int) -> bool:
    """Large products run as 1 x 1 convolutions: on AMD processors oneDNN takes half MKL's time."""
    return (
        is_eager_on_cpu(features)
        and features.dtype == torch.float32
        and features.numel() > max(_LARGE_PRODUCT // max(outputs, 1), _SMALL_INPUT)
        and torch.backends.mkldnn.is_available()
    )


def _as_image(features: Tensor) -> Tensor:
    return features.reshape(1, -1, 1, features.shape[-1]).permute(0, 3, 1, 2)


def linear(features: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`."""
    if not _suits_convolution(features, len(weight)):
        return F.linear(features, weight, bias)
    result = F.conv2d(_as_image(features), weight[:, :, None, None], bias, dilation=_DILATION)
    return result.permute(0, 2, 3, 1).reshape(*features.shape[:-1], len(weight))


def outer_sum(a: Tensor, b: Tensor) -> Tensor:
    """`a.T @ b` for `(R, A)` and `(R, B)`, as in the gradient of a linear layer's weight."""
    if not _suits_convolution(b, a.shape[1]):
        return a.T @ b
    shape = [a.shape[1], b.shape[1], 1, 1]
    return conv2d_weight(_as_image(b), shape, _as_image(a), dilation=_DILATION).flatten(1)


def dropout_mask(like: Tensor, p: float, generator: torch.Generator | None = None) -> Tensor:
    """0 with probability `p`, else 1 / (1 - p), on the CPU.

    Each random number decides four values, so `p` is rounded to a multiple of 2^-16, below 1.
    """
    dropped = min(round(p * 2**16), 2**16 - 1)
    words = torch.empty(-(-like.numel() // 4), dtype=torch.int64)
    draws = words.random_(-(2**63), None, generator=generator).view(torch.int16)
    kept = draws[: like.numel()].view(like.shape).ge_(dropped - 2**15).to(like.dtype)
    return kept.mul_(2**16 / (2**16 - dropped))


class Linear(nn.Linear):
    """`nn.Linear`, by way of `linear`."""

    def forward(self, features: Tensor) -> Tensor:
        return linear(features, self.weight, self.bias)


class Dropout(nn.Dropout):
    """`nn.Dropout`, by way of `dropout_mask`."""

    def forward(self, features: Tensor) -> Tensor:
        if not (self.training and 0 < self.p < 1 and is_eager_on_cpu(features)):
            return super().forward(features)
        return features * dropout_mask(features, self.p)
