"""Copies a sampler in a few milliseconds, so that the copy can learn while the original is in use."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode


class _SharingTensors(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return args[0] if func is Tensor.__deepcopy__ else func(*args, **kwargs or {})


def fork[Forked](original: Forked) -> Forked:
    """The two share their tensors: a learner replaces those that it keeps, and never writes to one."""
    with _SharingTensors():
        return copy.deepcopy(original)
