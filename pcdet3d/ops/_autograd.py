"""Gives native ops their gradients."""

from collections.abc import Callable
from typing import Any

import torch


def differentiable(op: Any, save: Callable[..., None], backward: Callable[..., Any]) -> Any:
    """Register `backward` for `op`, and return a function that calls the op.

    The registration adds a round trip through Python to every call, longer than a small kernel
    takes. The returned function skips it when no gradient is wanted.
    """
    torch.library.register_autograd(op, backward, setup_context=save)

    def call(*args: Any) -> Any:
        if torch.compiler.is_compiling() or (
            torch.is_grad_enabled() and torch._C._any_requires_grad(*args)
        ):
            return op(*args)
        with torch._C._AutoDispatchBelowAutograd():
            return op(*args)

    return call
