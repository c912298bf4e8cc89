"""Two of torch's layers, with the same results and a quicker way to them on the CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Below this many multiplications, a convolution's set-up costs more than it saves.
_LARGE_PRODUCT = 1 << 22


def _is_eager_on_cpu(features: Tensor) -> bool:
    return features.is_cpu and not torch.compiler.is_compiling()


class Linear(nn.Linear):
    """Runs large products as 1 x 1 convolutions: on AMD processors oneDNN takes half MKL's time."""

    def forward(self, features: Tensor) -> Tensor:
        if not (
            _is_eager_on_cpu(features)
            and features.dtype == torch.float32
            and features.numel() * self.out_features >= _LARGE_PRODUCT
        ):
            return super().forward(features)
        image = features.reshape(1, -1, 1, features.shape[-1]).permute(0, 3, 1, 2)
        result = F.conv2d(image, self.weight[:, :, None, None], self.bias)
        return result.permute(0, 2, 3, 1).reshape(*features.shape[:-1], self.out_features)


class Dropout(nn.Dropout):
    """Decides four values with each random number, so `p` is rounded to a multiple of 2^-16."""

    def forward(self, features: Tensor) -> Tensor:
        dropped = round(self.p * 2**16)
        if not (self.training and 0 < dropped < 2**16 and _is_eager_on_cpu(features)):
            return super().forward(features)
        words = torch.empty(-(-features.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: features.numel()].view(features.shape)
        kept = (draws >= dropped - 2**15).view(torch.uint8).to(features.dtype)
        return features * kept.mul_(2**16 / (2**16 - dropped))
