"""Gives native ops their gradients."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad


def differentiable(op: Any, save: Callable[..., None], backward: Callable[..., Any]) -> Any:
    """Register `backward` for `op`, and return a function that calls the op.

    The registration adds a round trip through Python to every call, longer than a small kernel
    takes. The returned function skips it when no gradient is wanted.
    """
    torch.library.register_autograd(op, backward, setup_context=save)

    def call(*args: Any) -> Any:
        if torch.compiler.is_compiling():
            return op(*args)
        if forward_ad._current_level >= 0 and any(map(_has_tangent, args)):
            raise NotImplementedError(f"{op} has no forward-mode gradient: use reverse mode")
        if torch.is_grad_enabled() and torch._C._any_requires_grad(*args):
            return op(*args)
        with torch._C._AutoDispatchBelowAutograd():
            return op(*args)

    return call


def _has_tangent(value: Any) -> bool:
    """torch would drop it without a word, and the derivative would come out as zero."""
    return isinstance(value, torch.Tensor) and forward_ad.unpack_dual(value).tangent is not None
